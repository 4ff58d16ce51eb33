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
		Name: "A commit past the end of a queue is ignored",
		Reason: "Java stores such a consumer offset, so the group skips the messages that later arrive below it. Goddard ignores the commit. " +
			"If it finds such an offset already saved, it moves the offset back.",
	}, b, consumerOffset(), has("offset", 2))
	s.differs(suite.Difference{
		Name: "A pull past the end goes back to the group's offset",
		Reason: "If a consumer pulls from beyond the end of a queue, Goddard sends it back to its group's offset. " +
			"Java sends it to the end of the queue, which skips the messages that the group has not read.",
	}, b, pull("queueOffset=99"), has("nextBeginOffset", 2))
}

func recreatedTopics(s *session) {
	b := s.dialBroker()
	consumedTwo(b)
	b.ok(deleteTopic("T~"), createTopic("T~", 2))
	b.store(send(), send(), send())
	s.differs(suite.Difference{
		Name: "An offset from a deleted topic is not believed",
		Reason: "A running consumer keeps its offset when its topic is deleted and created again. Java lets it continue from that offset in the new topic. " +
			"Goddard sends it back to the first message.",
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
		Name: "A reset stops at the end of its queue",
		Reason: "Both servers accept a reset to the offset that is one past the end of a queue. Goddard moves the group only as far as the end. " +
			"Java stores the offset as given, and may skip the next message.",
	}, b, consumerOffset(), has("offset", 3))
	b.ok(reset())
	b.uncompared(reset("timestamp=-1 isForce=false"))
	s.differs(suite.Difference{
		Name: "An unforced reset never moves forward",
		Reason: "5.x ignores `isForce=false` in an offset reset, and skips the unread messages. " +
			"Goddard moves an offset forward only if the reset is forced, or if it names an offset.",
	}, b, consumerOffset(), has("offset", 0))
}
