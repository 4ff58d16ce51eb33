package store

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"math"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/vfs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// small makes every kind of file fill up within a few dozen records.
func small(fsys vfs.FS, root string) Config {
	return Config{
		Root: root, FS: fsys, SegmentSize: 4096, QueueFileSize: 30 * 20,
		Index: true, IndexSlots: 7, IndexEntries: 40, DelayLevels: []time.Duration{time.Second, time.Minute},
	}
}

func mustOpen(t testing.TB, cfg Config) *Store {
	t.Helper()
	s, err := Open(cfg)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() }) // tests that care close it themselves
	return s
}

func record(id QueueID, body string, properties ...string) *message.Record {
	host := netip.MustParseAddrPort("127.0.0.1:10911")
	r := &message.Record{Topic: id.Topic, Queue: id.Queue, BornTime: 1, BornHost: host, StoreHost: host, Body: []byte(body)}
	for i := 0; i < len(properties); i += 2 {
		r.Properties = message.AppendProperty(r.Properties, properties[i], properties[i+1])
	}
	return r
}

func put(t testing.TB, s *Store, records ...*message.Record) []Placement {
	t.Helper()
	var b Batch
	for _, r := range records {
		b.Add(r)
	}
	require.NoError(t, s.Append(&b))
	placed := make([]Placement, b.Len())
	for i := range placed {
		placed[i] = b.Placed(i)
	}
	return placed
}

func (p Placement) end() int64 { return p.LogOffset + int64(p.Size) }

// fill adds n records to each queue. A record's body and key name its queue and offset.
func fill(t testing.TB, s *Store, n int, ids ...QueueID) (placed []Placement) {
	t.Helper()
	next := make([]int64, len(ids))
	for i, id := range ids {
		_, next[i] = s.Bounds(id)
	}
	for k := range int64(n) {
		for i, id := range ids {
			name := nameOf(id, next[i]+k)
			placed = append(placed, put(t, s, record(id, name+strings.Repeat(".", 100), message.PropKeys, name))...)
		}
	}
	require.NoError(t, await(s, s.Marks().Written))
	return placed
}

func nameOf(id QueueID, offset int64) string {
	return fmt.Sprintf("%s-%d-%d", id.Topic, id.Queue, offset)
}

// requireFilled checks that a queue serves, and the index finds, exactly what fill put from first to end.
func requireFilled(t testing.TB, s *Store, id QueueID, first, end int64) {
	t.Helper()
	minOffset, maxOffset := s.Bounds(id)
	require.Equal(t, [2]int64{first, end}, [2]int64{minOffset, maxOffset}, "bounds of %v", id)
	for i, r := range readAll(t, s, id) {
		name := nameOf(id, first+int64(i))
		require.Equal(t, first+int64(i), r.QueueOffset)
		require.Equal(t, name, strings.TrimRight(string(r.Body), "."))
		if s.cfg.Index {
			found := query(t, s, id.Topic, name)
			require.Len(t, found, 1, name)
			require.Equal(t, r.LogOffset, found[0].LogOffset)
		}
	}
}

func await(s *Store, offset int64) error {
	done := make(chan error, 1)
	s.Await(Condition{Synced: offset}, time.Minute, func(err error) { done <- err })
	return <-done
}

func readAll(t testing.TB, s *Store, id QueueID) []message.Record {
	t.Helper()
	var data []byte
	for at, end := s.Bounds(id); at < end; {
		var result ReadResult
		var err error
		data, result, err = s.Read(data, ReadRequest{QueueID: id, Offset: at, MaxCount: 32, MaxBytes: 1 << 20})
		require.NoError(t, err)
		require.Greater(t, result.Next, at)
		at = result.Next
	}
	return decode(t, data)
}

func decode(t testing.TB, data []byte) []message.Record {
	t.Helper()
	records, err := message.DecodeAll(data)
	require.NoError(t, err)
	return records
}

func query(t testing.TB, s *Store, topic, key string) []message.Record {
	t.Helper()
	found, err := s.Query(context.Background(), QueryRequest{Topic: topic, Key: key, End: math.MaxInt64, MaxCount: 64, MaxBytes: 1 << 20})
	require.NoError(t, err)
	return decode(t, bytesOf(t, &found.Records))
}

// snapshot returns every file under dir, and "/" for each directory.
func snapshot(t testing.TB, fsys vfs.FS, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	entries, err := fsys.List(dir)
	require.NoError(t, err)
	for _, e := range entries {
		if e.Size > 64<<20 { // a ledger's index, of which tests fill only the start
			files[e.Name] = startOf(t, fsys, dir+"/"+e.Name)
			continue
		}
		if !e.Dir {
			data, err := vfs.ReadFile(fsys, dir+"/"+e.Name)
			require.NoError(t, err)
			files[e.Name] = string(data)
			continue
		}
		files[e.Name] = "/"
		for name, content := range snapshot(t, fsys, dir+"/"+e.Name) {
			files[e.Name+"/"+name] = content
		}
	}
	return files
}

func startOf(t testing.TB, fsys vfs.FS, path string) string {
	t.Helper()
	f, err := fsys.Open(path)
	require.NoError(t, err)
	start := make([]byte, 8192)
	_, err = f.ReadAt(start, 0)
	require.NoError(t, err)
	require.NoError(t, f.Close())
	return string(start)
}

func patch(t testing.TB, fsys vfs.FS, path string, at int64, data []byte) {
	t.Helper()
	f, err := fsys.Edit(path)
	require.NoError(t, err)
	_, err = f.WriteAt(data, at)
	require.NoError(t, err)
	require.NoError(t, f.Close())
}

type logBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func captureLog(cfg *Config) *logBuffer {
	b := new(logBuffer)
	cfg.Log = slog.New(slog.NewTextHandler(b, &slog.HandlerOptions{Level: slog.LevelWarn}))
	return b
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}

var (
	queueA = QueueID{"A", 0}
	queueB = QueueID{"B", 3}
)
