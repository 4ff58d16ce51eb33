//go:build conformance

package stores

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/clock"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// A wideStore has more queues than its checkpoints write.
type wideStore struct {
	*sharedStore
	bodies map[store.QueueID][]string
}

const wideQueues = 100 // in each of two topics

// open gives the store a clock that is this far behind.
func (w *wideStore) open(behind time.Duration) *store.Store {
	st, err := store.Open(store.Config{
		Root: w.root(), SegmentSize: segmentSize, QueueFileSize: queueFileSize, FewQueues: 2,
		Clock: clock.New(func() time.Time { return time.Now().Add(-behind) }),
	})
	require.NoError(w, err)
	w.Cleanup(func() { _ = st.Close() }) // tests that care close it themselves
	return st
}

func (w *wideStore) appendRounds(st *store.Store, rounds int, topics ...string) {
	for range rounds {
		for _, topic := range topics {
			var b store.Batch
			for queue := range int32(wideQueues) {
				id := store.QueueID{Topic: topic, Queue: queue}
				w.serial++
				body := fmt.Sprintf("%0200d", w.serial)
				w.bodies[id] = append(w.bodies[id], body)
				b.Add(&message.Record{Topic: topic, Queue: queue, BornTime: 1, Body: []byte(body)})
			}
			require.NoError(w, st.Append(&b))
		}
	}
}

func (w *wideStore) requireJavaServesAll() {
	w.startJava()
	for _, topic := range []string{"Orders", "Audit"} {
		w.mustCall(protocol.UpdateAndCreateTopic, nil, "topic", topic, "defaultTopic", "TBW102", "readQueueNums", wideQueues,
			"writeQueueNums", wideQueues, "perm", 6, "topicFilterType", "SINGLE_TAG", "topicSysFlag", 0, "order", false)
	}
	for id, want := range w.bodies {
		var got []string
		for end := w.bound(protocol.GetMaxOffset, id); int64(len(got)) < end; {
			resp := w.mustCall(protocol.PullMessage, nil, "consumerGroup", "consumers", "topic", id.Topic, "queueId", id.Queue, "queueOffset", len(got),
				"maxMsgNums", 32, "sysFlag", 4, "commitOffset", 0, "suspendTimeoutMillis", 0, "subscription", "*", "subVersion", 0)
			records, err := message.DecodeAll(resp.Body)
			require.NoError(w, err)
			for _, r := range records {
				got = append(got, string(r.Body))
			}
		}
		require.Equal(w, want, got, "%v", id)
	}
}

// TestJavaTakesOverManyQueues starts Java on a store whose checkpoint is held back, and on
// one whose stop saved the queues' bounds. Those must be void once Java has appended.
func TestJavaTakesOverManyQueues(t *testing.T) {
	eachRelease(t, func(s *sharedStore) {
		w := &wideStore{s, map[store.QueueID][]string{}}
		// Java replays from 3 s before its checkpoint, so the parts of the log lie further apart.
		st := w.open(3 * time.Minute)
		w.appendRounds(st, 4, "Orders", "Audit")
		require.NoError(s, st.Close())
		st = w.open(2 * time.Minute)
		w.appendRounds(st, 4, "Orders", "Audit")
		require.NoError(s, st.DeleteTopic("Audit"))
		for queue := range int32(wideQueues) {
			delete(w.bodies, store.QueueID{Topic: "Audit", Queue: queue})
		}
		time.Sleep(3500 * time.Millisecond)
		w.appendRounds(st, 4, "Orders", "Audit")
		time.Sleep(2500 * time.Millisecond) // for a checkpoint, and no other during the copy

		// The copy has what kill -9 leaves.
		killed := *s
		killed.node.Dir = filepath.Dir(s.copyOf(s.root()))
		state, err := os.ReadFile(filepath.Join(killed.root(), "goddard", "store.json"))
		require.NoError(s, err)
		require.True(s, bytes.Contains(state, []byte(`"Latest"`)), "the checkpoint is not held back")
		require.NoError(s, st.Close())
		(&wideStore{&killed, w.bodies}).requireJavaServesAll()
		killed.process.Kill()

		require.FileExists(s, filepath.Join(s.root(), "goddard", "queues"))
		w.requireJavaServesAll()
		id := store.QueueID{Topic: "Orders", Queue: 7}
		end := s.send(protocol.SendMessageV2, &message.Record{Topic: id.Topic, Queue: id.Queue, BornTime: 1, Body: []byte("Java's")}) + 1
		require.NoError(s, s.process.Stop(s.Context()))
		require.Equal(s, end, w.open(0).Stored(id))
	})
}
