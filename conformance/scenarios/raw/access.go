package raw

import (
	"bytes"

	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/conformance/scenarios/access"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/acl"
	"github.com/goddard-mq/goddard/protocol/message"
)

func accessScenarios() []suite.Scenario {
	return []suite.Scenario{
		access.V1(cases("access/v1/signatures", func(s *session) { signatures(s, protocol.SystemError) })),
		access.V2(cases("access/v2/signatures", func(s *session) { signatures(s, protocol.NoPermission) })),
		access.V1(slow("access/v1/accounts", accounts)), access.V1(slow("access/v1/rights", accountRights)),
		access.V2(cases("access/v2/users", users)), access.V2(cases("access/v2/policies", policies)), access.V2(cases("access/v2/rights", userRights)),
	}
}

var (
	everyRequestHasARule = suite.Difference{
		Name: "Access control has a rule for every request",
		Reason: "If Java has no rule for a request, anyone with valid credentials may make it. " +
			"Examples are a batch send on 4.x, and a change to the broker's settings on 5.x. " +
			"Goddard checks [every request](security.md#what-each-request-needs) that changes something or returns a message.",
	}
	judgedByTheMessage = suite.Difference{
		Name: "A message is guarded by its own topic's rights",
		Reason: "On Java, a user who knows a message's offset can view the message, or send it back into their own retry topic, whichever topic it belongs to. " +
			"5.x also lets a group pull any other group's retry topic. " +
			"Goddard checks the user's rights on the message's topic, or on the group that owns the retry topic.",
	}
	secretsAreKept = suite.Difference{
		Name: "Only admins see others' secrets",
		Reason: "4.x shows every account's secret key to any account, and 5.x shows every password to any user who may view the cluster. " +
			"Goddard shows other users' secrets only to an admin or a super user.",
	}
	typosAreRefused = suite.Difference{
		Name: "A mistyped right is refused",
		Reason: "Goddard refuses an ACL change that it cannot parse. 4.x stores an invalid permission or address. " +
			"5.x drops an unknown action or type, and deletes all of a user's policies if it cannot parse the resource that a deletion names.",
	}
	queriesAreSigned = suite.Difference{
		Name: "A signed query by key is let in",
		Reason: "Clients from 4.9.4 on include `_UNIQUE_KEY_QUERY` in the signature of a query, which makes a 4.x broker refuse it. " +
			"Goddard checks the signature as 5.x does.",
	}
)

// as connects to the brokers as someone whom [access.Who] knows. The name may have a "~".
func (s *session) as(name string) *conn {
	c := s.dialBroker()
	c.signer = access.Who(s.name(name))
	return c
}

func succeeded(f *protocol.Frame) bool { return f.Code == protocol.Success }

func signatures(s *session, refusal protocol.Code) {
	admin, unsigned, fast := s.as("admin"), s.dialBroker(), s.dialVIP()
	admin.ok(createTopic("T~", 1))
	// These are not recorded as compared, which would stand in for each request's own errors.
	for _, code := range append(protocol.RequestCodes(), unknownCode) {
		for side, l := range unsigned.links {
			for _, c := range []*conn{unsigned, fast} {
				if reply := c.aside(side, ask(code)); reply == nil || reply.Code != refusal || !access.IsRefusal(reply) {
					s.failOn(side, "case", "%s did not refuse an unsigned %s", l.name, code.RequestName())
				}
			}
		}
	}
	unsigned.gets(refusal, send())
	unsigned.gets(refusal, send("AccessKey=the_admin"))
	unsigned.gets(refusal, send("AccessKey=the_admin Signature=c2lnbmF0dXJl"))
	s.as("stranger").gets(refusal, send())

	signedThen := func(r request, change func(*protocol.Frame)) request {
		r.finish = func(f *protocol.Frame) {
			acl.Credentials{AccessKey: "the_sender", SecretKey: "sender_secret", SecurityToken: "token"}.Sign(f)
			change(f)
		}
		return r
	}
	adding := func(key, value string) func(*protocol.Frame) {
		return func(f *protocol.Frame) { f.Fields = f.Fields.With(key, value) }
	}
	unsigned.ok(signedThen(send().set("unknown", awkward).with("Zebra=1 é=2 😀=3 \uffee=4"), func(*protocol.Frame) {}))
	unsigned.gets(refusal, signedThen(send(), adding("queueId", "-1")))
	unsigned.gets(refusal, signedThen(send(), adding("unknown", "1")))
	unsigned.gets(refusal, signedThen(send(), adding("SecurityToken", "another")))
	unsigned.gets(refusal, signedThen(send(), func(f *protocol.Frame) { f.Body = []byte("jello") }))
	unsigned.ok(signedThen(send().by(goClient), adding("_UNIQUE_KEY_QUERY", "false")))
	admin.until(queueOffset(protocol.GetMaxOffset), func(f *protocol.Frame) bool { return number(f, "offset") == 2 })

	byKey := query("_UNIQUE_KEY_QUERY=false").by(java4)
	if s.since("5") {
		admin.gets(protocol.QueryNotFound, byKey)
	} else {
		s.differs(queriesAreSigned, admin, byKey, func(f *protocol.Frame) bool { return f.Code == protocol.QueryNotFound })
	}
}

func putAccount(name string, fields ...string) request {
	who := access.Who(name)
	return ask(protocol.UpdateAndCreateACLConfig, "accessKey="+who.AccessKey, "secretKey="+who.SecretKey, "admin=false").with(fields...)
}

func deleteAccount(name string) request {
	return ask(protocol.DeleteACLConfig, "accessKey="+access.Who(name).AccessKey)
}

