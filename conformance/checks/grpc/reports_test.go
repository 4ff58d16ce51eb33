//go:build conformance

package grpc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
)

// reportedScenarios are what users report of Java's proxy, with the results that Goddard must give.
func (r *rig) reportedScenarios(t *testing.T) {
	all := together{t: t}
	defer all.Wait()
	for _, g := range []target{goddardLocal, goddardOnGoddard} {
		all.run(g.String(), func(t *testing.T) {
			r.play(t, r.proxy(t, g), sdks(), []scenario{
				{"long-ordered-failure", pushes, longOrderedFailure},
				{"mapped-port", 0, mappedPort},
				{"missing-topic", 0, missingTopic},
				{"mqadmin", pushes, seenByMqadmin},
			})
		})
		all.run(g.String()+"-two-masters", func(t *testing.T) {
			r.play(t, r.ownProxy(t, g, "broker-a", "broker-b"), sdks(), []scenario{{"simple", 0, twoMasters}})
		})
	}
	for _, k := range sdks() {
		all.run("name-server-port/"+string(k.name), func(t *testing.T) { nameServerPort(r, t, k) })
	}
}

// ownProxy starts a site of Goddard's that no other scenario uses. In local mode the proxy is the first broker's.
func (r *rig) ownProxy(t *testing.T, g target, brokers ...string) *proxy {
	ctx := r.root.Context()
	var local *proxy
	var s *site
	var err error
	if g.local {
		local, err = r.startLocal(ctx, g)
		require.NoError(t, err)
		s, brokers = local.site, brokers[1:]
	} else {
		s, err = r.startNameServer(ctx, g)
		require.NoError(t, err)
	}
	for _, name := range brokers {
		node, err := s.brokerNode(name)
		require.NoError(t, err)
		_, err = r.start(ctx, ours.Broker(node))
		require.NoError(t, err)
		require.NoError(t, s.addBroker(ctx, node))
	}
	if g.local {
		return local
	}
	p, err := r.startCluster(ctx, g, s)
	require.NoError(t, err)
	return p
}

// forward maps a new port to addr, and counts the bytes that clients send through it.
func forward(t *testing.T, addr string) (mapped string, carried *atomic.Int64) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(cancel) // after the clients have closed
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	carried = new(atomic.Int64)
	relay := func(client net.Conn) {
		defer func() { _ = client.Close() }()
		server, err := net.Dial("tcp", addr)
		if err != nil {
			return
		}
		context.AfterFunc(ctx, func() { _ = server.Close() })
		go func() {
			_, _ = io.Copy(io.MultiWriter(counter{carried}, server), client)
			_ = server.Close()
		}()
		_, _ = io.Copy(client, server)
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client)
		}
	}()
	return listener.Addr().String(), carried
}

type counter struct{ *atomic.Int64 }

func (c counter) Write(b []byte) (int, error) {
	c.Add(int64(len(b)))
	return len(b), nil
}

// mappedPort shows that the send itself, and not only the query of the route, takes the mapped port.
func mappedPort(s scene) {
	var carried *atomic.Int64
	s.endpoint, carried = forward(s.T, s.addr)
	topic := s.topic(normal, 2)
	want := s.producer(topic).send(driver.Message{Body: make([]byte, 100_000)})
	arrived(s.T, want, s.simple(topic).consume(1))
	assert.Greater(s, carried.Load(), int64(len(want[0].Body)))
}

// missingTopic starts its clients with no topic and no group, and sends messages of several types.
func missingTopic(s scene) {
	topic := s.rig.unique("topic")
	consumer := s.consumer(topic, driver.ConsumerOptions{Style: driver.Simple, Group: s.rig.unique("group")})
	assert.Empty(s, bodies(consumer.poll(forLong)))
	want := s.producer(topic).send(text("first"), grouped(1, 1)[0], later("delayed", 3*time.Second))
	arrived(s.T, want, consumer.consume(len(want)))
}

