package dledger

// Entries passing from one kind of member to the other.

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/dledger"
)

// batchPush has Java's leader push batches to a follower that keeps up, and to one that is far behind.
func batchPush(t *suite.T) {
	g := startGroup(t, oracle.Settings{"enableBatchPush": "true"}, t.Java(), t.Goddard(), t.Goddard())
	leader, behind := g.nodes[0], g.nodes[1]
	config, err := g.request(leader, protocol.GetBrokerConfig)
	require.NoError(t, err)
	require.Contains(t, string(config.Body), "nableBatchPush=true")
	g.startTraffic()
	g.makeLeader(leader)
	g.stop(behind)
	g.fill(leader, 8)
	g.start(behind, t.Goddard())
	g.flows()
	g.makeLeader(behind)
	g.fill(behind, 2)
	g.endsWithNothingLost()
}

// largestEntry has each kind of leader take a message whose entry has 4 MiB, and one with a byte more.
func largestEntry(t *suite.T) {
	g := addGroup(t, 3, oracle.Settings{"mappedFileSizeCommitLog": strconv.Itoa(16 << 20), "maxMessageSize": strconv.Itoa(8 << 20)})
	g.startAll(t.Goddard(), t.Java(), t.Goddard())
	for _, leader := range g.nodes[:2] {
		g.makeLeader(leader)
		t.Eventually("a small send", func() error {
			_, err := g.send(leader, []byte("."))
			return err
		})
		overhead := lastEntryOf(t, leader).Size() - 1
		largest := bytes.Repeat([]byte("."), dledger.MaxEntry-overhead)
		// A busy machine may take longer over it than a leader waits, and it is stored all the same.
		_, err := g.send(leader, largest)
		entry := lastEntryOf(t, leader)
		require.Equal(t, dledger.MaxEntry, entry.Size(), "the last entry of %s, which answered: %v", describe(leader), err)
		for _, n := range g.nodes {
			t.Within(healing, describe(n)+" to commit the largest entry", func() error {
				end, err := g.LogEnd(t.Context(), n.Addr())
				if err == nil && end < entry.Point().End {
					err = fmt.Errorf("it has committed up to %d", end)
				}
				return err
			})
			assert.True(t, hasEntry(t, n, entry), "%s has the entry", describe(n))
		}

		reply, err := g.send(leader, append(largest, '.'))
		require.Error(t, err)
		require.NotNil(t, reply, "a send to %s: %v", describe(leader), err)
		t.Logf("%s answers a larger message with: %v", describe(leader), err)
		assert.Equal(t, entry.Point(), lastEntryOf(t, leader).Point(), "the last entry of %s after a refusal", describe(leader))
		onlyGoddard(t, leader.Server(), suite.Difference{
			Name: "A message that is too large for a DLedger entry is refused by name",
			Reason: "An entry has at most 4 MiB with its headers, whatever `maxMessageSize` says. Goddard refuses a larger message with `MESSAGE_ILLEGAL` (13), and gives the limit. " +
				"Java's refusal does not name the cause.",
		}, func(t *suite.T) {
			assert.Equal(t, protocol.MessageIllegal, reply.Code)
			assert.Contains(t, string(reply.Remark), "DLedger")
		})
	}
	g.createTopics(g.Topic)
	g.startTraffic()
	g.endsWithNothingLost()
}

