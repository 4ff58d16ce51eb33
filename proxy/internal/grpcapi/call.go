package grpcapi

// Who makes a call, and the checks that calls share.

import (
	"cmp"
	"context"
	"net/netip"
	"strings"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/proto"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/messaging"
	"github.com/goddard-mq/goddard/proxy/backend"
	"github.com/goddard-mq/goddard/proxy/internal/sessions"
)

// maxClientID is far more than SDKs make of a host's name and two numbers.
const maxClientID = 1024

// A call's address comes from its connection and its user from its signature. No other
// metadata is believed.
type call struct {
	ctx      context.Context
	clientID string
	origin   Origin
	addr     netip.AddrPort
	rights   backend.Rights // nil if nothing limits the caller
}

func metadataOf(ctx context.Context, key string) string {
	if values := metadata.ValueFromIncomingContext(ctx, key); len(values) > 0 {
		return values[0]
	}
	return ""
}

// Origin is what the address of a call's peer must implement.
type Origin interface {
	AddrPort() netip.AddrPort
	// Handled says that a request of some size has left memory.
	Handled(size int)
}

// handled is for each request that has been read.
func (c *call) handled(req any) { c.origin.Handled(proto.Size(req.(proto.Message))) }

func (a *API) begin(ctx context.Context, method string) (c *call, err error) {
	from, _ := peer.FromContext(ctx) // a server always sets it
	origin := from.Addr.(Origin)
	c = &call{ctx: ctx, clientID: metadataOf(ctx, messaging.ClientIDKey), origin: origin, addr: origin.AddrPort()}
	if err := a.authenticate(c, method); err != nil {
		return nil, err
	}
	if c.clientID == "" || len(c.clientID) > maxClientID {
		return nil, messaging.Errorf(messaging.Code_CLIENT_ID_REQUIRED, "a call needs the metadata %s, of at most %d bytes", messaging.ClientIDKey, maxClientID)
	}
	return c, nil
}

func (a *API) authenticate(c *call, method string) (err error) {
	if a.guard == nil {
		return nil
	}
	c.rights, err = a.guard.Call(c.ctx, backend.Credentials{
		Method: method, Authorization: metadataOf(c.ctx, messaging.AuthorizationKey), DateTime: metadataOf(c.ctx, messaging.DateTimeKey), Peer: c.addr,
	})
	return unauthorized(err)
}

// allow is the check of rights. An empty name needs none.
func (c *call) allow(actions backend.Action, topic, group string) error {
	if c.rights == nil {
		return nil
	}
	return unauthorized(c.rights.Allow(actions, topic, group))
}

// allowOnTopic checks a topic's name, and then the right to it.
func (c *call) allowOnTopic(actions backend.Action, topic *messaging.Resource) (string, error) {
	if err := checkTopic(topic.GetName()); err != nil {
		return "", err
	}
	return topic.Name, c.allow(actions, topic.Name, "")
}

// allowToConsume checks both names, and then the rights to them.
func (c *call) allowToConsume(group, topic *messaging.Resource) (backend.Subscription, error) {
	of := backend.Subscription{Group: group.GetName(), Topic: topic.GetName()}
	if err := cmp.Or(checkTopic(of.Topic), checkGroup(of.Group)); err != nil {
		return of, err
	}
	return of, c.allow(backend.Sub, of.Topic, of.Group)
}

func checkTopic(name string) error {
	if err := message.CheckTopic(name); err != nil {
		return messaging.Errorf(messaging.Code_ILLEGAL_TOPIC, "%v", err)
	}
	if isSystemTopic(name) {
		return messaging.Errorf(messaging.Code_ILLEGAL_TOPIC, "%s is a system topic, which gRPC clients cannot use", name)
	}
	return nil
}

func isSystemTopic(name string) bool {
	switch name {
	case backend.Template, message.ScheduleTopic, message.AbandonedTopic, "BenchmarkTest", "SELF_TEST_TOPIC", "OFFSET_MOVED_EVENT", "CHECKPOINT_TOPIC":
		return true
	}
	return strings.HasPrefix(name, "rmq_sys_") || strings.HasPrefix(name, "RMQ_SYS_")
}

func checkGroup(name string) error {
	if err := message.CheckGroup(name); err != nil {
		return messaging.Errorf(messaging.Code_ILLEGAL_CONSUMER_GROUP, "%v", err)
	}
	if strings.HasPrefix(name, "CID_RMQ_SYS_") {
		return messaging.Errorf(messaging.Code_ILLEGAL_CONSUMER_GROUP, "%s is a system group, which gRPC clients cannot use", name)
	}
	return nil
}

func (c *call) identity() sessions.Identity {
	if c.rights == nil {
		return sessions.Identity{ClientID: c.clientID}
	}
	return sessions.Identity{User: c.rights.User(), ClientID: c.clientID}
}

func (a *API) sessionOf(c *call) (*sessions.Session, error) {
	return a.sessions.Touch(c.identity(), c.addr, protocol.LanguageNamed([]byte(metadataOf(c.ctx, messaging.LanguageKey))))
}
