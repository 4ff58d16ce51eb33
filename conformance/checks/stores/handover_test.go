//go:build conformance

package stores

import (
	"bytes"
	"encoding/binary"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/standalone"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/vfs"
)

func (s *sharedStore) copyOf(dir string) string {
	s.Helper()
	to := filepath.Join(s.TempDir(), filepath.Base(dir))
	require.NoError(s, os.CopyFS(to, os.DirFS(dir)))
	return to
}

// files returns the paths under dir, in order, and their contents.
func (s *sharedStore) files(dir string) (paths []string, contents [][]byte) {
	s.Helper()
	require.NoError(s, fs.WalkDir(os.DirFS(dir), ".", func(path string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, path))
		paths, contents = append(paths, path), append(contents, data)
		return err
	}))
	return paths, contents
}

// TestJavaWritesFirst passes one store from Java to us and back, through clean stops and kill -9.
func TestJavaWritesFirst(t *testing.T) {
	eachRelease(t, func(s *sharedStore) {
		const plain = 200
		s.startJava()
		for _, level := range []string{"1", "9"} {
			s.send(protocol.SendMessageV2, &message.Record{Topic: "Audit", Body: []byte("later"), Properties: message.AppendProperty(nil, message.PropDelayLevel, level)})
		}
		s.sendToJava(400, plain)
		same := s.askJava(true)
		s.requireRefusedAndUnchanged()
		require.NoError(s, s.process.Stop(s.Context()))
		require.NoFileExists(s, filepath.Join(s.root(), "abort"))

		s.requireSameDerivedBytes()
		st := s.open(s.root())
		same(st)
		s.appendOurs(st, 150)
		require.NoError(s, st.Close())

		s.startJava()
		s.sendToJava(100, plain)
		same = s.askJava(true)
		s.process.Kill()
		st = s.open(s.root())
		// We index again what 4.x did, now with tags, so files end elsewhere and times round otherwise.
		if s.is5() {
			same(st)
		}
		s.requireEveryKey(st)
	})
}

// requireRefusedAndUnchanged starts a whole broker on the store that Java holds.
// The JVM is paused meanwhile, so that any change would be ours.
func (s *sharedStore) requireRefusedAndUnchanged() {
	require.NoError(s, s.process.Pause())
	defer func() { require.NoError(s, s.process.Resume()) }()
	time.Sleep(200 * time.Millisecond) // its threads stop one by one
	paths, contents := s.files(s.root())
	_, err := standalone.Start(standalone.Options{Dir: s.node.Dir, Settings: s.node.Settings})
	require.ErrorIs(s, err, store.ErrLocked)
	pathsAfter, contentsAfter := s.files(s.root())
	require.Equal(s, paths, pathsAfter)
	for i, path := range paths {
		require.True(s, bytes.Equal(contents[i], contentsAfter[i]), "%s changed", path)
	}
	require.NoDirExists(s, filepath.Join(s.root(), "goddard"))
}

// requireSameDerivedBytes derives the queues and the index from Java's log alone, by recovery and as a replica.
func (s *sharedStore) requireSameDerivedBytes() {
	recovered, replica := s.TempDir(), s.TempDir()
	require.NoError(s, os.CopyFS(filepath.Join(recovered, "commitlog"), os.DirFS(filepath.Join(s.root(), "commitlog"))))
	st := s.open(recovered)
	end := st.Marks().Written
	require.NoError(s, st.Close())
	_, segments := s.files(filepath.Join(s.root(), "commitlog"))
	st = s.open(replica)
	for at, log := int64(0), bytes.Join(segments, nil); at < end; at += 1001 {
		require.NoError(s, st.AppendRaw(at, log[at:min(end, at+1001)]))
	}
	require.NoError(s, st.Close())

	wantPaths, wantQueues := s.files(filepath.Join(s.root(), "consumequeue"))
	_, wantIndex := s.files(filepath.Join(s.root(), "index"))
	require.Greater(s, len(wantPaths), 8)
	require.Greater(s, len(wantIndex), 4)
	for _, root := range []string{recovered, replica} {
		paths, queueFiles := s.files(filepath.Join(root, "consumequeue"))
		require.Equal(s, wantPaths, paths)
		require.Equal(s, wantQueues, queueFiles)
		_, index := s.files(filepath.Join(root, "index"))
		if !s.is5() { // the files from before the first tag
			index, wantIndex = index[:2], wantIndex[:2]
		}
		require.Equal(s, wantIndex, index)
	}
}

// requireEveryKey checks that each message of the workload is in its queue and in the index.
func (s *sharedStore) requireEveryKey(st *store.Store) {
	seen := map[string]bool{}
	for _, id := range queues {
		for offset, end := st.Bounds(id); offset < end; offset++ {
			data, _, err := st.Read(nil, store.ReadRequest{QueueID: id, Offset: offset})
			require.NoError(s, err)
			require.Equal(s, offset, message.View(data).QueueOffset())
			key := string(message.View(data).Properties().Get(message.PropUniqKey))
			seen[key] = true
			result, err := st.Query(s.Context(), store.QueryRequest{Topic: id.Topic, Key: key, End: math.MaxInt64, MaxCount: 9, MaxBytes: math.MaxInt})
			require.NoError(s, err)
			found, err := result.Records.Bytes()
			require.NoError(s, err)
			require.Equal(s, 1, bytes.Count(found, data), key)
		}
	}
	assert.Len(s, seen, s.serial)
}

// expire does what Java's retention does: it removes the segments before start,
// and the full queue files that point only there.
func (s *sharedStore) expire(start int64) {
	for base := int64(0); base < start; base += segmentSize {
		require.NoError(s, os.Remove(filepath.Join(s.root(), "commitlog", vfs.OffsetName(base))))
	}
	paths, contents := s.files(filepath.Join(s.root(), "consumequeue"))
	for i, data := range contents {
		if last := int64(binary.BigEndian.Uint64(data[queueFileSize-20:])); last > 0 && last < start {
			require.NoError(s, os.Remove(filepath.Join(s.root(), "consumequeue", paths[i])))
		}
	}
}

// TestWeWriteFirst has Java serve a store of ours: closed, with its oldest segments expired, and killed.
func TestWeWriteFirst(t *testing.T) {
	eachRelease(t, func(s *sharedStore) {
		st := s.open(s.root())
		s.appendOurs(st, 400)
		require.NoError(s, st.Close())
		ours := s.copyOf(s.root())
		s.startJava()
		s.askJava(true)(s.open(ours))
		require.NoError(s, s.process.Stop(s.Context()))

		s.expire(2 * segmentSize)
		st = s.open(s.root())
		s.appendOurs(st, 200)
		// The copy has what kill -9 leaves: abort, and queues and an index that trail the log.
		s.node.Dir = filepath.Dir(s.copyOf(s.root()))
		require.FileExists(s, filepath.Join(s.root(), "abort"))
		s.startJava()
		s.askJava(false)(st)
		s.process.Kill()

		s.open(s.root())
		_, err := oracle.Start(s.Context(), s.java.Broker(s.node))
		require.Error(s, err, "Java must not start on a store that we hold")
		output, err := os.ReadFile(s.process.LogPath())
		require.NoError(s, err)
		require.True(s, bytes.Contains(output, []byte("Lock failed")), "Java stopped for another reason: see %s", s.process.LogPath())
	})
}