// nameServerPort makes the commonest mistake. The name server's log must say what to do.
func nameServerPort(r *rig, t *testing.T, k sdk) {
	site, err := r.startNameServer(r.root.Context(), goddardLocal)
	require.NoError(t, err)
	s := r.scene(t, &proxy{target: goddardLocal, site: site, addr: site.nameServer}, k)
	producer, err := s.tryProducer("topic", "")
	if err == nil {
		_, err = producer.trySend(driver.Request{Op: driver.OpSend}, text("astray"))
	}
	require.Error(t, err)
	assert.Regexp(t, `gRPC.*8081`, site.nameServerProcess.log(t))
}

// twoMasters has one broker at a time hold a message. A receive finds it whichever broker it names.
func twoMasters(s scene) {
	topic := s.topic(normal, 1)
	producer := s.producer(topic)
	consumer := s.consumer(topic, driver.ConsumerOptions{Style: driver.Simple, AwaitSeconds: 5})
	for i := range 8 {
		want := producer.send(text(fmt.Sprint("number ", i)))
		got := consumer.poll(forLong)
		arrived(s.T, want, got)
		consumer.ack(got...)
	}
}

// longOrderedFailure fails on a message for longer than the minute for which it was taken.
func longOrderedFailure(s scene) {
	const wait = 24 * time.Second
	topic, messages := s.topic(fifo, 1), grouped(2, 1)
	messages[0].Tag = driver.Poison
	group := s.group(policy{ordered: true, wait: wait})
	consumer := s.consumer(topic, driver.ConsumerOptions{Group: group, Features: driver.Features{Failures: 3}})
	all := s.producer(topic).send(messages...)
	consumer.heard(2)
	got := consumer.heard(5)
	inOrder(s.T, []sent{all[0], all[0], all[0], all[0], all[1]}, got)
	for i := 1; i <= 3; i++ {
		assert.Greater(s, time.UnixMicro(got[i].DeliveredAt).Sub(time.UnixMicro(got[i-1].DeliveredAt)), wait-time.Second)
	}
	s.caughtUp(group)
	assert.Len(s, consumer.heard(5), 5)
}

// mqadmin runs a sub-command of Java's.
func (s scene) mqadmin(args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	reply, err := s.rig.remotingProgram(s.T, javaClient).Do(ctx, driver.Request{Op: driver.OpAdmin, NameServers: []string{s.nameServer}, Args: args})
	return reply.Output, err
}

// shows waits until mqadmin prints something that matches each pattern.
func (s scene) shows(command string, patterns ...string) {
	s.Helper()
	eventually(s.T, "mqadmin "+command, func() error {
		out, err := s.mqadmin(strings.Fields(command)...)
		for _, pattern := range patterns {
			if !regexp.MustCompile(pattern).MatchString(out) {
				err = errors.Join(err, fmt.Errorf("no %s in:\n%.2000s", pattern, out))
			}
		}
		return err
	})
}

// caughtUp waits until a group has acknowledged everything.
func (s scene) caughtUp(group string) {
	s.Helper()
	s.shows("consumerProgress -g "+group, `Diff Total: 0\b`, `Inflight Total: 0\b`)
}

func seenByMqadmin(s scene) {
	topic, group := s.topic(normal, 1), s.group(policy{})
	producer := s.producer(topic)
	producer.send(text("first"), text("second"), text("third"))
	consumer := s.consumer(topic, driver.ConsumerOptions{Style: driver.Simple, Group: group})
	consumer.ack(consumer.receive(3, forLong)[0])
	language := map[driver.SDK]string{driver.JavaSDK: "JAVA", driver.PythonSDK: "PYTHON", driver.NodeSDK: `\w+`}[s.sdk.name]
	s.shows("consumerConnection -g "+group, `@\S+\s+127\.0\.0\.1:\d+\s+`+language, topic+`\s+\*`)
	s.shows("consumerProgress -g "+group, topic+`\s+broker-a\s+0\s+3\s+1\s`, `Diff Total: 2\b`)

	pushed := s.group(policy{})
	s.consumer(topic, driver.ConsumerOptions{Group: pushed}).heard(3)
	s.caughtUp(pushed)
	out, err := s.mqadmin("consumerConnection", "-g", pushed)
	require.NoError(s, err)
	id := regexp.MustCompile(`(?m)^\S+@\S+`).FindString(out)
	require.NotEmpty(s, id, out)
	s.shows("consumerStatus -g "+pushed+" -i "+id, "#Consumer Subscription#", "Topic: "+topic)
}
