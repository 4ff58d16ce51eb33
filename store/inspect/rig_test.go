package inspect_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/inspect"
	"github.com/goddard-mq/goddard/store/vfs"
)

const segmentSize, records = 4096, 120

// unsynced is the real disk without the waits.
type unsynced struct{ vfs.FS }

type unsyncedFile struct{ vfs.File }

func (unsyncedFile) Sync() error      { return nil }
func (unsynced) SyncDir(string) error { return nil }
func (unsynced) SyncAll(string) error { return nil }

func wrap(f vfs.File, err error) (vfs.File, error) {
	if err != nil {
		return nil, err
	}
	return unsyncedFile{f}, nil
}

func (u unsynced) Edit(path string) (vfs.File, error) { return wrap(u.FS.Edit(path)) }
func (u unsynced) Lock(path string) (vfs.File, error) { return wrap(u.FS.Lock(path)) }

func (u unsynced) Create(path string, size int64) (vfs.File, error) {
	return wrap(u.FS.Create(path, size))
}

// A rig is a store whose record i has the body "message i ...", in queue i%3 of "t".
type rig struct {
	*testing.T
	cfg    store.Config
	placed []store.Placement
}

func newRig(t *testing.T) *rig { return rigOn(t, unsynced{vfs.OS()}, t.TempDir()) }

func rigOn(t *testing.T, disk vfs.FS, root string) *rig { return ledgerRig(t, disk, root, nil) }

func ledgerRig(t *testing.T, disk vfs.FS, root string, ledger *store.LedgerConfig) *rig {
	r := &rig{T: t, cfg: store.Config{
		Root: root, FS: disk, Ledger: ledger, SegmentSize: segmentSize, QueueFileSize: 400, Index: true, IndexSlots: 16, IndexEntries: 100,
	}}
	s := r.open()
	for range records {
		r.send(s)
	}
	require.NoError(t, s.Close())
	require.NoError(t, vfs.MkdirAll(disk, r.path("config")))
	require.NoError(t, vfs.WriteFile(disk, r.path("config/topics.json"), []byte(`{"topicConfigTable":{"t":{"topicName":"t"}}}`)))
	return r
}

func (r *rig) open() *store.Store {
	s, err := store.Open(r.cfg)
	require.NoError(r, err)
	s.Cap(false) // as a ledger is at first
	return s
}

func bodyOf(i int) string {
	return fmt.Sprint("message ", i, " ", string(bytes.Repeat([]byte("x"), i%40)))
}

func (r *rig) send(s *store.Store) {
	i, host := len(r.placed), netip.MustParseAddrPort("127.0.0.1:10911")
	var b store.Batch
	b.Add(&message.Record{
		Topic: "t", Queue: int32(i % 3), BornHost: host, StoreHost: host, Body: []byte(bodyOf(i)),
		Properties: message.Properties{}.With(message.PropTags, "red").With(message.PropUniqKey, fmt.Sprintf("%032d", i)),
	})
	require.NoError(r, s.Append(&b))
	r.placed = append(r.placed, b.Placed(0))
}

func (r *rig) path(name string) string { return filepath.Join(r.cfg.Root, filepath.FromSlash(name)) }

func (r *rig) segment(offset int64) string {
	if r.cfg.Ledger != nil {
		return r.path("dledger-n1/data/" + vfs.OffsetName(offset-offset%segmentSize))
	}
	return r.path("commitlog/" + vfs.OffsetName(offset-offset%segmentSize))
}

func (r *rig) write(path string, at int64, data ...byte) {
	f, err := r.cfg.FS.Edit(path)
	require.NoError(r, err)
	_, err = f.WriteAt(data, at)
	require.NoError(r, err)
	require.NoError(r, f.Sync())
	require.NoError(r, f.Close())
}

// harm overwrites a part of record i.
func (r *rig) harm(i int, at int64, data ...byte) {
	offset := r.placed[i].LogOffset
	r.write(r.segment(offset), offset%segmentSize+at, data...)
}

