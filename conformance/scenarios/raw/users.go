package raw

// The users and policies of ACL 2.0.

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/goddard-mq/goddard/conformance/scenarios/access"
	"github.com/goddard-mq/goddard/protocol"
)

func user(code protocol.Code, name string) request {
	return ask(code, "username="+access.Who(name).AccessKey)
}

func createUser(name, members string) request {
	return user(protocol.AuthCreateUser, name).json(`{"password":%q%s}`, access.Who(name).SecretKey, members)
}

func subject(code protocol.Code, name string, fields ...string) request {
	return ask(code, "subject=User:"+access.Who(name).AccessKey).with(fields...)
}

// grant has an entry for each word of the form decision/resource/actions or decision/resource/actions/source.
func grant(name, policyType, entries string) request {
	return subject(protocol.AuthCreateACL, name).json(`{"subject":"User:%s","policies":[{"policyType":%q,"entries":[%s]}]}`,
		access.Who(name).AccessKey, policyType, list(entries, func(word string) string {
			part, sources := strings.SplitN(word, "/", 4), ""
			if len(part) > 3 {
				sources = fmt.Sprintf(`,"sourceIps":[%q]`, part[3])
			}
			return fmt.Sprintf(`{"decision":%q,"resource":%q,"actions":["%s"]%s}`, part[0], part[1], strings.ReplaceAll(part[2], ",", `","`), sources)
		}))
}

func users(s *session) {
	const refusal = protocol.NoPermission
	admin, ann := s.as("admin"), s.as("ann~")
	all, get, update := ask(protocol.AuthListUser), user(protocol.AuthGetUser, "ann~"), user(protocol.AuthUpdateUser, "ann~")
	s.as("first").ok(all)
	s.as("inner").ok(get, all.with("filter=nobody~"))
	admin.ok(createUser("ann~", ""), createUser("bob~", `,"userType":"super","userStatus":"DISABLE"`), get, all.with("filter=~"))
	admin.gets(refusal, createUser("ann~", ""))
	admin.gets(refusal, createUser("eve~", "").body("{}"))
	admin.gets(refusal, user(protocol.AuthUpdateUser, "eve~").body("{}"))
	admin.gets(refusal, ask(protocol.AuthDeleteUser))
	for _, r := range []request{createUser("eve~", ""), update.body("{}"), get} {
		admin.gets(protocol.InvalidParameter, r.with("-username"))
	}
	admin.gets(protocol.SystemError, update)
	s.as("bob~").gets(refusal, all)
	for _, r := range []request{all, get, createUser("eve~", ""), update.body("{}"), user(protocol.AuthDeleteUser, "ann~")} {
		ann.gets(refusal, r)
	}

	admin.ok(grant("ann~", "Custom", "Allow/Cluster:DefaultCluster/Get,Update"))
	ann.ok(get, createUser("eve~", ""), user(protocol.AuthDeleteUser, "eve~"), user(protocol.AuthDeleteUser, "eve~"))
	ann.gets(protocol.SystemError, createUser("eve~", `,"userType":"Super"`))
	ann.gets(protocol.SystemError, update.body(`{"userType":"Super"}`))
	ann.gets(refusal, user(protocol.AuthUpdateUser, "bob~").body(`{"password":"mine"}`))
	ann.gets(refusal, user(protocol.AuthDeleteUser, "bob~"))
	s.differs(secretsAreKept, ann, all, func(f *protocol.Frame) bool { return succeeded(f) && !bytes.Contains(f.Body, []byte("admin_secret")) })

	admin.ok(update.body(`{"userStatus":"disable"}`), get)
	ann.gets(refusal, get)
	admin.ok(update.json(`{"userStatus":"enable","password":%q}`, "é\"😀"), get)
	ann.gets(refusal, get)
	ann.signer.SecretKey = "é\"😀"
	ann.ok(get)
	admin.ok(user(protocol.AuthDeleteUser, "ann~"), user(protocol.AuthDeleteUser, "bob~"), all, ask(protocol.AuthListACL))
}

