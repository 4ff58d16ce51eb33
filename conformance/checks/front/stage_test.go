//go:build conformance

package front

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
)

// A stage is where clients are run: the front that they are given, and the brokers behind it.
type stage struct {
	front   string
	brokers []*client
	user    string
	isJavas bool
}

// on returns the client for a subtest's use.
func (c *client) on(t *testing.T) *client {
	lent := *c
	lent.t = t
	return &lent
}

func (s stage) createTopic(t *testing.T, topic, kind string) {
	for _, broker := range s.brokers {
		broker.on(t).must(creating(topic, kind))
	}
	c := connect(t, s.front).as(s.user)
	until(t, "the route of "+topic, func() bool {
		resp := c.do(asking(protocol.GetRouteInfoByTopic, &header.Route{Topic: topic}, nil))
		return resp.Code == protocol.Success && len(decoded[body.Route](t, resp).Brokers) == len(s.brokers)
	})
}

// An instance is a producer or a consumer of an official client.
type instance struct {
	t        *testing.T
	program  *driver.Client
	handle   string
	received []driver.Received
	assigned []driver.Queue
}

func (s stage) open(t *testing.T, program *driver.Client, req driver.Request) *instance {
	in := &instance{t: t, program: program, handle: req.Handle}
	req.NameServers = []string{s.front}
	if s.user != "" {
		req.AccessKey, req.SecretKey = s.user, credentialsOf(s.user).SecretKey
	}
	in.must(req)
	return in
}

func (s stage) producer(t *testing.T, program *driver.Client, name string, features driver.Features) *instance {
	options := driver.ProducerOptions{Group: name, Features: features, TimeoutMillis: int(patience.Milliseconds())}
	return s.open(t, program, driver.Request{Op: driver.OpProducer, Handle: name, Producer: &options})
}

func (s stage) consumer(t *testing.T, program *driver.Client, name, topic string, options driver.ConsumerOptions) *instance {
	options.HeartbeatMillis, options.RouteMillis = 1000, 1000
	return s.open(t, program, driver.Request{Op: driver.OpConsumer, Handle: name, Topic: topic, Consumer: &options})
}

func (in *instance) must(req driver.Request) driver.Reply {
	in.t.Helper()
	req.Handle = in.handle
	reply, err := in.program.Do(in.t.Context(), req)
	require.NoError(in.t, err)
	return reply
}

func (in *instance) close() { in.must(driver.Request{Op: driver.OpClose}) }

func (in *instance) send(mode driver.Mode, topic, tag string, texts ...string) {
	req := driver.Request{Op: driver.OpSend, Mode: mode}
	for _, text := range texts {
		req.Messages = append(req.Messages, driver.Message{Topic: topic, Tag: tag, Body: []byte(text)})
	}
	in.must(req)
}

func (in *instance) transact(topic, text string, outcome driver.Outcome) {
	in.must(driver.Request{Op: driver.OpTransact, Outcome: outcome, Messages: []driver.Message{{Topic: topic, Body: []byte(text)}}})
}

// texts returns, in order, the bodies of all that a consumer has been given.
func (in *instance) texts() (all []string) {
	reply := in.must(driver.Request{Op: driver.OpTake})
	in.received, in.assigned = append(in.received, reply.Messages...), reply.Queues
	for _, m := range in.received {
		all = append(all, string(m.Body))
	}
	slices.Sort(all)
	return all
}

func (in *instance) receives(texts ...string) {
	in.t.Helper()
	until(in.t, fmt.Sprint(in.handle, " to receive ", texts), func() bool { return len(in.texts()) >= len(texts) })
	assert.ElementsMatch(in.t, texts, in.texts(), in.handle)
}
