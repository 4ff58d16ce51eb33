package proxyaccess

// Every call, by everyone who may not make it and by one who may.

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/goddard-mq/goddard/protocol/messaging"
)

// needs is what a call needs besides a signature.
type needs struct{ pub, sub, either, group bool }

// An attempt makes a call as a client.
type attempt func(*client) *messaging.Status

type row struct {
	needs
	// prepare has the operator get what the call takes, such as a receipt handle.
	prepare func(operator *client, topic, group string) attempt
	// allowed is the answer to a client with the rights, if that is not OK.
	allowed messaging.Code
}

func plainly(call func(c *client, topic, group string) *messaging.Status) func(*client, string, string) attempt {
	return func(_ *client, topic, group string) attempt {
		return func(c *client) *messaging.Status { return call(c, topic, group) }
	}
}

func withHandle(call func(c *client, topic, group, handle string) *messaging.Status) func(*client, string, string) attempt {
	return func(operator *client, topic, group string) attempt {
		handle := operator.handle(topic, group)
		return func(c *client) *messaging.Status { return call(c, topic, group, handle) }
	}
}

// rows has the calls by their method, which a word may follow.
func rows() map[string]row {
	publishes, consumes := needs{pub: true}, needs{sub: true, group: true}
	return map[string]row{
		"QueryRoute": {needs: needs{either: true}, prepare: plainly(func(c *client, topic, _ string) *messaging.Status { return c.route(topic) })},
		"Telemetry of a producer": {needs: publishes, prepare: plainly(func(c *client, topic, _ string) *messaging.Status {
			status, _ := c.declare(topic, "")
			return status
		})},
		"Telemetry of a consumer": {needs: consumes, prepare: plainly(func(c *client, topic, group string) *messaging.Status {
			status, _ := c.declare(topic, group)
			return status
		})},
		"Heartbeat of a producer": {prepare: plainly(func(c *client, _, _ string) *messaging.Status { return c.heartbeat("") })},
		"Heartbeat of a consumer": {needs: needs{group: true}, prepare: plainly(func(c *client, _, group string) *messaging.Status { return c.heartbeat(group) })},
		"NotifyClientTermination": {needs: needs{group: true}, prepare: plainly(func(c *client, _, group string) *messaging.Status { return c.terminate(group) })},
		"SendMessage":             {needs: publishes, prepare: plainly(func(c *client, topic, _ string) *messaging.Status { return c.send(topic) })},
		"EndTransaction": {needs: publishes, prepare: func(operator *client, topic, _ string) attempt {
			half := operator.store(topic, messaging.MessageType_TRANSACTION)
			return func(c *client) *messaging.Status { return c.commit(topic, half.TransactionId) }
		}},
		"RecallMessage": {needs: publishes, prepare: func(operator *client, topic, _ string) attempt {
			delayed := operator.store(topic, messaging.MessageType_DELAY)
			return func(c *client) *messaging.Status { return c.recall(topic, delayed.RecallHandle) }
		}},
		"QueryAssignment": {needs: consumes, prepare: plainly(func(c *client, topic, group string) *messaging.Status {
			return c.call("QueryAssignment", &messaging.QueryAssignmentRequest{Topic: named(topic), Group: named(group)}, new(messaging.QueryAssignmentResponse))
		})},
		"ReceiveMessage": {needs: consumes, prepare: func(operator *client, topic, group string) attempt {
			operator.handle(topic, group)
			operator.store(topic, messaging.MessageType_NORMAL)
			return func(c *client) *messaging.Status {
				status, m := c.receive(topic, group, false)
				assert.Equal(c.t, status.Code == messaging.Code_OK, m != nil)
				return status
			}
		}},
		"AckMessage":                      {needs: consumes, prepare: withHandle((*client).ack)},
		"ForwardMessageToDeadLetterQueue": {needs: consumes, prepare: withHandle((*client).deadLetter)},
		"ChangeInvisibleDuration": {needs: consumes, prepare: withHandle(func(c *client, topic, group, handle string) *messaging.Status {
			return c.hide(topic, group, handle, time.Hour)
		})},
		"SyncLiteSubscription": {allowed: messaging.Code_NOT_IMPLEMENTED, prepare: plainly(func(c *client, topic, group string) *messaging.Status {
			return c.call("SyncLiteSubscription", &messaging.SyncLiteSubscriptionRequest{Topic: named(topic), Group: named(group)}, new(messaging.SyncLiteSubscriptionResponse))
		})},
	}
}

