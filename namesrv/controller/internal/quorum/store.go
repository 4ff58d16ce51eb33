package quorum

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/goddard-mq/goddard/namesrv/controller/internal/election"
	"github.com/goddard-mq/goddard/store/vfs"
)

// format is the version of all that is stored and of all that members send each other.
const format = 1

// A store is the folder ownDir under controllerStorePath. It appears whole or not at all.
const (
	ownDir       = "goddard"
	identityFile = "identity.json"
	logFile      = "raft.db"
	keptSnaps    = 2
)

// An Identity says whose store a folder is. It is written once.
type Identity struct {
	Format  int      `json:"format"`
	Group   string   `json:"group"`
	Self    string   `json:"self"`
	Members []string `json:"members"` // their ids, in order
	// Origin is a digest of the groups that were imported, if any were. Raft would take
	// two different imports for the same entries, so such members must never meet.
	Origin string `json:"origin,omitempty"`
}

type store struct {
	Identity
	logs  *raftboltdb.BoltStore
	snaps *raft.FileSnapshotStore
}

// Exists reports whether root holds a store of ours.
func Exists(root string) bool {
	_, err := os.Lstat(filepath.Join(root, ownDir))
	return err == nil
}

// refuseJava fails if root holds what a Java controller writes. Starting empty beside
// that would forget every group's epoch and in-sync set.
func refuseJava(root string) error {
	entries, err := os.ReadDir(root)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, e := range entries {
		if name := e.Name(); strings.HasPrefix(name, "dledger-") || name == "raft_meta" {
			return fmt.Errorf("%s is part of a Java controller's store, which Goddard does not run on and has not changed: "+
				"carry its state over with `goddard controller export` and `import`, into another controllerStorePath (see docs/guides/replacing-controllers.md)",
				filepath.Join(root, name))
		}
	}
	return nil
}

// Create makes a member's store, in which the groups are the first entries of the log.
func Create(cfg Config, groups []*election.Group) error {
	if err := refuseJava(cfg.Root); err != nil {
		return err
	}
	dir := filepath.Join(cfg.Root, ownDir)
	if Exists(cfg.Root) {
		return fmt.Errorf("%s holds a controller's store already, which has not been changed", dir)
	}
	id, draft, disk := cfg.identity(), dir+".new", vfs.OS()
	var entries []*raft.Log
	digest := sha256.New()
	for i, g := range groups {
		data := encodeChange(election.Change{After: uint64(i), Name: g.Name, Group: g})
		// Entry 1 lists the members.
		entries = append(entries, &raft.Log{Index: uint64(i) + 2, Term: 1, Type: raft.LogCommand, Data: data})
		digest.Write(data)
		id.Origin = fmt.Sprintf("%x", digest.Sum(nil)[:8])
	}
	text, _ := json.Marshal(id) // it holds only numbers and text
	if err := os.RemoveAll(draft); err != nil {
		return err
	}
	if err := vfs.MkdirAll(disk, draft); err != nil {
		return err
	}
	if err := writeFirstLog(draft, id, entries); err != nil {
		return fmt.Errorf("create %s: %w", filepath.Join(draft, logFile), err)
	}
	if err := vfs.WriteFile(disk, filepath.Join(draft, identityFile), append(text, '\n')); err != nil {
		return err
	}
	if err := disk.Rename(draft, dir); err != nil {
		return err
	}
	return disk.SyncDir(cfg.Root)
}

func writeFirstLog(dir string, id Identity, entries []*raft.Log) (err error) {
	logs, err := raftboltdb.NewBoltStore(filepath.Join(dir, logFile))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, logs.Close()) }()
	// To Raft a member's address is its id, so real addresses can change.
	var members raft.Configuration
	for _, member := range id.Members {
		members.Servers = append(members.Servers, raft.Server{ID: raft.ServerID(member), Address: raft.ServerAddress(member)})
	}
	config := raft.DefaultConfig()
	config.LocalID = raft.ServerID(id.Self)
	// The transport matters only to Raft's older protocols.
	if err := raft.BootstrapCluster(config, logs, logs, raft.NewDiscardSnapshotStore(), nil, members); err != nil {
		return err
	}
	return logs.StoreLogs(entries)
}

