package store

import (
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// FuzzOpen overwrites part of any one file: log, queue, index, checkpoint or our
// own. The store must refuse and change nothing, or serve only whole records and write on.
func FuzzOpen(f *testing.F) { fuzzOpen(f, func(disk vfs.FS) Config { return small(disk, "/s") }) }

// FuzzOpenLedger adds the ledger's own files, and wants each entry right or an error.
func FuzzOpenLedger(f *testing.F) { fuzzOpen(f, member) }

func fuzzOpen(f *testing.F, config func(vfs.FS) Config) {
	disk := crashfs.New(1)
	s := openAlone(f, config(disk))
	if l := s.Ledger(); l != nil {
		require.NoError(f, l.SaveBallot(dledger.Ballot{Term: 1, Vote: "n0"}))
	}
	fill(f, s, 35, queueA, queueB)
	require.NoError(f, s.Close())
	files := snapshot(f, disk, "/s")
	maps.DeleteFunc(files, func(_, content string) bool { return content == "/" })
	names := slices.Sorted(maps.Keys(files))
	for i := range names {
		f.Add(uint8(i), uint16(i*4), uint8(i), []byte("\x7F\xFF\xFF\xFF\xFF\xFF\xFF\xF0"))
	}
	f.Fuzz(func(t *testing.T, file uint8, at uint16, how uint8, data []byte) {
		image, name := disk.Kill(), names[int(file)%len(names)]
		from := int(at) % len(files[name])
		patch(t, image, "/s/"+name, int64(from), data[:min(len(data), len(files[name])-from)])
		if how&1 != 0 {
			_, err := image.Create("/s/abort", 0)
			require.NoError(t, err)
		}
		if how&2 != 0 {
			patch(t, image, "/s/lock", 0, []byte("lock"))
		}
		before := snapshot(t, image, "/s")
		s, err := Open(config(image))
		if err != nil {
			require.Equal(t, before, snapshot(t, image, "/s"), "after %v", err)
			return
		}
		defer s.Close() //nolint:errcheck // closed below, unless the test fails
		s.Cap(false)
		if l := s.Ledger(); l != nil {
			x := l.Extent()
			for index := max(0, x.First, x.Last.Index-100); index <= x.Last.Index; index++ {
				if e, err := l.Entry(index); err == nil {
					require.Equal(t, index, e.Index())
				}
			}
		}
		for _, q := range s.Queues() {
			first, end := s.Bounds(q.QueueID)
			for offset := first; offset < end; offset++ {
				if got, _, err := s.Read(nil, ReadRequest{QueueID: q.QueueID, Offset: offset}); err != nil {
					require.ErrorIs(t, err, ErrDamaged)
				} else {
					require.NoError(t, message.View(got).Verify())
				}
			}
			if _, err := s.OffsetAt(q.QueueID, 1<<40, false); err != nil {
				require.ErrorIs(t, err, ErrDamaged)
			}
			_, err := s.Query(t.Context(), QueryRequest{Topic: q.Topic, Key: nameOf(q.QueueID, 3), End: math.MaxInt64, MaxCount: 9})
			if err != nil {
				require.ErrorIs(t, err, ErrDamaged)
			}
		}
		placed := put(t, s, record(queueA, "new", message.PropKeys, "new"))[0]
		got, _, err := s.Read(nil, ReadRequest{QueueID: queueA, Offset: placed.QueueOffset})
		require.NoError(t, err)
		require.Equal(t, "new", string(decode(t, got)[0].Body))
		require.NoError(t, s.Close())
	})
}

// FuzzAppendRaw checks that a restart finds exactly the records that were accepted.
func FuzzAppendRaw(f *testing.F) {
	master := mustOpen(f, small(crashfs.New(1), "/s"))
	fill(f, master, 11, queueA, queueB)
	f.Add(logBytes(f, master), uint16(4090))
	f.Add(logBytes(f, master)[:500], uint16(3))
	f.Fuzz(func(t *testing.T, data []byte, split uint16) {
		disk := crashfs.New(1)
		s := mustOpen(t, small(disk, "/s"))
		at := min(int(split), len(data))
		err := s.AppendRaw(0, data[:at])
		if err == nil {
			err = s.AppendRaw(int64(at), data[at:])
		}
		if err != nil {
			require.ErrorIs(t, err, ErrInvalid)
		}
		queues := s.Queues()
		require.Equal(t, queues, mustOpen(t, small(disk.Kill(), "/s")).Queues())
		require.NoError(t, s.Close())
		require.Equal(t, queues, mustOpen(t, small(disk, "/s")).Queues())
	})
}

func FuzzState(f *testing.F) {
	f.Add((&state{Version: stateVersion, Derived: 9, Deleted: map[string]int64{"A": 1}}).encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		decodeMark(data)
		decodeCheckpoint(data)
		if st, _ := decodeState(data); st != nil {
			again, err := decodeState(st.encode())
			require.NoError(t, err)
			require.Equal(t, st.encode(), again.encode())
		}
	})
}
