package cluster

// Transactions: half messages, their outcomes, and the broker's checks.

import (
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// sendHalf ends some transactions itself, perhaps after a failover, and leaves the rest to a check.
func (a *actor) sendHalf(p *producer, m *sent) {
	m.half = true
	h := sendHeader(m, m.properties(message.PropTransaction, "true", "PGROUP", producerGroup))
	h.SysFlag = int32(message.Prepared)
	r := a.submit(p.client, sendRequest(h, m.body()), ", as a half,", m)
	if !r.ok() || a.oneIn(3) {
		return
	}
	var reply header.SendReply
	a.decodeHeader(r, &reply)
	if a.oneIn(2) {
		a.sleepUpTo(5 * transactionTimeout)
	}
	end := a.endOf(m, header.Half{QueueOffset: reply.QueueOffset, LogOffset: m.logOffset}, false)
	a.call(p.client, p.routes[mainTopic].master(), end, callTimeout)
}

// decide returns a transaction's outcome, which it may have to pick. Only an acknowledged half is committed.
func (a *actor) decide(m *sent, fromCheck bool) message.SysFlag {
	if m.outcome == 0 {
		m.outcome = message.RolledBack
		if m.fate == acknowledged && !a.oneIn(3) {
			m.outcome = message.Committed
		}
	}
	a.logf("the transaction of %v ends: committed=%v, fromCheck=%v", m, m.outcome == message.Committed, fromCheck)
	return m.outcome
}

func (a *actor) endOf(m *sent, at header.Half, fromCheck bool) *protocol.Frame {
	h := &header.EndTransaction{Half: at, ProducerGroup: producerGroup, Outcome: int32(a.decide(m, fromCheck)), FromCheck: fromCheck}
	return request(protocol.EndTransaction, h, nil)
}

// answerChecks has a producer answer each check on the connection that it came by.
func (a *actor) answerChecks(p *producer) {
	p.asked = func(conn *remoting.Conn, req *protocol.Frame) {
		if req.Code != protocol.CheckTransactionState {
			return
		}
		req = req.Clone()
		a.spawn(func(a *actor) {
			var check header.CheckTransaction
			a.must(header.Decode(req.Fields, &check))
			record, _, err := message.Decode(req.Body)
			a.must(err)
			m := a.entryOf(&record).sent
			if !m.half {
				a.failf("the broker checks %v, which is in no transaction", m)
			}
			a.count("checks of transactions")
			if !a.slips(3) {
				_ = conn.Notify(a.endOf(m, check.Half, true)) // if it is lost, the next check settles the matter
			}
		})
	}
}
