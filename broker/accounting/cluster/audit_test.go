package cluster

// The audit reads the commit log that has survived, and compares the replicas.

import (
	"bytes"
	"fmt"
	"maps"
	"strings"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

func isWaitingRoom(topic string) bool {
	return topic == message.ScheduleTopic || strings.HasPrefix(strings.ToLower(topic), "rmq_sys_")
}

// recordAt reads by request 33, which moves no group. It returns nil if no record starts there.
func (a *actor) recordAt(m *machine, logOffset int64) []byte {
	if r := a.ask(a.operator, m.addr, protocol.ViewMessageByID, &header.Offset{Offset: logOffset}, nil); r.ok() {
		return r.Body
	}
	return nil
}

// followLog reads on in the master's log, and wants the same bytes of every slave.
func (a *actor) followLog() {
	master := a.master()
	for {
		data := a.recordAt(master, a.logEnd+a.mode.frameSize)
		if data == nil {
			data = a.recordAt(master, a.logEnd-a.logEnd%segmentSize+segmentSize+a.mode.frameSize)
		}
		if data == nil {
			return
		}
		record, _, err := message.Decode(data)
		a.must(err)
		e := a.entryOf(&record)
		for _, m := range without(without(a.brokers, master), a.away) {
			a.within(a.mode.slaveLimit, "the logs do not agree", func() string {
				if !bytes.Equal(a.recordAt(m, e.position), data) {
					return fmt.Sprintf("%v lacks %v", m, e)
				}
				return ""
			})
		}
		if e.sent != nil {
			a.logf("  in the log: %v, stored at %s", e, a.stamp(e.stored()))
		}
		a.log, a.logEnd = append(a.log, e), e.position+int64(len(data))
	}
}

// readQueue returns all that a broker serves from a queue.
func (a *actor) readQueue(m *machine, q queueName) (all []entry) {
	h := &header.Pull{Group: auditGroup, Topic: q.topic, Queue: q.id, MaxCount: 32, SysFlag: header.PullSubscribes, Subscription: "*"}
	if a.keptFrom > 0 {
		h.QueueOffset = a.offsetIn(a.inspect(m, protocol.GetMinOffset, &header.Queue{Topic: q.topic, ID: q.id}))
	}
	for {
		r := a.ask(a.operator, m.addr, protocol.PullMessage, h, nil)
		if !r.ok() {
			return all
		}
		records, err := message.DecodeAll(r.Body)
		a.must(err)
		for _, record := range records {
			if record.LogOffset >= a.keptFrom {
				all = append(all, a.entryOf(&record))
			}
			h.QueueOffset = record.QueueOffset + 1
		}
	}
}

// compareQueues wants every broker to serve each queue as the log has it, less what was deleted.
func (a *actor) compareQueues() (obstacle string) {
	a.followLog()
	queues := map[queueName][]entry{}
	for _, e := range a.log {
		if e.sent == nil || e.at.topic != e.topic || e.position < a.keptFrom {
			continue
		}
		if e.at.offset == 0 && e.topic == scratchTopic {
			queues[e.at.queueName] = nil
		}
		queues[e.at.queueName] = append(queues[e.at.queueName], e)
	}
	for q, logged := range queues {
		served := a.readQueue(a.master(), q)
		if len(served) == 0 && a.mayBeDeleted(logged[len(logged)-1].sent) {
			logged = nil
		}
		for _, e := range served {
			if a.isDeleted(e.sent) {
				a.failf("a deletion is lost: the master still has %v", e)
			}
		}
		for _, m := range a.brokers {
			if served = a.readQueue(m, q); fmt.Sprint(served) != fmt.Sprint(logged) {
				return fmt.Sprintf("%v serves %v as %v, and the log has %v", m, q, served, logged)
			}
		}
	}
	return ""
}

func (a *actor) compareTables() (obstacle string) {
	master := a.master()
	want := a.readTables(master)
	for _, m := range without(a.brokers, master) {
		got := a.readTables(m)
		all := maps.Clone(want)
		maps.Copy(all, got)
		for key := range all {
			if got[key] != want[key] {
				return fmt.Sprintf("%s %s is %q on %v, and %q on the master", key.table, key.name, got[key], m, want[key])
			}
		}
	}
	return ""
}
