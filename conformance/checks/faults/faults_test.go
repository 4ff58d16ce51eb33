//go:build linux && conformance

package faults

import (
	"errors"
	"flag"
	"math/rand/v2"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	// With this import, a change to the servers ends a cached pass.
	_ "github.com/goddard-mq/goddard/broker/standalone"
	"github.com/goddard-mq/goddard/conformance/harness/history"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
)

var (
	faults = flag.Int("faults", 10, "how many faults to inject")
	seed   = flag.Uint64("seed", 1, "the seed of their schedule")
)

const (
	pace     = 20 * time.Millisecond
	maxBurst = 6
)

func TestFaultsLoseNothing(t *testing.T) {
	violations, unhealed := run(t, build(t), *faults)
	if *plant != "" {
		require.NotEmpty(t, violations, "the checker missed the bug; the group ended with: %v", unhealed)
		t.Logf("the checker found:\n%v", violations)
		return
	}
	assert.NoError(t, unhealed)
	assert.Zero(t, len(violations), "with -seed %d:\n%v", *seed, violations)
}

// run returns what the checker found, and why the group did not end up whole, if it didn't.
func run(t *testing.T, ours oracle.Goddard, faults int) (violations history.Violations, unhealed error) {
	ctx, c := t.Context(), startCluster(t, ours)
	whole := func() error {
		_, err := c.InSync(ctx, len(c.brokers))
		return err
	}
	require.NoError(t, c.await(func() error {
		state, err := c.InSync(ctx, len(c.brokers))
		if err == nil {
			err = c.CreateTopic(ctx, state.MasterAddr)
		}
		return err
	}))
	require.NoError(t, c.await(func() error {
		_, err := c.Read(ctx)
		return err
	}), "every replica must have the topic")

	traffic := c.Start(ctx, pace)
	defer traffic.Stop()
	flows := func() error {
		since := time.Now()
		return c.await(func() error {
			_, err := traffic.FlowsSince(since)
			return err
		})
	}
	require.NoError(t, flows())
	s := &schedule{cluster: c, random: rand.New(rand.NewPCG(*seed, 0)), counts: map[string]int{}, master: c.brokers[0], leader: c.controllers[0]}
	var slowest time.Duration
	for left := faults; left > 0 && unhealed == nil; {
		burst := min(left, 1+s.random.IntN(maxBurst))
		s.burst(burst)
		left -= burst
		since := time.Now()
		unhealed = flows()
		slowest = max(slowest, time.Since(since))
	}
	if unhealed == nil {
		unhealed = c.await(whole)
	}
	seen := traffic.Stop()

	var stores []string
	for _, n := range c.brokers {
		stores = append(stores, filepath.Join(n.command.Dir, "store"))
	}
	var end int64
	// A slave shows a message only once it has heard that it is confirmed.
	err := c.await(func() error {
		replicas, err := c.Read(ctx)
		if err != nil {
			return err
		}
		violations = seen.Check(replicas)
		if end, err = c.EqualLogs(ctx, stores); err == nil && len(violations) > 0 {
			err = errors.New("the checker is not content")
		}
		if len(violations[history.Reused]) > 0 || unhealed != nil {
			return nil //nolint:nilerr // no wait would mend that
		}
		return err
	})
	state, _, _ := c.State(ctx)
	t.Logf("%v; epoch %d; %d sends were tried, %d acknowledged and %d messages consumed; the logs end at %d; sends resumed within %.1fs of each burst's end",
		s.counts, state.MasterEpoch, len(seen.Tried), len(seen.Acked), len(seen.Consumed), end, slowest.Seconds())
	require.NotEmpty(t, seen.Consumed)
	return violations, errors.Join(unhealed, err)
}
