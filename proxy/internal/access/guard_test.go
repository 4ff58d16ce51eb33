package access

// Answers that only Java's brokers, or broken ones, give. Package broker/proxyaccess tests
// the Guard with Goddard's.

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/memnet"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/acl"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/proxy/backend"
	"github.com/goddard-mq/goddard/proxy/internal/routes"
)

const brokerAddr = "10.0.0.1:10911"

type oneBroker struct{}

func (oneBroker) Route(context.Context, string) (*routes.Route, error) {
	return nil, errors.New("no routes")
}

func (oneBroker) Cluster(context.Context) (*body.ClusterInfo, error) {
	return &body.ClusterInfo{Brokers: map[string]body.BrokerData{"a": {Addrs: map[int64]string{0: brokerAddr}}}}, nil
}

// A script has the bodies of a broker's replies. It supports no other request.
type script struct {
	bodies         map[protocol.Code]string
	needsSignature bool
}

func (s script) answer(_ *remoting.Conn, req *protocol.Frame) *protocol.Frame {
	content, known := s.bodies[req.Code]
	switch {
	case s.needsSignature && !acl.IsSigned(req):
		return protocol.ErrorResponse(protocol.Errorf(protocol.NoPermission, "unsigned"))
	case !known:
		return remoting.NotSupported(req)
	}
	return protocol.NewResponse(protocol.Success, nil, []byte(content))
}

// guardOf also returns a function that makes a vetted connection.
func guardOf(t testing.TB, s script) (*Guard, func() error) {
	var network memnet.Network
	listener, err := network.Listen(brokerAddr)
	require.NoError(t, err)
	server := remoting.NewServer(remoting.Config{}, remoting.Answer(s.answer))
	server.Serve(listener)
	g := New(Config{
		Own:    &conf.Access{InnerClientAuthenticationCredentials: acl.Credentials{AccessKey: "proxy", SecretKey: "secret"}},
		Routes: oneBroker{}, Wire: remoting.Config{Dial: network.Dial}, Log: slog.New(slog.DiscardHandler),
	})
	t.Cleanup(func() {
		g.Close()
		server.Shutdown(context.Background())
	})
	return g, func() error {
		conn, err := g.Vet(network.Dial)(t.Context(), brokerAddr)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}

func signedBy(user string) backend.Credentials {
	c := backend.Credentials{Method: "SendMessage", Peer: netip.MustParseAddrPort("10.0.0.2:4000")}
	c.Authorization, c.DateTime = acl.Credentials{AccessKey: user, SecretKey: "hunter2"}.SignCall(time.Now())
	return c
}

func maySend(g *Guard, c backend.Credentials, topic string) error {
	rights, err := g.Call(context.Background(), c)
	if err != nil || rights == nil {
		return err
	}
	return rights.Allow(backend.Pub, topic, "")
}

func withUsers(settings string) map[protocol.Code]string {
	return map[protocol.Code]string{
		protocol.GetBrokerConfig: settings,
		protocol.AuthListUser:    `[{"username":"good","password":"hunter2"},{"username":"odd","password":"hunter2"},{"username":"odder","password":"hunter2","userType":"?"}]`,
		protocol.AuthListACL: `[{"subject":"User:good","policies":[{"entries":[{"resource":"Topic:T","actions":["Pub"],"decision":"Allow"}]}]},
			{"subject":"User:gone","policies":[]},
			{"subject":"User:odd","policies":[{"entries":[{"resource":"*","actions":["All"],"decision":"Allow"},
				{"resource":"Topic:T","actions":["Pub"],"sourceIps":["10.0.0.*"],"decision":"Deny"}]}]}]`,
	}
}

func TestAUserThatCannotBeReadIsRefusedAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, _ := guardOf(t, script{bodies: withUsers("authorizationEnabled=true"), needsSignature: true})
		assert.NoError(t, maySend(g, signedBy("good"), "T"))
		assert.ErrorContains(t, maySend(g, signedBy("odd"), "T"), "there is no user")
		assert.ErrorContains(t, maySend(g, signedBy("odder"), "T"), "there is no user")
	})
}

func TestABrokerThatHidesItsChecksIsTakenToMakeAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, _ := guardOf(t, script{bodies: withUsers("brokerName=a"), needsSignature: true})
		assert.NoError(t, maySend(g, signedBy("good"), "T"))
		assert.ErrorContains(t, maySend(g, signedBy("good"), "U"), "no policy allows it")
	})
}

func TestABrokerWhoseRulesCannotBeReadIsNotCalled(t *testing.T) {
	garbled := withUsers("authenticationEnabled=true")
	garbled[protocol.AuthListUser] = `[{"password":hunter2`
	for name, s := range map[string]script{
		"it lists no accounts, and has the proxy on a white list": {bodies: map[protocol.Code]string{protocol.GetBrokerConfig: "aclEnable=true"}},
		"it shows no settings": {},
		"its list is garbled":  {bodies: garbled},
	} {
		synctest.Test(t, func(t *testing.T) {
			g, dial := guardOf(t, s)
			for _, err := range []error{maySend(g, signedBy("good"), "T"), dial()} {
				require.ErrorContains(t, err, "does not list its users", name)
				assert.NotContains(t, err.Error(), "hunter2")
			}
		})
	}
}

func BenchmarkCheckingASend(b *testing.B) {
	for name, settings := range map[string]string{"open": "", "checked": "authorizationEnabled=true"} {
		b.Run(name, func(b *testing.B) {
			g, _ := guardOf(b, script{bodies: withUsers(settings)})
			c := signedBy("good")
			b.ReportAllocs()
			for b.Loop() {
				if err := maySend(g, c, "T"); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
