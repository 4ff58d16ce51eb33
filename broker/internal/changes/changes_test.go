package changes

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A slave that applies what it is sent, over a network that loses replies, must have every
// change that its Mark claims, and in the end the master's table.
func TestMarksNeverClaimMoreThanTheSlaveHas(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		var logEnd int64
		log := New(func() int64 { return logEnd })
		log.Lead(func() {})
		type made struct {
			key            Key
			number, logEnd int64
		}
		var history []made
		master, slave := map[Key]int64{{Kind: Topic}: 0}, map[Key]int64{} // the number of each key's last change
		report := Report{Slave: Slave{ID: 2}, Run: "one"}
		poll := func(loses, settles bool) {
			report.Settled = settles
			if _, err := log.Acknowledge(&report, t); err != nil {
				require.ErrorIs(t, err, ErrNoSession)
				report.Received = 0
				report.Session, err = log.Subscribe(&report, t, func() []Key { return slices.Collect(maps.Keys(master)) })
				require.NoError(t, err)
			}
			run, err := log.Next(&report, 3)
			require.NoError(t, err)
			if loses || len(run.Keys) == 0 {
				return
			}
			for _, key := range run.Keys[:1+random.IntN(len(run.Keys))] {
				slave[key] = master[key]
				report.Received++
			}
		}
		for range 200 {
			switch n := random.IntN(100); {
			case n < 40:
				key := Key{Kind: Topic, Topic: fmt.Sprint(random.IntN(8))}
				log.Record(key)
				master[key] = log.Last()
				history = append(history, made{key, log.Last(), logEnd})
			case n < 55:
				logEnd += 100
			case n < 57: // it starts again on an empty store
				clear(slave)
				report = Report{Slave: report.Slave, Run: fmt.Sprint(random.Uint64())}
				require.NoError(t, log.Announce(&report, t))
			default:
				poll(n%5 == 0, n%7 != 0)
			}
			mark, _ := log.MarkOf(report.Slave)
			for _, c := range history {
				if c.number <= mark.Change || c.logEnd < mark.LogEnd {
					require.True(t, slave[c.key] >= c.number, "seed %d", seed)
				}
			}
		}
		for range 100 {
			poll(false, true)
		}
		mark, present := log.MarkOf(report.Slave)
		require.True(t, present && mark.IsComplete(), "seed %d", seed)
		require.Equal(t, master, slave, "seed %d", seed)
	}
}

func TestWhatASlaveCanMakeTheMasterHoldIsLimited(t *testing.T) {
	log := New(func() int64 { return 0 })
	report := Report{Slave: Slave{ID: 1}, Run: "one"}
	require.ErrorIs(t, log.Announce(&report, t), ErrNotLeading)
	log.Lead(func() {})
	var err error
	report.Session, err = log.Subscribe(&report, t, func() []Key { return nil })
	require.NoError(t, err)

	wrong := report
	wrong.Received = 1
	_, err = log.Acknowledge(&wrong, t)
	assert.ErrorContains(t, err, "has received 1 changes")

	for i := range MaxQueued + 1 {
		log.Record(Key{Kind: Kind(i)})
	}
	_, err = log.Acknowledge(&report, t)
	assert.ErrorIs(t, err, ErrNoSession)

	for id := range int64(MaxSlaves) {
		require.NoError(t, log.Announce(&Report{Slave: Slave{ID: id}}, t))
	}
	assert.ErrorContains(t, log.Announce(&Report{Slave: Slave{ID: MaxSlaves}}, t), "at most 64 slaves")
	log.Disconnect(t)
	assert.NoError(t, log.Announce(&Report{Slave: Slave{ID: MaxSlaves}}, t))
}
