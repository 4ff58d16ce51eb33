//go:build conformance

package grpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/protocol/acl"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

// A scene is one run of a scenario: a proxy, an SDK, and how its clients connect. A copy
// with other fields makes other clients.
type scene struct {
	*testing.T
	*proxy
	sdk      sdk
	endpoint string
	tls      bool
	user     acl.Credentials
}

func (r *rig) scene(t *testing.T, p *proxy, k sdk) scene {
	r.program(t, k.name)
	return scene{T: t, proxy: p, sdk: k, endpoint: p.addr}
}

func (s scene) topic(messageType string, queues int32) string {
	return s.newTopic(s.T, messageType, queues)
}

func (s scene) group(p policy) string {
	if s.sdk.name == driver.NodeSDK {
		// That SDK ignores a list of waits, and takes the seconds of the other form for milliseconds.
		p.exponential, p.wait = true, 1000*cmp.Or(p.wait, time.Second)
	}
	return s.newGroup(s.T, p)
}

// A client is a producer or a consumer.
type client struct {
	t       *testing.T
	program *driver.Client
	handle  string
	topic   string
	// seen is what its listener or its checker has been given.
	seen []driver.Received
}

// open starts a client in a program, and closes it when the test ends.
func (s scene) open(program *driver.Client, request driver.Request) (*client, error) {
	c := &client{t: s.T, program: program, handle: s.rig.unique("client"), topic: request.Topic}
	request.Endpoint, request.TLS = s.endpoint, s.tls
	request.AccessKey, request.SecretKey = s.user.AccessKey, s.user.SecretKey
	if _, err := c.try(request); err != nil {
		return nil, err
	}
	s.Cleanup(func() {
		_, err := c.try(driver.Request{Op: driver.OpClose})
		assert.NoError(s, err, "close a client")
	})
	return c, nil
}

func (s scene) tryProducer(topic string, check driver.Outcome) (*client, error) {
	options := driver.ProducerOptions{Features: driver.Features{Check: check}}
	return s.open(s.rig.program(s.T, s.sdk.name), driver.Request{Op: driver.OpProducer, Topic: topic, Producer: &options})
}

func (s scene) producer(topic string) *client { return s.transactor(topic, "") }

// transactor returns a producer that gives this answer to every check.
func (s scene) transactor(topic string, check driver.Outcome) *client {
	s.Helper()
	c, err := s.tryProducer(topic, check)
	require.NoError(s, err, "start a producer")
	return c
}

// tryConsumer makes a new group unless the options name one.
func (s scene) tryConsumer(topic string, options driver.ConsumerOptions) (*client, error) {
	if options.Group == "" {
		options.Group = s.group(policy{})
	}
	options.AwaitSeconds = cmp.Or(options.AwaitSeconds, 2)
	if s.sdk.name == driver.RustSDK {
		// That SDK's wait is also its deadline. This is its default, which the proxy's limit shortens.
		options.AwaitSeconds = 40
	}
	return s.open(s.rig.program(s.T, s.sdk.name), driver.Request{Op: driver.OpConsumer, Topic: topic, Consumer: &options})
}

func (s scene) consumer(topic string, options driver.ConsumerOptions) *client {
	s.Helper()
	c, err := s.tryConsumer(topic, options)
	require.NoError(s, err, "start a consumer")
	return c
}

// simple returns a simple consumer of a new group.
func (s scene) simple(topic string) *client {
	s.Helper()
	return s.consumer(topic, driver.ConsumerOptions{Style: driver.Simple})
}

func (c *client) try(request driver.Request) (driver.Reply, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience) // a clean-up outlasts the test's own
	defer cancel()
	request.Handle = c.handle
	return c.program.Do(ctx, request)
}

func (c *client) must(request driver.Request) driver.Reply {
	c.t.Helper()
	reply, err := c.try(request)
	require.NoError(c.t, err, "%s", request.Op)
	return reply
}

// A sent is a message and its receipt.
type sent struct {
	driver.Message
	driver.Receipt
}

func text(body string) driver.Message { return driver.Message{Body: []byte(body)} }

func poison(body string) driver.Message {
	return driver.Message{Tag: driver.Poison, Body: []byte(body)}
}

// grouped returns count messages, which take turns among so many message groups.
func grouped(count, groups int) (messages []driver.Message) {
	for i := range count {
		messages = append(messages, driver.Message{Group: fmt.Sprint("group-", i%groups), Body: fmt.Append(nil, "number ", i)})
	}
	return messages
}

func (c *client) trySend(request driver.Request, m driver.Message) (sent, error) {
	m.Topic = c.topic
	request.Messages = []driver.Message{m}
	reply, err := c.try(request)
	return sent{m, reply.Receipt}, err
}

func (c *client) sendWith(request driver.Request, m driver.Message) sent {
	c.t.Helper()
	result, err := c.trySend(request, m)
	require.NoError(c.t, err, "%s", request.Op)
	require.NotEmpty(c.t, result.ID)
	return result
}

