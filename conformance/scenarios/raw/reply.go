package raw

import "github.com/goddard-mq/goddard/protocol"

func pushedReplies(s *session) {
	b, requester := s.dialBroker(), s.dialBroker()
	b.ok(createTopic("T~", 1))
	requester.ok(producerHeartbeat("asker~", "P~"))
	to := func(client string) request {
		return send("flag=3 sysFlag=1").carrying("UNIQ_KEY=key~ MSG_TYPE=reply CORRELATION_ID=7 TTL=3000 WAIT=true", client).as(protocol.SendReplyMessage)
	}
	// taken has the requester answer the push with a code.
	taken := func(r request, code, outcome protocol.Code) {
		k := b.begin(r)
		pushes := requester.asked(protocol.PushReplyMessageToClient)
		for side, l := range requester.links {
			l.send(&protocol.Frame{Code: code, Flag: protocol.FlagResponse, Opaque: pushes[side].Opaque, Version: protocol.Current})
		}
		k.gets(outcome)
		requester.alike(pushes)
	}
	reply := to("REPLY_TO_CLIENT=asker~")
	taken(reply, protocol.Success, protocol.Success)
	taken(reply.v2().as(protocol.SendReplyMessageV2), protocol.Success, protocol.Success)
	b.arrives()
	b.arrives("queueOffset=1")

	taken(reply, protocol.SystemError, protocol.SystemError)
	for _, r := range []request{to("REPLY_TO_CLIENT=nobody"), to("")} {
		b.gets(protocol.SystemError, r)
		b.gets(protocol.SystemError, r.v2().as(protocol.SendReplyMessageV2))
	}
	b.gets(protocol.TopicNotExist, reply.with("topic=Missing~ defaultTopic=Missing~"))
	b.gets(protocol.InvalidParameter, reply.with("queueId=1"))
}