func accounts(s *session) {
	const putFailed, deleteFailed, whiteListFailed = 209, 210, 211
	admin, reader := s.as("admin"), s.as("reader")
	all, versions := ask(protocol.GetBrokerClusterACLConfig), ask(protocol.GetBrokerClusterACLInfo)
	admin.ok(all, putAccount("a~"), all,
		putAccount("b~", "whiteRemoteAddress=192.0.2.{1,2} defaultTopicPerm=PUB defaultGroupPerm=SUB topicPerms=A=PUB,B=SUB|PUB groupPerms=G=DENY"), all,
		putAccount("a~", "admin=true secretKey=01234567 topicPerms=C=SUB"), putAccount("b~", "defaultTopicPerm=DENY"), all)
	admin.each(putFailed, putAccount("c~"), "accessKey=short", "secretKey=short", "-secretKey", "-accessKey", "topicPerms=A", "topicPerms=A=ALL", "groupPerms=G=SUB=PUB")
	admin.ok(deleteAccount("a~"), deleteAccount("b~"), all)
	admin.each(deleteFailed, deleteAccount("a~"), "", "-accessKey")

	whiteList := ask(protocol.UpdateGlobalWhiteAddrsConfig, "globalWhiteAddrs=192.0.2.1,198.51.100.*")
	admin.ok(whiteList, all)
	access.AwaitReload(s.t)
	reader.ok(versions)
	admin.each(whiteListFailed, whiteList, "aclFileFullPath=/nowhere/plain_acl.yml", "-globalWhiteAddrs")
	for _, r := range []request{all, versions} {
		s.dialBroker().gets(protocol.SystemError, r)
	}
	s.differs(secretsAreKept, reader, all, func(f *protocol.Frame) bool { return !bytes.Contains(f.Body, []byte("admin_secret")) })

	// Java has one change more after this, which Goddard is then given too.
	s.differs(typosAreRefused, admin, putAccount("d~", "defaultTopicPerm=ALL"), func(f *protocol.Frame) bool { return f.Code == putFailed })
	admin.aside(ours, putAccount("d~"))
	admin.ok(deleteAccount("d~"))
}

func accountRights(s *session) {
	const refusal = protocol.SystemError
	admin, tenant, limited := s.as("admin"), s.as("tenant~"), s.as("limited~")
	admin.ok(createTopic("T~", 1), createTopic("U~", 1),
		putAccount("tenant~", "defaultTopicPerm=DENY defaultGroupPerm=DENY topicPerms=T~=PUB|SUB groupPerms=G~=SUB"),
		putAccount("limited~", "admin=true defaultTopicPerm=SUB topicPerms=T~=DENY"))
	access.AwaitReload(s.t)
	tenantRights(s, refusal, admin, tenant)
	tenant.ok(send("topic=RMQ_SYS_TRACE_TOPIC"), queueOffset(protocol.GetMaxOffset, "topic=U~"))
	for _, r := range []request{send(), send("topic=U~"), pull("topic=U~")} {
		limited.gets(refusal, r)
	}
	limited.ok(createTopic("V~", 1))
	tenant.gets(refusal, createGroup("G~", ""))
	s.differs(everyRequestHasARule, tenant, batch("a", "b").with("topic=V~").v2Batch(), access.IsRefusal)
	s.differs(everyRequestHasARule, tenant, lock("c", "H~", "0"), access.IsRefusal)
	admin.ok(deleteAccount("tenant~"), deleteAccount("limited~"))
	tenant.soon(refusal, queueOffset(protocol.GetMinOffset))
}

// tenantRights is for one who may send to T and consume it as G, and has no rights to U or H.
func tenantRights(s *session, refusal protocol.Code, admin, tenant *conn) {
	admin.store(send("topic=U~"))
	theirs, err := message.DecodeAll(admin.ok(pull("topic=U~ consumerGroup=H~")).Body)
	if err != nil || len(theirs) != 1 {
		s.t.Fatalf("pulled %d messages: %v", len(theirs), err)
	}
	admin.ok(createTopic("%RETRY%H~", 1))
	tenant.ok(send(), send().v2())
	admin.until(queueOffset(protocol.GetMaxOffset), func(f *protocol.Frame) bool { return number(f, "offset") == 2 })
	tenant.ok(pull(), heartbeat("c~", consumer("G~", "T~:*:1 %RETRY%G~:*:1")), members("G~"), commit(), consumerOffset(), lock("c~", "G~", "0"),
		producerHeartbeat("c~", "P~"), goodbye("c~", "consumerGroup=G~"))
	for _, r := range []request{
		send("topic=U~"), send("topic=U~").v2(), send("topic=%RETRY%H~ producerGroup=H~").v2(), pull("topic=U~"), pull("consumerGroup=H~"), query("topic=U~"),
		heartbeat("c~", consumer("H~", "T~:*:1")), heartbeat("c~", consumer("G~", "U~:*:1")), members("H~"), goodbye("c~", "consumerGroup=H~"),
		commit("topic=U~"), commit("consumerGroup=H~"), sendBack(theirs[0], "group=H~"), createTopic("T~", 2), deleteTopic("T~"), deleteGroup("G~"),
	} {
		tenant.gets(refusal, r)
	}
	s.differs(judgedByTheMessage, tenant, ask(protocol.ViewMessageByID).set("offset", theirs[0].LogOffset), access.IsRefusal)
	s.differs(judgedByTheMessage, tenant, sendBack(theirs[0], "delayLevel=-1"), access.IsRefusal)
	if s.since("5") {
		s.differs(judgedByTheMessage, tenant, pull("topic=%RETRY%H~"), access.IsRefusal)
	} else {
		tenant.gets(refusal, pull("topic=%RETRY%H~"))
	}
}
