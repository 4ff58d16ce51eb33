package raw

// Where Java would skip messages by its offsets, and Goddard does not.

import (
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
)

func has(field string, value int64) func(*protocol.Frame) bool {
	return func(f *protocol.Frame) bool { return number(f, field) == value }
}

// uncompared sends a request to each server, for its effect alone.
func (c *conn) uncompared(r request) {
	for side := range c.links {
		c.aside(side, r)
	}
}

func offsetsPastTheEnd(s *session) {
	b := s.dialBroker()
	consumedTwo(b)
	b.uncompared(commit("commitOffset=99"))
	s.differs(suite.Difference{
		Name:   "A commit past the end of a queue is ignored",
		Reason: "Java keeps it, and the group skips the messages that come to lie below it. Goddard also takes such an offset back when it finds one saved.",
	}, b, consumerOffset(), has("offset", 2))
	s.differs(suite.Difference{
		Name:   "A pull past the end goes back to the group's offset",
		Reason: "Java sends the consumer to the end of the queue, past what the group has not read.",
	}, b, pull("queueOffset=99"), has("nextBeginOffset", 2))
}

func recreatedTopics(s *session) {
	b := s.dialBroker()
	consumedTwo(b)
	b.ok(deleteTopic("T~"), createTopic("T~", 2))
	b.store(send(), send(), send())
	s.differs(suite.Difference{
		Name:   "An offset from a deleted topic is not believed",
		Reason: "A live consumer keeps its offset when its topic is deleted and made again. Java reads on from there. Goddard sends it to the first message.",
	}, b, pull("queueOffset=2"), has("nextBeginOffset", 0))
}

func shrunkTopics(s *session) {
	b := s.dialBroker()
	consumedTwo(b)
	b.store(send("queueId=1"))
	b.ok(createTopic("T~", 1), consumeStats())
}

func resetsThatWouldSkip(s *session, b *conn) {
	b.uncompared(reset("queueId=0 offset=4"))
	s.differs(suite.Difference{
		Name:   "A reset stops at the end of its queue",
		Reason: "Both take an offset that is one past the end. Java keeps it, and may skip the next message.",
	}, b, consumerOffset(), has("offset", 3))
	b.ok(reset())
	b.uncompared(reset("timestamp=-1 isForce=false"))
	s.differs(suite.Difference{
		Name:   "An unforced reset never moves forward",
		Reason: "5.x ignores `isForce=false` and skips the unread messages. In Goddard only a forced reset, or one that names an offset, moves forward.",
	}, b, consumerOffset(), has("offset", 0))
}