// asJavaLeftIt takes away what only Goddard's stores have.
func (r *rig) asJavaLeftIt() {
	r.write(r.path("lock"), 0, []byte("lock")...)
	require.NoError(r, r.cfg.FS.Remove(r.path("goddard")))
}

func (r *rig) view() *inspect.Store {
	s, err := inspect.Open(r.Context(), r.cfg, nil)
	require.NoError(r, err)
	r.Cleanup(func() { _ = s.Close() })
	return s
}

func (r *rig) verify() *inspect.Report {
	r.Helper()
	report, err := r.view().Verify()
	require.NoError(r, err)
	return report
}

// repair also requires that the store is sound afterwards.
func (r *rig) repair(remedy inspect.Remedy) *inspect.Outcome {
	r.Helper()
	outcome, err := inspect.Repair(r.Context(), r.cfg, remedy, nil)
	require.NoError(r, err)
	require.Empty(r, r.verify().Problems, "after %v", outcome.Found.Problems)
	return outcome
}

// served returns which records a consumer gets, and which it gets stand-ins for.
func (r *rig) served() (whole, marked []int) {
	s := r.open()
	defer func() { require.NoError(r, s.Close()) }()
	for i, p := range r.placed {
		id := store.QueueID{Topic: "t", Queue: int32(i % 3)}
		if _, end := s.Bounds(id); p.QueueOffset >= end {
			continue
		}
		data, _, err := s.Read(nil, store.ReadRequest{QueueID: id, Offset: p.QueueOffset, MaxCount: 1, MaxBytes: 1 << 20})
		require.NoError(r, err)
		got, _, err := message.Decode(data)
		require.NoError(r, err)
		require.Equal(r, p.LogOffset, got.LogOffset)
		if got.Properties.Get(inspect.LostMark) != nil {
			marked = append(marked, i)
		} else {
			require.Equal(r, bodyOf(i), string(got.Body))
			whole = append(whole, i)
		}
	}
	return whole, marked
}

// files describes everything under the root, well enough to show any write.
func (r *rig) files() map[string]string {
	files := map[string]string{}
	require.NoError(r, filepath.Walk(r.cfg.Root, func(path string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			var data []byte
			if info.Size() < 64<<20 { // a ledger's index is larger
				data, err = os.ReadFile(path)
			}
			files[path] = fmt.Sprintf("%v %x", info.ModTime(), sha256.Sum256(data))
		}
		return err
	}))
	return files
}

// kept returns the bodies of the whole records in a repair's directory.
func (r *rig) kept(dir string) (bodies []string) {
	names, err := r.cfg.FS.List(dir)
	require.NoError(r, err)
	for _, e := range names {
		data, err := vfs.ReadFile(r.cfg.FS, filepath.Join(dir, e.Name))
		require.NoError(r, err)
		require.NoError(r, inspect.Records(bytes.NewReader(data), func(v message.View) error {
			bodies = append(bodies, string(v.Body()))
			return nil
		}))
	}
	return bodies
}

func (r *rig) inSegment(base int64) (all []int) {
	for i, p := range r.placed {
		if p.LogOffset-p.LogOffset%segmentSize == base {
			all = append(all, i)
		}
	}
	return all
}

// eachOrigin runs a test on a store of Goddard's and on one of Java's, stopped and crashed.
func eachOrigin(t *testing.T, test func(*rig)) {
	for _, origin := range []string{"goddard", "java", "goddard crashed", "java crashed"} {
		t.Run(origin, func(t *testing.T) {
			r := newRig(t)
			if origin[0] == 'j' {
				r.asJavaLeftIt()
			}
			if origin[len(origin)-1] == 'd' && origin != "goddard" {
				require.NoError(t, os.WriteFile(r.path("abort"), nil, 0o600))
			}
			test(r)
		})
	}
}
