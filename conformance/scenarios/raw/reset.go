package raw

import (
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
)

func reset(fields ...string) request {
	return ask(protocol.InvokeBrokerToResetOffset, "topic=T~ group=G~ timestamp=0 isForce=true").with(fields...)
}

// consumedTwo leaves G~ at offset 2 of 3 in queue 0, and at the end of queue 1.
func consumedTwo(b *conn) {
	b.ok(createTopic("T~", 2), createGroup("G~", ""))
	b.store(send(), send(), send(), send("queueId=1"))
	b.ok(commit("commitOffset=2"), commit("queueId=1"))
}

func resetsByMembers(s *session) {
	b, member := s.dialBroker(), s.dialBroker()
	consumedTwo(b)
	b.gets(protocol.ConsumerNotOnline, reset())
	member.ok(heartbeat("one", consumer("G~", "T~:*:1")))
	cpp := reset()
	cpp.lang = protocol.CPP
	for _, r := range []request{reset(), reset("timestamp=-1"), reset("timestamp=-1 isForce=false")} {
		b.ok(r)
		member.alike(member.asked(protocol.ResetConsumerClientOffset))
	}
	b.ok(consumerOffset(), createTopic("Unread~", 1), createTopic("One~", 1), commit("topic=One~ commitOffset=0"), cpp.with("topic=One~"))
	member.alike(member.asked(protocol.ResetConsumerClientOffset))
	b.gets(protocol.TopicNotExist, reset("topic=Missing~"))
	b.each(protocol.SystemError, reset(), "topic=Unread~", "group=Missing~", "-topic", "-group", "-timestamp")
}

func resetsByPulls(s *session) {
	b := s.dialBroker()
	consumedTwo(b)
	for _, c := range []struct {
		change, target string
		found          protocol.Code
	}{
		{"", "0", protocol.Success},
		{"timestamp=-1", "3", protocol.PullNotFound},
		{"queueId=0 offset=1", "1", protocol.Success},
		{"queueId=0 offset=3", "3", protocol.PullNotFound},
		{"queueId=0 offset=-1 timestamp=9000000000000", "3", protocol.PullNotFound},
	} {
		b.ok(reset(c.change), consumerOffset())
		b.gets(protocol.PullOffsetMoved, pull("queueOffset=2"))
		b.gets(c.found, pull("queueOffset="+c.target))
		b.ok(pull("queueOffset=2"))
	}
	b.ok(reset())
	b.gets(protocol.PullOffsetMoved, pull("queueOffset=2"))
	s.differs(suite.Difference{
		Name: "A reset is told until the consumer follows it",
		Reason: "Java tells one pull of an offset reset, and the reset is lost if the consumer never reads that reply. " +
			"For a minute, Goddard answers every pull from another offset with `PULL_OFFSET_MOVED` (21), until one comes from the new offset.",
	}, b, pull("queueOffset=2"), func(reply *protocol.Frame) bool { return reply.Code == protocol.PullOffsetMoved })
	resetsThatWouldSkip(s, b)
	b.gets(protocol.TopicNotExist, reset("topic=Missing~"))
	b.gets(protocol.SubscriptionGroupNotExist, reset("group=Missing~"))
	b.each(protocol.SystemError, reset(), "queueId=0 offset=5", "queueId=0 offset=-2", "queueId=2", "-topic", "-group", "-timestamp")
}