// tailCut leaves a leader alone until it has entries that nobody else has. The other kind then leads, and replaces them.
func tailCut(t *suite.T, server, others oracle.Server) {
	g := startGroup(t, nil, server, others, others)
	old, followers := g.nodes[0], g.nodes[1:]
	g.startTraffic()
	g.makeLeader(old)
	g.flows()
	g.stop(followers[0])
	g.flows()
	var refusal *protocol.Frame
	refused := t.Go(func() {
		t.Within(healing, "a send to find no majority", func() (err error) {
			if refusal, err = g.send(old, []byte("tail")); refusal == nil || err == nil {
				return fmt.Errorf("the last one got %v", err) //nolint:errorlint // it may be nil
			}
			return nil
		})
	})
	g.stop(followers[1])
	<-refused
	require.NotNil(t, refusal)
	t.Logf("%s answers a send without a majority with: %v", describe(old), refusal.Err())
	onlyGoddard(t, server, suite.Difference{
		Name: "A send without a DLedger majority has its own code",
		Reason: "If no majority has a message within 2.5 s, Java answers `SYSTEM_ERROR` (1), and 4.x blames a busy broker. " +
			"Goddard answers `SERVICE_NOT_AVAILABLE` (14), and says that there is no majority. On both servers the message may still be committed later.",
	}, func(t *suite.T) {
		assert.Equal(t, protocol.ServiceNotAvailable, refusal.Code)
		assert.Contains(t, string(refusal.Remark), "majority")
	})
	g.stop(old)
	tail := lastEntryOf(t, old)
	for _, n := range followers {
		require.False(t, hasEntry(t, n, tail), "%s has the leader's last entry", describe(n))
	}

	g.bootAsSlaves()
	t.Together(len(followers), func(i int) { g.start(followers[i], others) })
	g.flows()
	g.start(old, server)
	g.flows()
	g.makeLeader(old)
	g.endsWithNothingLost()
	assert.False(t, hasEntry(t, old, tail), "the former leader still has entry %d of term %d", tail.Index(), tail.Term())
}

// refilled wipes a member twice: when its leader has the whole log, and when the oldest files have expired.
func refilled(t *suite.T, server, others oracle.Server) {
	g, quiet := addGroup(t, 3, oracle.Settings{"deleteWhen": everyHour()}), t.Unique("topic")
	g.startAll(others, others, server)
	g.createTopics(g.Topic, quiet)
	leader, n := g.nodes[0], g.nodes[2]
	wipe := func() {
		g.makeLeader(leader)
		g.kill(n)
		require.NoError(t, os.RemoveAll(n.StoreDir()))
		g.start(n, server)
		g.flows()
	}
	g.makeLeader(leader)
	t.Eventually("a send to a topic that gets no other", func() error {
		_, err := g.sendTo(leader, quiet, []byte("old"))
		return err
	})
	g.fill(leader, 6)
	g.startTraffic()
	wipe()
	assert.Zero(t, entriesOf(t, n)[0].Index())

	// The traffic began after these files, so it loses nothing with them.
	const expired = 3
	for _, other := range g.others(n) {
		expire(t, dataFiles(t, other)[:expired])
	}
	wipe()
	assert.EqualValues(t, expired*segmentSize, entriesOf(t, n)[0].Pos())
	g.createTopics(g.Topic)
	g.makeLeader(n)
	g.endsWithNothingLost()
	g.equalQueue(groupName)
	end, err := g.offsetOf(n, protocol.GetMaxOffset, "", quiet, 0)
	require.NoError(t, err)
	onlyGoddard(t, server, suite.Difference{
		Name: "A refilled DLedger member keeps the offsets of expired queues",
		Reason: "If all of a queue's messages have expired, the log that refills an empty member says nothing of that queue. " +
			"Java's member starts it again at offset 0, unlike the rest of its group. Goddard's asks the leader where the queue ends.",
	}, func(t *suite.T) { assert.Positive(t, end, "the end of a queue whose messages have expired") })
}

func everyHour() string {
	hours := make([]string, 24)
	for hour := range hours {
		hours[hour] = fmt.Sprintf("%02d", hour)
	}
	return strings.Join(hours, ";")
}

// expire makes files a month old, and waits until their broker has deleted them.
func expire(t *suite.T, paths []string) {
	old := time.Now().AddDate(0, -1, 0)
	for _, path := range paths {
		require.NoError(t, os.Chtimes(path, old, old))
	}
	t.Within(healing, "old data files to be deleted", func() error {
		if _, err := os.Stat(paths[len(paths)-1]); !errors.Is(err, os.ErrNotExist) {
			return errors.Join(err, fmt.Errorf("%s is there", paths[len(paths)-1]))
		}
		return nil
	})
}

// equalQueue asserts that a topic's first queue ends at one offset on every member.
func (g *group) equalQueue(topic string) {
	var ends []int64
	for _, n := range g.nodes {
		end, err := g.offsetOf(n, protocol.GetMaxOffset, "", topic, 0)
		require.NoError(g.t, err)
		ends = append(ends, end)
	}
	assert.Positive(g.t, ends[0])
	assert.Equal(g.t, slices.Min(ends), slices.Max(ends), "the members' ends of a queue of %s: %v", topic, ends)
}