func TestEveryCallHasARow(t *testing.T) {
	var methods []string
	for name := range rows() {
		methods = append(methods, strings.Fields(name)[0])
	}
	for i := range messaging.Methods().Len() {
		assert.Contains(t, methods, string(messaging.Methods().Get(i).Name()), "say in rows what the call needs")
	}
}

// tryEveryCall needs what cluster.furnish makes.
func tryEveryCall(t *testing.T, c *cluster, isACL1 bool) {
	operator, tenant, reader, writer := c.as("operator"), c.as("the-tenant"), c.as("the-reader"), c.as("the-writer")
	saying := func(pairs ...string) func(*client) { return func(c *client) { c.metadata = pairs } }
	posing := saying("x-mq-authorization-ak", "operator", "rpc-remote-address", proxyHost+":1", "x-mq-channel-id", "1")
	tenant.with(posing)
	strangers := []struct {
		*client
		cause string
	}{
		{c.as(""), "has no AccessKey"},
		{c.as("").with(posing), "has no AccessKey"},
		{c.as("the-unknown"), "there is no"},
		{c.as("the-tenant").with(func(c *client) { c.credentials.SecretKey = "guess" }), "the signature is not"},
		{c.as("the-tenant").with(func(c *client) { c.credentials.AccessKey = "operator" }), "the signature is not"},
		{c.as("the-tenant").with(saying(messaging.DateTimeKey, "19990101T000000Z")), "the signature is not"},
		{c.as("the-tenant").with(saying(messaging.DateTimeKey, "the-tenant")), "not a date"},
		{c.as("").with(saying(messaging.AuthorizationKey, "MQv2-HMAC-SHA1 Credential=operator")), "hexadecimal"},
		{c.as("the-disabled"), map[bool]string{false: "is disabled", true: "there is no"}[isACL1]},
	}
	all := rows()
	for _, name := range slices.Sorted(maps.Keys(all)) {
		row := all[name]
		mine := row.prepare(operator, "Mine", "mine")
		for _, stranger := range strangers {
			refused(t, mine(stranger.client), stranger.cause, name)
		}
		if row.pub || row.sub || row.either && !isACL1 { // with ACL 1.0 any account may ask for a route
			refused(t, row.prepare(operator, "Theirs", "mine")(tenant), `topic "Theirs"`, name)
		}
		if row.group {
			refused(t, row.prepare(operator, "Mine", "theirs")(tenant), `group "theirs"`, name)
			refused(t, mine(writer), "access denied", name)
		}
		if row.pub {
			refused(t, mine(reader), `topic "Mine"`, name)
		}
		if row.either {
			requireOK(t, mine(reader), name)
			requireOK(t, mine(writer), name)
		}
		status := mine(tenant)
		assert.Equal(t, max(row.allowed, messaging.Code_OK), status.Code, "%s: %v", name, status)
	}
}

func TestEveryCallIsChecked(t *testing.T) {
	for name, on := range map[string]struct{ broker, proxy keys }{
		"ACL 2.0 on the broker alone":              {withACL2(), nil},
		"ACL 2.0 on the proxy alone":               {keepingUsers(), checking()},
		"ACL 2.0 on both":                          {withACL2(), checking()},
		"a proxy that would ask less":              {withACL2(), keys{"authenticationEnabled": "true", "authenticationWhitelist": "apache.rocketmq.v2.SendMessageRequest"}},
		"ACL 1.0":                                  {withACL1(t, accounts), nil},
		"ACL 1.0 with the proxy on the white list": {withACL1(t, accounts+"globalWhiteRemoteAddresses: ["+proxyHost+", 10.0.2.1]"), nil},
	} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, on.broker, on.proxy, func(t *testing.T, c *cluster) {
				if on.proxy["authenticationEnabled"] != "" && on.proxy["authorizationEnabled"] == "" {
					// A route is the proxy's alone to judge, and this one judges none.
					requireOK(t, c.as("the-tenant").route("Theirs"))
					refused(t, c.as("the-tenant").send("Theirs"), "no policy allows it")
					refused(t, c.as("").send("Mine"), "has no AccessKey")
					return
				}
				tryEveryCall(t, c, on.broker["aclEnable"] != "")
			})
		})
	}
}

func TestWithoutAccessControlAnyoneMayCall(t *testing.T) {
	inBothModes(t, nil, nil, func(t *testing.T, c *cluster) {
		operator := c.as("operator")
		for name, row := range rows() {
			for _, anyone := range []*client{c.as(""), c.as("the-unknown")} {
				status := row.prepare(operator, "Theirs", "theirs")(anyone)
				assert.Equal(t, max(row.allowed, messaging.Code_OK), status.Code, "%s: %v", name, status)
			}
		}
	})
}
