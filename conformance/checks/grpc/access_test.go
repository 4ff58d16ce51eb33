//go:build conformance

package grpc

import (
	"context"
	"fmt"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/acl"
	"github.com/goddard-mq/goddard/protocol/header"
	pb "github.com/goddard-mq/goddard/protocol/messaging"
)

// The users of a site under access control.
var (
	admin  = acl.Credentials{AccessKey: "the_admin", SecretKey: "admin_secret"}
	inner  = acl.Credentials{AccessKey: "the_inner", SecretKey: "inner_secret"}
	sender = acl.Credentials{AccessKey: "the_sender", SecretKey: "sender_secret"}
	reader = acl.Credentials{AccessKey: "the_reader", SecretKey: "reader_secret"}
)

var innerCredentials = fmt.Sprintf(`{"accessKey":%q,"secretKey":%q}`, inner.AccessKey, inner.SecretKey)

func guardedBroker() oracle.Settings {
	return oracle.Settings{
		"authenticationEnabled": "true", "authorizationEnabled": "true",
		"authenticationMetadataProvider":       "org.apache.rocketmq.auth.authentication.provider.LocalAuthenticationMetadataProvider",
		"authorizationMetadataProvider":        "org.apache.rocketmq.auth.authorization.provider.LocalAuthorizationMetadataProvider",
		"initAuthenticationUser":               fmt.Sprintf(`{"username":%q,"password":%q}`, admin.AccessKey, admin.SecretKey),
		"innerClientAuthenticationCredentials": innerCredentials,
	}
}

// guardedProxy is the same for both kinds. The proxy asks the broker for users and their rights.
func guardedProxy() oracle.ProxyKeys {
	return oracle.ProxyKeys{
		"authenticationEnabled": true, "authorizationEnabled": true, "enableAclRpcHookForClusterMode": true,
		"authenticationMetadataProvider":       "org.apache.rocketmq.proxy.auth.ProxyAuthenticationMetadataProvider",
		"authorizationMetadataProvider":        "org.apache.rocketmq.proxy.auth.ProxyAuthorizationMetadataProvider",
		"innerClientAuthenticationCredentials": innerCredentials,
	}
}

func (s *site) addUsers(ctx context.Context) error {
	const allow = `{"decision":"Allow","resource":%q,"actions":[%q]}`
	for user, entries := range map[acl.Credentials]string{
		sender: fmt.Sprintf(allow, "Topic:*", "Pub"),
		reader: fmt.Sprintf(allow+","+allow, "Topic:*", "Sub", "Group:*", "Sub"),
	} {
		subject := "User:" + user.AccessKey
		for _, request := range []*protocol.Frame{
			protocol.NewRequest(protocol.AuthCreateUser, header.Encode(&header.UserName{Name: user.AccessKey}),
				fmt.Appendf(nil, `{"password":%q,"userType":"Normal"}`, user.SecretKey)),
			protocol.NewRequest(protocol.AuthCreateACL, header.Encode(&header.Subject{Subject: subject}),
				fmt.Appendf(nil, `{"subject":%q,"policies":[{"policyType":"Custom","entries":[%s]}]}`, subject, entries)),
		} {
			if _, err := s.call(ctx, s.brokers[0], request); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s scene) as(user acl.Credentials) scene {
	s.user = user
	return s
}

// credentials has each user do its work with no more rights than that takes, and then be
// refused without them. An SDK that accepts the proxy's self-signed certificate uses TLS.
func credentials(s scene) {
	s.tls = s.sdk.has(unverifiedTLS)
	topic := s.topic(mixed, 1)
	producer := s.as(sender).transactor(topic, driver.Unknown)
	want := append(producer.send(elaborate()), producer.begin(text("committed")))
	producer.end(want[1], driver.Commit)
	arrived(s.T, want, s.as(reader).simple(topic).consume(len(want)))
	if s.sdk.has(pushes) {
		want = append(want, producer.send(poison("fails once"))...)
		arrived(s.T, want, s.as(reader).consumer(topic, driver.ConsumerOptions{Features: driver.Features{Failures: 1}}).heard(len(want) + 1)[:len(want)])
	}

	forged, unknown := sender, sender
	forged.SecretKey, unknown.AccessKey = "not_the_secret", "a_stranger"
	for name, user := range map[string]acl.Credentials{"unsigned": {}, "forged": forged, "unknown": unknown} {
		refused, err := s.as(user).tryProducer(topic, "")
		if err == nil {
			_, err = refused.trySend(driver.Request{Op: driver.OpSend}, text(name))
		}
		if s.sdk.name == driver.PythonSDK { // which only logs the status
			assert.ErrorContains(s, err, "failed to fetch topic", "a producer that is %s", name)
		} else {
			assert.True(s, hasCode(err, pb.Code_UNAUTHORIZED), "a producer that is %s got: %v", name, err)
		}
	}
	assert.Equal(s, len(want), len(s.records(s.T, topic, 0)), "messages stored")
}

// accessCases has each user try each call. The admin prepares what the call needs.
func accessCases() (cases []rawCase) {
	forged, unknown := sender, sender
	forged.SecretKey, unknown.AccessKey = "not_the_secret", "a_stranger"
	for name, user := range map[string]acl.Credentials{"unsigned": {}, "forged": forged, "unknown": unknown, "sender": sender, "reader": reader} {
		cases = append(cases, rawCase{name, func(s *session) {
			s.user = admin
			sub := s.subscribeTo(4)
			request := sub.request()
			request.BatchSize = 1
			acked, changed, buried := entryOf(sub.await(request)), entryOf(sub.await(request)), entryOf(sub.await(request))
			timers, timer := s.sendChanged(delayed, dueIn(time.Hour))
			halves, begun := s.sendChanged(transactional, half(30*time.Minute))
			s.user = user
			for _, r := range []reply{
				s.route(sub.topic, s.endpoints()), s.send(rawMessage(sub.topic, 9)), s.recall(timers, succeed(s, timer).Entries[0].RecallHandle),
				s.end(halves, succeed(s, begun).Entries[0], pb.TransactionResolution_COMMIT),
				s.assign(sub.topic, sub.group), s.receive(s.deadline(), request)[0], sub.ack(acked), sub.change(changed, time.Minute), sub.bury(buried),
				s.heartbeat(pb.ClientType_SIMPLE_CONSUMER, sub.group), s.terminate(sub.group),
			} {
				s.explained(r.GetStatus())
				s.notef("%s %s", r.ProtoReflect().Descriptor().Name(), r.GetStatus().GetCode())
			}
			for _, settings := range []*pb.Settings{s.producerSettings(sub.topic), s.consumerSettings(pb.ClientType_SIMPLE_CONSUMER, sub.topic, sub.group)} {
				s.clientID = s.rig.unique("client")
				if answer, err := s.settle(settings); !s.noteFailure(err) {
					s.noteCode(answer)
				}
			}
		}})
	}
	return cases
}
