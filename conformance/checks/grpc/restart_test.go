//go:build conformance

package grpc

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
)

// restarts stops and starts each of Goddard's modes once, under the clients of every SDK.
func (r *rig) restarts(t *testing.T) {
	modes := together{t: t}
	defer modes.Wait()
	for _, g := range []target{goddardLocal, goddardOnGoddard} {
		modes.run(g.String(), func(t *testing.T) {
			p := r.ownProxy(t, g, "broker-a")
			var ready sync.WaitGroup
			restart := sync.OnceValue(func() error {
				ready.Wait()
				return p.restart(r.root.Context())
			})
			all := together{t: t}
			defer all.Wait()
			var runs []func()
			for _, k := range sdks() {
				for _, s := range []struct {
					name  string
					needs feature
					run   func(s scene, restart func())
				}{{"recovery", 0, recovery}, {"long-consumption", pushes, longConsumption}} {
					if !k.has(s.needs) {
						continue
					}
					ready.Add(1)
					isReady := sync.OnceFunc(ready.Done)
					runs = append(runs, func() {
						defer isReady() // if it has failed, or -run has left it out
						t.Run(string(k.name)+"/"+s.name, func(t *testing.T) {
							s.run(r.scene(t, p, k), func() {
								isReady()
								require.NoError(t, restart())
							})
						})
					})
				}
			}
			for _, run := range runs {
				all.Go(run)
			}
		})
	}
}

// recovery has its clients go on after a restart: they send, receive, acknowledge an earlier
// message and commit an earlier transaction. Some SDKs wait five minutes to send their
// Settings again, which is longer than this test's patience.
func recovery(s scene, restart func()) {
	topic, group := s.topic(mixed, 1), s.group(policy{})
	producer := s.transactor(topic, driver.Unknown)
	consumer := s.consumer(topic, driver.ConsumerOptions{Style: driver.Simple, Group: group})
	producer.send(text("held"))
	held := consumer.receive(1, forLong)[0]
	half := producer.begin(text("committed afterwards"))
	restart()
	restarted := time.Now()

	// An SDK fails its calls until it has dialled again.
	reconnected := func(c *client, request driver.Request) {
		eventually(s.T, "the SDK to reconnect", func() error {
			_, err := c.try(request)
			if failure, ok := errors.AsType[*driver.Error](err); ok {
				require.Zero(s, failure.Code, "the proxy has refused a call: %v", err)
			}
			return err
		})
	}
	reconnected(consumer, driver.Request{Op: driver.OpAck, Key: held.ID})
	reconnected(producer, driver.Request{Op: driver.OpEnd, Key: half.ID, Outcome: driver.Commit})
	want := append(producer.send(text("sent afterwards")), half)
	arrived(s.T, want, consumer.consume(len(want)))
	s.Logf("back at work %v after the restart", time.Since(restarted).Round(time.Millisecond))
	s.caughtUp(group)
}

// longConsumption has a listener work on a message for longer than the minute for which it
// was taken, while the proxy that renews it restarts.
func longConsumption(s scene, restart func()) {
	const hold = 75
	topic, group := s.topic(normal, 1), s.group(policy{})
	producer := s.producer(topic)
	consumer := s.consumer(topic, driver.ConsumerOptions{Group: group, HoldSeconds: hold})
	want := producer.send(poison("slow"))
	consumer.heard(1)
	restart()
	time.Sleep(hold * time.Second / 2) // to ask mqadmin less often
	s.caughtUp(group)
	want = append(want, producer.send(text("sent afterwards"))...)
	got := consumer.heard(len(want))
	arrived(s.T, want, got)
	assert.Equal(s, []int{1, 1}, attempts(got))
}
