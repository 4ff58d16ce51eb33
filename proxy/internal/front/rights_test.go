package front

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/acl"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/proxy/backend"
)

func signedBy(who string, req *protocol.Frame) *protocol.Frame {
	acl.Credentials{AccessKey: who, SecretKey: who + "-secret"}.Sign(req)
	return req
}

func TestARequestGoesAsItWasSignedAndWithoutAMark(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		c := r.connect()
		req := signedBy("app", sending("a", "OnA", ""))
		req.Remark = []byte("forwarded for 127.0.0.9:1")
		c.must(req)
		c.must(sending("a", "OnA", ""))
		assert.Equal(t, protocol.RequestCodeNotSupported, c.do(asking(header.SpeakForCode, "bname", "a")).Code)

		got := r.a.requests(header.SpeakForCode, protocol.SendMessageV2)
		require.Len(t, got, 4)
		assert.Equal(t, c.LocalAddr().String(), got[1].Fields.Get("clientAddr"))
		assert.True(t, new(acl.Verifier).Verify(got[1], "proxy-secret"))
		assert.True(t, new(acl.Verifier).Verify(got[2], "app-secret"))
		assert.Empty(t, got[2].Remark)
		assert.False(t, acl.IsSigned(got[3]))
	})
}

// java is a broker of some release, which shows its settings to the requests that pass.
func java(version protocol.Version, settings string, passes func(*remoting.Conn, *protocol.Frame) bool) script {
	return func(conn *remoting.Conn, req *protocol.Frame) *protocol.Frame {
		resp := success([]byte(settings))
		if !passes(conn, req) {
			resp = refusal(protocol.SystemError)
		} else if req.Code == header.SpeakForCode {
			resp = refusal(protocol.RequestCodeNotSupported)
		}
		resp.Version = version
		return resp
	}
}

func TestJavasBrokersAreToldTheClientsAddressOrVetted(t *testing.T) {
	all := func(*remoting.Conn, *protocol.Frame) bool { return true }
	accountListed := func(_ *remoting.Conn, req *protocol.Frame) bool {
		return req.Fields.Get(acl.AccessKeyField) == "listed" || new(acl.Verifier).Verify(req, "app-secret")
	}
	closesOnHeader := func(conn *remoting.Conn, req *protocol.Frame) bool {
		if conn.RemoteAddr().Port() == firstClientPort {
			_ = conn.Close()
		}
		return accountListed(conn, req)
	}
	for name, c := range map[string]struct {
		broker      script
		app, listed bool
		told        bool
	}{
		"4.x without ACL":          {java(protocol.V4_9_4, "aclEnable=false\n", all), true, true, false},
		"4.x, global white list":   {java(protocol.V4_9_4, "a=b\naclEnable=true\n", all), false, false, false},
		"4.x, an account's list":   {java(protocol.V4_9_4, "aclEnable=true\n", accountListed), true, false, false},
		"5.x":                      {java(protocol.V5_5_0, "authorizationEnabled=true\n", accountListed), true, true, true},
		"5.x that takes no header": {java(protocol.V5_5_0, "authorizationEnabled=true\n", closesOnHeader), false, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, nil, func(t *testing.T, r *rig) {
				r.a.follow(c.broker)
				client := r.connect()
				require.EqualValues(t, firstClientPort, client.LocalAddr().Port())
				sent := 0
				for _, who := range []string{"app", "listed", "app"} {
					resp := client.do(signedBy(who, sending("a", "OnA", "")))
					if who == "app" && c.app || who == "listed" && c.listed {
						assert.NoError(t, resp.Err())
						sent++
					} else {
						assert.Equal(t, protocol.NoPermission, resp.Code)
					}
				}
				assert.Len(t, r.a.requests(protocol.SendMessageV2), sent)
				if sent > 0 {
					assert.Equal(t, c.told, r.a.link().RemoteAddr() == client.LocalAddr())
				}
			})
		})
	}
}

// firstClientPort is the first that memnet gives out.
const firstClientPort = 30004

// tenant is a guard under which a signed request has every right to the topic OnA and the group g.
type tenant struct{}

func (tenant) Call(context.Context, backend.Credentials) (backend.Rights, error) { return nil, nil }
func (tenant) User() string                                                      { return "tenant" }

func (tenant) Frame(_ context.Context, req *protocol.Frame, _ netip.AddrPort) (backend.Rights, error) {
	if !acl.IsSigned(req) {
		return nil, errors.New("unsigned")
	}
	return tenant{}, nil
}

func (tenant) Allow(_ backend.Action, topic, group string) error {
	if topic != "" && topic != "OnA" || group != "" && group != "g" {
		return errors.New("not the tenant's")
	}
	return nil
}

func (t tenant) MayEnd(topic string) bool { return t.Allow(backend.Pub, topic, "") == nil }

