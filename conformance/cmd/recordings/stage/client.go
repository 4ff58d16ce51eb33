package stage

import (
	"fmt"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/protocol/acl"
)

// A Client is an official client library, from which a scene starts producers and consumers.
// Each of the Go client's has a process of its own. The Java client's share one JVM.
type Client struct {
	s           *Stage
	kind        driver.Kind
	credentials acl.Credentials
}

// GoClient returns rocketmq-client-go.
func (s *Stage) GoClient() Client { return Client{s: s} }

// JavaClient starts the Java client's JVM. Call it before the capture begins, since the
// driver program asks for a route of its own when it is first used.
func (s *Stage) JavaClient() Client {
	c := Client{s: s, kind: driver.Kind{Java: s.cfg.Java.Version}}
	c.Producer("warm-up").Shutdown()
	return c
}

// Signing returns the same client, with credentials for its requests.
func (c Client) Signing(credentials acl.Credentials) Client {
	c.credentials = credentials
	return c
}

// WarmUp passes a few messages through a topic of their own. A JVM is slow to serve the
// first request of each kind, which a capture would show as a slow broker.
func (c Client) WarmUp(b *Broker) {
	topic := b.Topic("warm-up", 1)
	producer := c.ProducerWith("warm-up", driver.ProducerOptions{TimeoutMillis: int(patience.Milliseconds())})
	c.s.Eventually("a first send", func() error {
		_, err := producer.TrySend(topic.Next())
		return err
	})
	consumer := c.Consumer("warm-up-1", "warm-up", topic)
	consumer.Await(producer.Send(topic, 2))
	consumer.Shutdown()
	producer.Shutdown()
}

// An instance is a producer or a consumer inside a driver program.
type instance struct {
	s       *Stage
	name    string
	program *driver.Client
	// alone is set if the program has no other instance.
	alone bool
}

// open starts an instance. Its name is the last part of its client id.
func (c Client) open(name string, request driver.Request) instance {
	kind := c.kind
	if kind.IsGo() {
		c.s.programs++
		kind.Apart = fmt.Sprintf("-%d-%s", c.s.programs, name)
	}
	program, err := c.s.cfg.Drivers.Client(c.s.ctx, kind, false)
	require.NoError(c.s, err)
	in := instance{s: c.s, name: name, program: program, alone: kind.IsGo()}
	request.NameServers = []string{nameServerAddr()}
	request.AccessKey, request.SecretKey = c.credentials.AccessKey, c.credentials.SecretKey
	in.must(request)
	return in
}

func (in instance) do(request driver.Request) (driver.Reply, error) {
	request.Handle = in.name
	return in.program.Do(in.s.ctx, request)
}

func (in instance) must(request driver.Request) driver.Reply {
	reply, err := in.do(request)
	require.NoError(in.s, err, "%s of %s", request.Op, in.name)
	return reply
}

// Shutdown calls the client library's own shutdown. A process that held nothing else
// then ends, as an application would.
func (in instance) Shutdown() {
	in.must(driver.Request{Op: driver.OpClose})
	if in.alone {
		in.program.End()
	}
}

// Pause freezes the client's process with SIGSTOP.
func (in instance) Pause() { require.NoError(in.s, in.program.Pause()) }

// Resume undoes Pause.
func (in instance) Resume() { require.NoError(in.s, in.program.Resume()) }