// send sends the messages one by one.
func (c *client) send(messages ...driver.Message) (all []sent) {
	c.t.Helper()
	for _, m := range messages {
		all = append(all, c.sendWith(driver.Request{Op: driver.OpSend}, m))
	}
	return all
}

func (c *client) begin(m driver.Message) sent {
	c.t.Helper()
	return c.sendWith(driver.Request{Op: driver.OpBegin}, m)
}

func (c *client) end(half sent, outcome driver.Outcome) {
	c.t.Helper()
	c.must(driver.Request{Op: driver.OpEnd, Key: half.ID, Outcome: outcome})
}

// forLong is an invisible time that outlasts any scenario.
const forLong = 10 * time.Minute

func (c *client) tryReceive(invisible time.Duration) ([]driver.Received, error) {
	request := driver.Request{Op: driver.OpReceive, Max: 16, InvisibleSeconds: int(invisible.Seconds())}
	reply, err := c.try(request)
	// Python's and Rust's SDKs do not wait for their settings, and Java's proxy throws without them.
	for tries := 0; err != nil && strings.Contains(err.Error(), "NullPointerException") && tries < 100; tries++ {
		time.Sleep(100 * time.Millisecond)
		reply, err = c.try(request)
	}
	return reply.Messages, err
}

// poll makes one receive, which may find nothing.
func (c *client) poll(invisible time.Duration) []driver.Received {
	c.t.Helper()
	got, err := c.tryReceive(invisible)
	require.NoError(c.t, err, "receive")
	return got
}

// receive polls until it has at least count messages.
func (c *client) receive(count int, invisible time.Duration) (got []driver.Received) {
	c.t.Helper()
	eventually(c.t, "messages", func() error {
		got = append(got, c.poll(invisible)...)
		return atLeast(count, got)
	})
	return got
}

// consume is receive with an ack of each message as it comes.
func (c *client) consume(count int) (got []driver.Received) {
	c.t.Helper()
	for len(got) < count {
		batch := c.receive(1, forLong)
		c.ack(batch...)
		got = append(got, batch...)
	}
	return got
}

func (c *client) ack(messages ...driver.Received) {
	c.t.Helper()
	for _, m := range messages {
		c.must(driver.Request{Op: driver.OpAck, Key: m.ID})
	}
}

func (c *client) change(m driver.Received, invisible time.Duration) {
	c.t.Helper()
	c.must(driver.Request{Op: driver.OpChange, Key: m.ID, InvisibleSeconds: int(invisible.Seconds())})
}

// heard waits until the listener or the checker has had at least count messages, and returns them all.
func (c *client) heard(count int) []driver.Received {
	c.t.Helper()
	eventually(c.t, "the listener's messages", func() error {
		c.seen = append(c.seen, c.must(driver.Request{Op: driver.OpTake}).Messages...)
		return atLeast(count, c.seen)
	})
	return c.seen
}

func atLeast(count int, got []driver.Received) error {
	if len(got) < count {
		return fmt.Errorf("only %d of %d: %.40q", len(got), count, bodies(got))
	}
	return nil
}

func bodies(got []driver.Received) (list []string) {
	for _, m := range got {
		list = append(list, string(m.Body))
	}
	return list
}

// attempts returns the delivery attempt of each message, counted from 1.
func attempts(got []driver.Received) (list []int) {
	for _, m := range got {
		list = append(list, m.Retries+1)
	}
	return list
}

// arrived checks that got is the messages that were sent, once each and unchanged, in any order.
func arrived(t *testing.T, want []sent, got []driver.Received) {
	t.Helper()
	require.Len(t, bodies(got), len(want))
	for _, w := range want {
		i := slices.IndexFunc(got, func(m driver.Received) bool { return m.ID == w.ID })
		require.GreaterOrEqual(t, i, 0, "%.40q has not come with its id, among %.40q", w.Body, bodies(got))
		g := got[i]
		assert.Equal(t, []any{w.Topic, w.Tag, w.Group, w.DeliverAt}, []any{g.Topic, g.Tag, g.Group, g.DeliverAt})
		assert.ElementsMatch(t, w.Keys, g.Keys)
		assert.True(t, string(w.Body) == string(g.Body), "the body %.40q has become %.40q", w.Body, g.Body)
		for name, value := range w.Properties {
			assert.Equal(t, value, g.Properties[name], "property %s", name)
		}
	}
}

// inOrder checks that each message group has come in the order in which it was sent.
func inOrder(t *testing.T, want []sent, got []driver.Received) {
	t.Helper()
	wantGroups, gotGroups := map[string][]string{}, map[string][]string{}
	for _, m := range want {
		wantGroups[m.Group] = append(wantGroups[m.Group], string(m.Body))
	}
	for _, m := range got {
		gotGroups[m.Group] = append(gotGroups[m.Group], string(m.Body))
	}
	assert.Equal(t, wantGroups, gotGroups)
}

// hasCode reports whether an SDK's error has this status. Rust's gives only the name.
func hasCode(err error, code messaging.Code) bool {
	var failure *driver.Error
	return errors.As(err, &failure) && (int32(failure.Code) == int32(code) || strings.Contains(failure.Text, code.String()))
}