func readIdentity(root string) (id Identity, err error) {
	path := filepath.Join(root, ownDir, identityFile)
	text, err := os.ReadFile(path)
	if err != nil {
		return id, err
	}
	if err := json.Unmarshal(text, &id); err != nil {
		return id, fmt.Errorf("%s is damaged: %w", path, err)
	}
	if id.Format != format {
		return id, fmt.Errorf("%s has format %d, and this release knows only format %d", path, id.Format, format)
	}
	return id, nil
}

// suits returns how the settings contradict a store's identity, if they do.
func (id Identity) suits(settings Identity) error {
	switch {
	case id.Group != settings.Group || id.Self != settings.Self:
		return fmt.Errorf("it belongs to member %q of group %q, but the settings name member %q of group %q", id.Self, id.Group, settings.Self, settings.Group)
	case !slices.Equal(id.Members, settings.Members):
		return fmt.Errorf("its quorum has the members %q, but the settings list %q; to change members, export and import as docs/guides/replacing-controllers.md says", id.Members, settings.Members)
	}
	return nil
}

// Contents is what a member's log leads to, were all of it committed.
type Contents struct {
	Identity
	Term, Index uint64 // of the last entry
	Table       election.Table
}

// Read returns the contents of a store that no controller is running on.
func Read(root string) (Contents, error) {
	id, err := readIdentity(root)
	if err != nil {
		return Contents{}, err
	}
	s, contents, err := open(root, id, true, hclog.NewNullLogger())
	if err != nil {
		return Contents{}, err
	}
	return contents, s.logs.Close()
}

var errInUse = errors.New("is in use by a running controller")

// open reads a store through, so that damage shows now and not in an election.
func open(root string, id Identity, readOnly bool, log hclog.Logger) (_ *store, contents Contents, err error) {
	dir := filepath.Join(root, ownDir)
	s := &store{Identity: id}
	// bbolt answers a damaged file with a panic, or by reading past its map.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s is damaged: %v", logFile, cause)
		} else if err != nil && s.logs != nil {
			_ = s.logs.Close() // the first error says more
		}
		switch {
		case errors.Is(err, bbolt.ErrTimeout):
			err = fmt.Errorf("the store in %s %w", dir, errInUse)
		case err != nil:
			err = fmt.Errorf("read the store in %s: %w; docs/guides/replacing-controllers.md says how to replace a member's store", dir, err)
		}
	}()
	path := filepath.Join(dir, logFile)
	if info, err := os.Stat(path); err != nil { // bbolt would start a new one
		return nil, contents, err
	} else if info.Size() == 0 {
		return nil, contents, fmt.Errorf("%s is empty", logFile)
	}
	// The shortest timeout makes it try the lock once.
	s.logs, err = raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: &bbolt.Options{Timeout: time.Nanosecond, ReadOnly: readOnly}})
	if err != nil {
		return nil, contents, err
	}
	if s.snaps, err = raft.NewFileSnapshotStoreWithLogger(dir, keptSnaps, log); err != nil {
		return nil, contents, err
	}
	contents, err = s.replay()
	return s, contents, err
}

func (s *store) replay() (Contents, error) {
	c, state := Contents{Identity: s.Identity}, new(fsm)
	snaps, err := s.snaps.List()
	if err != nil {
		return c, err
	}
	for _, meta := range snaps { // the newest comes first, and Raft too takes the first good one
		if err = s.restore(meta.ID, state); err == nil {
			c.Term, c.Index = meta.Term, meta.Index
			break
		}
	}
	if err != nil {
		return c, fmt.Errorf("no snapshot can be read: %w", err)
	}
	last, err := s.logs.LastIndex()
	if err != nil {
		return c, err
	}
	if max(last, c.Index) == 0 {
		return c, fmt.Errorf("%s has no entries", logFile)
	}
	for c.Index < last {
		var entry raft.Log
		if err := s.logs.GetLog(c.Index+1, &entry); err != nil {
			return c, fmt.Errorf("log entry %d: %w", c.Index+1, err)
		}
		if entry.Type == raft.LogCommand {
			state.Apply(&entry)
		}
		c.Term, c.Index = entry.Term, c.Index+1
	}
	c.Table = state.table
	return c, state.broken
}

func (s *store) restore(id string, state *fsm) error {
	_, r, err := s.snaps.Open(id)
	if err != nil {
		return err
	}
	return errors.Join(state.Restore(r), r.Close())
}