func policies(s *session) {
	const refusal = protocol.NoPermission
	admin := s.as("admin")
	all, get, revoke := ask(protocol.AuthListACL), subject(protocol.AuthGetACL, "ann~"), subject(protocol.AuthDeleteACL, "ann~")
	for _, r := range []request{get, revoke, grant("ann~", "Custom", "Allow/*/All"), grant("ann~", "Custom", "Allow/*/All").as(protocol.AuthUpdateACL)} {
		admin.gets(refusal, r)
	}
	admin.ok(createUser("ann~", ""), get)
	admin.gets(refusal, revoke)
	admin.ok(grant("ann~", "", "allow/topic:A/pub,SUB/192.0.2.0/24 Deny/Group:G*x*/All Allow/Topic:*/Get/::1 Allow/*/List Allow/Any:x/Get"), get,
		grant("ann~", "custom", "Deny/Topic:A/Create Allow/Namespace:N/Delete").as(protocol.AuthUpdateACL), grant("ann~", "Default", "Allow/Topic:A/Update"), get,
		all, all.with("subjectFilter=ann~"), all.with("resourceFilter=Topic:A"), all.with("subjectFilter=missing"))
	for _, entry := range []string{"Allow/Queue:A/Pub", "Allow/A/Pub", "Allow/Topic:A/Any", "Allow/Topic:A/Write", "Maybe/Topic:A/Pub", "Allow/Topic:A/Pub/192.0.2", ""} {
		admin.gets(refusal, grant("ann~", "Custom", entry))
	}
	admin.gets(protocol.SystemError, subject(protocol.AuthCreateACL, "ann~"))
	admin.gets(protocol.SystemError, subject(protocol.AuthUpdateACL, "ann~").body("{}"))
	admin.each(refusal, get, "-subject", "subject=Role:x")
	s.as("reader").gets(refusal, all)

	admin.ok(revoke.with("resource=Topic:A"), revoke.with("resource=Topic:Missing"), get, revoke.with("resource=Topic:A policyType=Default"), get)
	s.differs(typosAreRefused, admin, revoke.with("resource=Topik:A"), access.IsRefusal)
	admin.aside(ours, revoke)
	admin.ok(get, grant("ann~", "Custom", "Allow/*/All"), revoke, get, user(protocol.AuthDeleteUser, "ann~"))
}

func userRights(s *session) {
	const refusal = protocol.NoPermission
	admin, tenant := s.as("admin"), s.as("tenant~")
	admin.ok(createTopic("T~", 1), createTopic("U~", 1), createUser("tenant~", ""), grant("tenant~", "Custom", "Allow/Topic:T~/Pub,Sub Allow/Group:G~/Sub"))
	tenantRights(s, refusal, admin, tenant)
	for _, r := range []request{
		batch("a", "b").with("topic=U~").v2Batch(), lock("c~", "H~", "0"), consumerOffset("topic=U~"), reset(), consumeStats(),
		queueOffset(protocol.GetMaxOffset), topicConfig("T~"), connections("G~"), producers("P~"), send("topic=RMQ_SYS_TRACE_TOPIC"),
	} {
		tenant.gets(refusal, r)
	}
	if s.codec == protocol.JSON { // the other has no room for their codes
		tenant.gets(refusal, pop("topic=U~"))
		tenant.gets(refusal, peek("consumerGroup=H~"))
	}
	tenant.ok(ask(protocol.GetAllMessageRequestMode))
	s.differs(everyRequestHasARule, tenant, createGroup("H~", ""), access.IsRefusal)
	s.differs(everyRequestHasARule, tenant, ask(protocol.UpdateBrokerConfig).body("autoCreateTopicEnable=true"), access.IsRefusal)

	// The closest entry counts, then a denial, and a default one only if no custom one matches.
	admin.ok(createUser("viewer~", ""),
		grant("viewer~", "Custom", "Deny/Topic:a*/Get Allow/Topic:ab*/Get Deny/Topic:abc/Get Allow/Topic:tie/Get Deny/Topic:tie/All "+
			"Deny/Topic:far/Get/192.0.2.0/24 Deny/Topic:near/Get/0.0.0.0/0 Deny/Topic:other/Pub Allow/Group:g/Get Deny/Group:*/Get"),
		grant("viewer~", "Default", "Allow/*/All Allow/Topic:a/Get Deny/Topic:z*/All"))
	viewer, end := s.as("viewer~"), queueOffset(protocol.GetMaxOffset)
	viewer.each(protocol.Success, end, "topic=ab", "topic=abcd", "topic=far", "topic=other", "topic=x", "topic=%RETRY%g")
	viewer.each(refusal, end, "topic=a", "topic=ax", "topic=abc", "topic=tie", "topic=near", "topic=zz", "topic=%RETRY%h")
	admin.ok(user(protocol.AuthDeleteUser, "tenant~"), user(protocol.AuthDeleteUser, "viewer~"))
	tenant.gets(refusal, send())
}
