package quorum

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/goddard-mq/goddard/namesrv/controller/internal/election"
)

// errStale is the result of a change that was decided on an earlier table.
var errStale = errors.New("another change came first")

// fsm is the table as Raft drives it.
type fsm struct {
	mu    sync.RWMutex
	table election.Table
	// broken is set for good by an entry that can't be read. What follows it would
	// build on the wrong table.
	broken error
}

// encodeChange makes a log entry: a CRC-32, which bbolt lacks, and then JSON.
func encodeChange(c election.Change) []byte {
	text, _ := json.Marshal(c) // it holds only numbers and text
	return append(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(text)), text...)
}

func decodeChange(data []byte) (c election.Change, err error) {
	if len(data) < crc32.Size || binary.BigEndian.Uint32(data) != crc32.ChecksumIEEE(data[crc32.Size:]) {
		return c, errors.New("its checksum is wrong")
	}
	if err := json.Unmarshal(data[crc32.Size:], &c); err != nil || c.Group == nil {
		return c, err
	}
	return c, checkGroup(c.Name, c.Group)
}

func checkGroup(name string, g *election.Group) error {
	if g == nil || g.Name != name {
		return fmt.Errorf("group %.200q is missing or misnamed", name)
	}
	return g.Check()
}

// Apply implements raft.FSM. It returns nil or an error.
func (f *fsm) Apply(entry *raft.Log) any {
	change, err := decodeChange(entry.Data)
	f.mu.Lock()
	defer f.mu.Unlock()
	if err != nil && f.broken == nil {
		f.broken = fmt.Errorf("log entry %d is damaged: %w", entry.Index, err)
	}
	switch {
	case f.broken != nil:
		return f.broken
	case !f.table.Apply(change):
		return errStale
	}
	return nil
}

// Snapshot implements raft.FSM.
func (f *fsm) Snapshot() (raft.FSMSnapshot, error) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return snapshot{Revision: f.table.Revision, Groups: maps.Clone(f.table.Groups)}, f.broken
}

// Restore implements raft.FSM. Raft has checked the snapshot's checksum.
func (f *fsm) Restore(r io.ReadCloser) error {
	var table election.Table
	if err := json.NewDecoder(r).Decode(&table); err != nil {
		return err
	}
	for name, g := range table.Groups {
		if err := checkGroup(name, g); err != nil {
			return err
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.table, f.broken = table, nil
	return nil
}

type snapshot election.Table

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if err := json.NewEncoder(sink).Encode(election.Table(s)); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (snapshot) Release() {}