func halfOf(topic string) []byte {
	host := netip.MustParseAddrPort(addrA)
	record := message.Record{
		Topic: message.HalfTopic, BornHost: host, StoreHost: host,
		Properties: message.Properties(nil).With(message.PropRealTopic, topic).With(message.PropUniqKey, "ID"),
	}
	return record.AppendTo(nil)
}

// naming makes a request for broker a that names a topic and a group in every way that its code can.
// The message at log offset 1 is of topic OnA, and that at 2 of Both.
func naming(code protocol.Code, topic, group string) *protocol.Frame {
	offset := map[string]string{"OnA": "1", "Both": "2"}[topic]
	req := asking(code, "bname", "a", "n", "a", "topic", topic, "b", topic, "e", "0", "queueId", "0", "consumerGroup", group, "group", group,
		"offset", offset, "delayLevel", "0", "commitLogOffset", offset, "tranStateTableOffset", "0", "producerGroup", "p", "commitOrRollback", "8")
	switch code {
	case protocol.Heartbeat:
		return beating("one", group, topic)
	case protocol.CheckClientConfig:
		req.Body = fastjson.Marshal(&body.CheckClientConfig{Group: group, Subscription: &body.SubscriptionData{Topic: topic}})
	case protocol.LockBatchMQ, protocol.UnlockBatchMQ:
		req.Body = fastjson.Marshal(&body.LockRequest{Group: group, Queues: []body.MessageQueue{{Topic: "OnA", BrokerName: "a"}, {Topic: topic, BrokerName: "a"}}})
	case protocol.EndTransaction:
		req.Fields = req.Fields.With("topic", "OnA") // which need not be true
	case protocol.AckMessage:
		req.Fields = req.Fields.With("topic", message.RetryPrefix+group+"_"+topic)
	}
	return req
}

func TestTheGuardJudgesEveryRequest(t *testing.T) {
	const noTopic = " UNREGISTER_CLIENT GET_CONSUMER_LIST_BY_GROUP GET_CONSUMER_CONNECTION_LIST "
	const noGroup = " GET_ROUTEINFO_BY_TOPIC SEND_MESSAGE SEND_MESSAGE_V2 SEND_BATCH_MESSAGE RECALL_MESSAGE END_TRANSACTION "
	withRig(t, tenant{}, func(t *testing.T, r *rig) {
		r.a.follow(func(_ *remoting.Conn, req *protocol.Frame) *protocol.Frame {
			if req.Code == protocol.ViewMessageByID {
				return success(halfOf(map[string]string{"1": "OnA", "2": "Both"}[req.Fields.Get("offset")]))
			}
			return success([]byte("{}"))
		})
		r.b.follow(always(success([]byte("{}"))))
		c := r.connect()
		c.must(signedBy("tenant", beating("one", "g", "OnA")))
		for code := range dispatchTable() {
			name, before := code.RequestName(), len(r.a.requests(code))
			assert.Equal(t, protocol.NoPermission, c.do(naming(code, "OnA", "g")).Code, name)
			if !strings.Contains(noTopic, " "+name+" ") {
				assert.Equal(t, protocol.NoPermission, c.do(signedBy("tenant", naming(code, "Both", "g"))).Code, name)
			}
			if !strings.Contains(noGroup, " "+name+" ") {
				assert.Equal(t, protocol.NoPermission, c.do(signedBy("tenant", naming(code, "OnA", "other"))).Code, name)
			}
			assert.Len(t, r.a.requests(code), before, name)
			assert.NoError(t, c.do(signedBy("tenant", naming(code, "OnA", "g"))).Err(), name)
		}

		for _, topic := range []string{"Both", "OnA"} {
			check := protocol.NewRequest(protocol.CheckTransactionState, header.Encode(new(header.CheckTransaction)), halfOf(topic))
			c.must(signedBy("tenant", sending("a", "OnA", "")))
			require.NoError(t, r.a.link().Notify(check))
		}
		synctest.Wait()
		require.Len(t, c.asked, 1)
		assert.Equal(t, halfOf("OnA"), (<-c.asked).Body)
	})
}

func TestACheckThatPrecedesTheReplyToAHeartbeatIsJudgedToo(t *testing.T) {
	withRig(t, tenant{}, func(t *testing.T, r *rig) {
		r.a.follow(on(protocol.Heartbeat, func(conn *remoting.Conn, _ *protocol.Frame) *protocol.Frame {
			assert.NoError(t, conn.Notify(protocol.NewRequest(protocol.CheckTransactionState, header.Encode(new(header.CheckTransaction)), halfOf("Both"))))
			return success(nil)
		}))
		c := r.connect()
		c.must(signedBy("tenant", beating("one", "g", "OnA")))
		synctest.Wait()
		assert.Empty(t, c.asked)
	})
}
