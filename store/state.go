package store

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"

	"github.com/goddard-mq/goddard/store/internal/index"
	"github.com/goddard-mq/goddard/store/vfs"
)

// Names under the root.
const (
	abortFile      = "abort"
	lockFile       = "lock"
	checkpointFile = "checkpoint"
	queueDir       = "consumequeue"
	indexDir       = "index"
	ownDir         = "goddard"
	stateFile      = "store.json"
	boundsFile     = "queues"
	markFile       = "synced"
)

const stateVersion = 1

// state is our own checkpoint. It is exact where Java's has only times.
type state struct {
	Version       int
	QueueFileSize int64
	Geometry      index.Geometry

	// The log began at Start. Below Derived, it and the queues are durable.
	Start, Derived int64
	// LastOffset is where the last frame before Derived starts, and LastTime is its
	// record's store time, if known.
	LastOffset, LastTime int64
	// LastClock is the wall clock at the last append, step or stop. It falls with the
	// clock. It is 0 if not known, and foreignClock on a slave.
	LastClock int64  `json:",omitempty"`
	Steps     []Step `json:",omitempty"`
	// Digest is of the queues as they stood at Derived, or 0.
	Digest uint64
	// Latest is set when Derived is held back: see holdBack.
	Latest *latest `json:",omitempty"`
	// Index is nil when the index was off.
	Index *index.Position
	// Deleted is where the log ended when each topic was deleted: see DeletedAt.
	Deleted map[string]int64 `json:",omitempty"`
	// Restarted is the log offset of the last record of each topic that replaced a queue
	// with messages in it. A cut that takes that record brings the queue back.
	Restarted map[string]int64 `json:",omitempty"`
	// Restarts are not yet settled. Those from RestartsFrom on are still to be found.
	Restarts     []Restart `json:",omitempty"`
	RestartsFrom *int64    `json:",omitempty"`
}

// latest is where the store stood at a checkpoint that was held back. The log is durable below End.
type latest struct {
	End, LastTime int64
	Digest        uint64 // of the queues as they stood at End
}

// reach returns where the store stood at the checkpoint.
func (st *state) reach() latest {
	if st.Latest != nil {
		return *st.Latest
	}
	return latest{st.Derived, st.LastTime, st.Digest}
}

// sealedState is the file. A wrong number would erase good entries, so it has a checksum.
type sealedState struct {
	CRC   uint32
	State json.RawMessage
}

func (st *state) encode() []byte {
	inner, _ := json.Marshal(st) // numbers and strings
	outer, _ := json.Marshal(sealedState{crc32.ChecksumIEEE(inner), inner})
	return append(outer, '\n')
}

// decodeState returns nil for a file that is damaged, since the store can do without it.
func decodeState(data []byte) (*state, error) {
	var sealed sealedState
	var version struct{ Version int }
	var st state
	intact := json.Unmarshal(data, &sealed) == nil && sealed.CRC == crc32.ChecksumIEEE(sealed.State) &&
		json.Unmarshal(sealed.State, &version) == nil
	if intact && version.Version > stateVersion {
		return nil, fmt.Errorf("%s/%s has format %d and this Goddard reads %d: use a newer one", ownDir, stateFile, version.Version, stateVersion)
	}
	if intact && json.Unmarshal(sealed.State, &st) == nil && st.Version == stateVersion && st.LastOffset >= 0 && st.LastOffset <= st.Derived {
		return &st, nil
	}
	return nil, nil
}

// readOptional takes a missing file for an empty one.
func readOptional(fsys vfs.FS, path string) ([]byte, error) {
	data, err := vfs.ReadFile(fsys, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

func editOrCreate(fsys vfs.FS, path string, size int64) (vfs.File, error) {
	f, err := fsys.Edit(path)
	if errors.Is(err, fs.ErrNotExist) {
		return fsys.Create(path, size)
	}
	return f, err
}

// syncedMark is a file that says how far the log is known to be synced: a bad
// record below it is damage, and one past it a torn write. It is written after
// each sync and seldom synced itself, as an older value is still true.
type syncedMark struct {
	file   vfs.File
	offset int64
	buf    [12]byte
}

func decodeMark(b []byte) int64 {
	if len(b) != 12 || crc32.ChecksumIEEE(b[:8]) != binary.BigEndian.Uint32(b[8:]) {
		return 0
	}
	return int64(binary.BigEndian.Uint64(b))
}

func (m *syncedMark) write(offset int64) error {
	binary.BigEndian.PutUint64(m.buf[:], uint64(offset))
	binary.BigEndian.PutUint32(m.buf[8:], crc32.ChecksumIEEE(m.buf[:8]))
	_, err := m.file.WriteAt(m.buf[:], 0)
	if err == nil {
		m.offset = offset
	}
	return err
}

func (m *syncedMark) save(offset int64) error {
	if err := m.write(offset); err != nil {
		return err
	}
	return vfs.SyncError(m.file.Sync())
}

func (m *syncedMark) close() error {
	if m.file == nil {
		return nil
	}
	return m.file.Close()
}
