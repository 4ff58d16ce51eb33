package accounting

// Transactions: half messages, their outcomes, and the broker's checks.

import (
	"time"

	"github.com/goddard-mq/goddard/broker/accounting/internal/sdk"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

// These are the defaults of transactionTimeOut and transactionCheckInterval.
const (
	transactionTimeout = 6 * time.Second
	checkInterval      = 30 * time.Second
	checkWithin        = transactionTimeout + checkInterval + lateness
	never              = 100 * 365 * 24 * time.Hour
)

// producer is the one client that sends, which stays connected to answer checks.
type producer struct {
	peer
	checks    chan *protocol.Frame
	sdkChecks chan *sdk.Check // of the publisher
	halves    []*half
}

// half is a transactional message. Its wait is not due until the producer commits.
type half struct {
	*wait
	at            header.Half
	transactionID string // in its place, from a proxy
	sentAt        time.Time
	run           int
	checkBy       time.Time
	// outcome is 0 until the producer knows it, which takes it some checks.
	outcome message.SysFlag
	doubts  int
	stored  bool   // its send was acknowledged
	aside   string // the id of its copy, while the broker has given it up
}

func newProducer(w *world) *producer {
	p := &producer{checks: make(chan *protocol.Frame, 1000), sdkChecks: make(chan *sdk.Check, 1000)}
	w.operator.w, p.w = w, w
	p.asked = func(req *protocol.Frame) {
		if req.Code == protocol.CheckTransactionState {
			p.checks <- req.Clone()
		}
	}
	return p
}

func (p *producer) heartbeat() {
	p.beat(func() *body.Heartbeat {
		return &body.Heartbeat{ClientID: "producer", Producers: []body.ProducerData{{Group: producerGroup}}}
	})
}

func (h *half) awaitsCheck() bool { return h.stored && h.outcome == 0 && !h.revoked && h.lost == "" }

func (w *world) expectHalf(m *sent) *half {
	h := &half{wait: w.expect(m, byCommit, 0), sentAt: time.Now(), run: w.runs, checkBy: time.Now().Add(checkWithin), doubts: w.random.IntN(3)}
	h.due = time.Now().Add(never)
	w.producer.halves = append(w.producer.halves, h)
	return h
}

// noteSend returns its argument. A half that was not acknowledged is rolled back.
func (h *half) noteSend(acknowledged bool) bool {
	h.stored, h.owed = acknowledged, false
	if !acknowledged {
		h.outcome = message.RolledBack
	}
	return acknowledged
}

func (w *world) sendHalf() {
	m := w.compose()
	if m == nil {
		return
	}
	h := w.expectHalf(m)
	head := sendHeader(m, m.properties(message.PropTransaction, "true", "PGROUP", producerGroup))
	head.SysFlag = int32(message.Prepared)
	a := w.submit(sendRequest(head, m.body()), ", as a half", h.wait)
	if !h.noteSend(a.ok()) {
		return
	}
	var reply header.SendReply
	w.decodeHeader(a, &reply)
	id, err := message.ParseOffsetID(reply.MessageID)
	w.must(err)
	h.at = header.Half{QueueOffset: reply.QueueOffset, LogOffset: id.LogOffset}
	if w.oneIn(2) {
		w.producer.end(h, h.at, false)
	}
}

// endTransaction names the half as its send did, however many checks have come since.
func (w *world) endTransaction() {
	switch h := pickWhere(w, w.producer.halves, func(h *half) bool { return h.stored && h.outcome == 0 }); {
	case h == nil:
	case h.bySDK:
		w.producer.endAtProxy(h, h.transactionID, false)
	default:
		w.producer.end(h, h.at, false)
	}
}

// decide picks a transaction's outcome, if that is still to do.
func (p *producer) decide(h *half) (commit bool) {
	w := p.w
	if h.outcome == 0 {
		h.outcome = pick(w, []message.SysFlag{message.Committed, message.Committed, message.RolledBack})
		h.deadline = time.Now().Add(checkWithin)
		if h.outcome == message.Committed {
			h.due, h.ahead = time.Now(), 0
			h.owed = !h.revoked && h.lost == ""
			h.mustCount = h.lost != ""
		}
	}
	w.logf("end the transaction of %v: committed=%v", h.sent, h.outcome == message.Committed)
	return h.outcome == message.Committed
}

// end is one-way, as in every client. If it is lost, the next check must settle the matter.
func (p *producer) end(h *half, at header.Half, fromCheck bool) {
	w := p.w
	p.decide(h)
	if !w.server.crashed() {
		end := &header.EndTransaction{Half: at, ProducerGroup: producerGroup, Outcome: int32(h.outcome), FromCheck: fromCheck}
		w.must(p.connect().Notify(request(protocol.EndTransaction, end, nil)))
		w.observe()
	}
}

func (p *producer) halfOf(m *sent) *half {
	for _, h := range p.halves {
		if h.sent == m {
			return h
		}
	}
	p.w.failf("%v is no transaction", m)
	return nil
}

func (p *producer) answerChecks() {
	for len(p.checks) > 0 {
		p.answer(<-p.checks)
	}
	for len(p.sdkChecks) > 0 {
		p.answerAtProxy(<-p.sdkChecks)
	}
	for _, h := range p.halves {
		if h.aside != "" {
			p.resume(h)
		}
	}
}

func (p *producer) answer(req *protocol.Frame) {
	w := p.w
	var check header.CheckTransaction
	w.must(header.Decode(req.Fields, &check))
	record, _, err := message.Decode(req.Body)
	w.must(err)
	if h := p.checked(&record); h != nil {
		p.end(h, check.Half, true)
	}
}

// checked takes a check, and returns its half if the producer is to answer with an outcome.
func (p *producer) checked(record *message.Record) *half {
	w := p.w
	h := p.halfOf(w.identify(record))
	w.logf("  the broker checks %v", h.sent)
	w.count("checks of transactions")
	if h.run == w.runs && time.Since(h.sentAt) < transactionTimeout-time.Millisecond {
		w.failf("%v was checked after %v", h.sent, time.Since(h.sentAt))
	}
	h.checkBy = time.Now().Add(checkWithin)
	if h.outcome == 0 && h.doubts > 0 {
		h.doubts--
		return nil
	}
	return h
}

// noteSetAside is for a half that has had transactionCheckMax checks.
func (p *producer) noteSetAside(m *sent, record *message.Record) {
	p.w.logf("  set aside: %v", m)
	p.w.count("transactions that were set aside")
	p.halfOf(m).aside = message.OffsetID{Host: record.StoreHost, LogOffset: record.LogOffset}.String()
}

// resume is the operator's part.
func (p *producer) resume(h *half) {
	a := p.w.operator.ask(protocol.ResumeCheckHalfMessage, &header.ResumeCheck{OffsetID: h.aside}, nil)
	p.w.logf("resume the checks of %v: %v", h.sent, a)
	if a.ok() {
		h.aside = ""
		h.checkBy = time.Now().Add(checkWithin)
		h.deadline = h.checkBy
	}
}

func (p *producer) checkDeadlines() {
	for _, h := range p.halves {
		if h.awaitsCheck() && time.Now().After(h.checkBy) {
			p.w.failf("%v has no outcome, and the broker does not check it", h.sent)
		}
	}
}

func (p *producer) allowUntil(at time.Time) {
	for _, h := range p.halves {
		h.checkBy = later(h.checkBy, at.Add(checkWithin))
		h.deadline = later(h.deadline, at.Add(checkWithin))
	}
}
