package raw

import (
	"bytes"
	"strconv"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

const abandoned = "topic=TRANS_CHECK_MAX_TIME_TOPIC"

// half is a transactional send. Java checks none that was born long ago.
func half(group string, words ...string) request {
	return send("sysFlag=4 flag=3 producerGroup="+group).set("bornTimestamp", time.Now().UnixMilli()).
		carrying(append(words, "TRAN_MSG=true TAGS=red a=b WAIT=true UNIQ_KEY=key-"+group, "PGROUP="+group)...)
}

// opens sends a half message, and returns the request that commits it.
func (c *conn) opens(r request) request {
	reply := c.ok(r)
	id, _ := message.ParseOffsetID(reply.Fields.Get("msgId"))
	return commits(r.fields["producerGroup"], number(reply, "queueOffset"), id.LogOffset)
}

func commits(group string, queueOffset, logOffset int64) request {
	return ask(protocol.EndTransaction, "topic=T~ commitOrRollback=8 fromTransactionCheck=false msgId=key transactionId=key producerGroup="+group).
		set("tranStateTableOffset", queueOffset).set("commitLogOffset", logOffset)
}

// checked compares the brokers' next check, and returns the answer that commits.
func (c *conn) checked(group string) request {
	both := c.asked(protocol.CheckTransactionState)
	c.alike(both)
	return commits(group, number(both[java], "tranStateTableOffset"), number(both[java], "commitLogOffset")).with("fromTransactionCheck=true")
}

func outcomes(s *session) {
	b := s.dialBroker()
	b.ok(createTopic("T~", 1))
	commit, rollback := b.opens(half("P~")), b.opens(half("Q~")).with("commitOrRollback=12")
	b.gets(protocol.PullNotFound, pull())
	b.ok(rollback, commit)
	b.arrives("subscription=red")
	b.oneWay(b.opens(half("R~")))
	b.arrives("queueOffset=1")
	b.ok(queueOffset(protocol.GetMaxOffset))
	b.gets(protocol.IllegalOperation, commit)
	b.gets(protocol.IllegalOperation, rollback.with("commitOrRollback=8"))
}

func outcomeErrors(s *session) {
	b := s.dialBroker()
	b.ok(createTopic("T~", 1))
	commit := b.opens(half("P~"))
	b.each(protocol.SystemError, commit, "producerGroup=Other~", "tranStateTableOffset=99999", "commitLogOffset=60000000",
		"-commitLogOffset", "-tranStateTableOffset", "-producerGroup", "-commitOrRollback")
	b.gets(protocol.SystemError, commit.with("commitOrRollback=7"))
	unknown := b.begin(commit.with("commitOrRollback=0")) // which gets no answer
	b.fence()
	unknown.finish(0)
	b.gets(protocol.PullNotFound, pull())
	b.ok(commit)
	// 4.x takes a delivered message for a half if their queue offsets happen to be equal.
	if delivered := b.arrives(); s.since("5") {
		b.gets(protocol.SystemError, commit.set("commitLogOffset", delivered.LogOffset))
	}

	b.gets(protocol.MessageIllegal, half("Q~", "DELAY=6"))
	b.gets(protocol.MessageIllegal, half("Q~").carrying("TRAN_MSG=true"))
	late := half("Late~", "CHECK_IMMUNITY_TIME_IN_SECONDS=2").set("bornTimestamp", time.Now().Add(-time.Minute).UnixMilli())
	b.gets(protocol.IllegalOperation, b.opens(late))
}

func checks(s *session) {
	b, first, second := s.dialBroker(), s.dialBroker(), s.dialBroker()
	const topic = "topic=Checked~"
	b.ok(createTopic("Checked~", 1))
	first.ok(producerHeartbeat("one", "P~"))
	b.opens(half("P~").with(topic))
	first.ok(first.checked("P~"))
	delivered := b.arrives(topic)

	second.ok(producerHeartbeat("two", "Q~"))
	b.opens(half("Q~").with(topic))
	view := b.prepare(ask(protocol.ViewMessageByID, abandoned))
	for side, l := range b.links {
		view.halves[side].Request.Fields = view.halves[side].Request.Fields.With("offset", b.abandonedOn(side, "key-Q~"))
		if n := len(second.links[side].heard(s.t.Context(), time.Second, 3)); n != 3 {
			s.fail("case", "%s checked %d times, and transactionCheckMax is 3", l.name, n)
		}
	}
	for side, l := range b.links {
		view.halves[side].Began = time.Now()
		l.send(view.halves[side].Request)
	}
	resume := func(r message.Record) request {
		return ask(protocol.ResumeCheckHalfMessage, "topic=T~", "msgId="+message.OffsetID{Host: r.StoreHost, LogOffset: r.LogOffset}.String())
	}
	b.ok(resume(b.record(view.gets(protocol.Success))))
	second.ok(second.checked("Q~"))
	b.arrives(topic, "queueOffset=1")

	b.each(protocol.SystemError, resume(delivered), "-msgId", "msgId=nonsense", "msgId=7F00000100002A9F0000000003938700")
	b.gets(protocol.SystemError, resume(delivered))
}

// abandonedOn waits until a server has given a transaction up, and returns the
// record's log offset. Java also abandons halves that have ended.
func (c *conn) abandonedOn(side int, key string) (logOffset string) {
	for next := int64(0); logOffset == ""; {
		c.untilOn(side, pull(abandoned).set("queueOffset", next), func(f *protocol.Frame) bool {
			records, _ := message.DecodeAll(f.Body)
			for _, r := range records {
				if next = r.QueueOffset + 1; bytes.Equal(r.Properties.Get(message.PropUniqKey), []byte(c.name(key))) {
					logOffset = strconv.FormatInt(r.LogOffset, 10)
				}
			}
			return len(records) > 0
		})
	}
	return logOffset
}
