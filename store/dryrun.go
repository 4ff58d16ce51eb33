package store

import (
	"cmp"
	"errors"
	"io/fs"

	"github.com/goddard-mq/goddard/store/vfs"
)

// A RecoveryPlan is what Open would make of a store.
type RecoveryPlan struct {
	// Config has its defaults filled in.
	Config Config
	// Refusal is the error that Open would return. The fields below are then
	// filled in only as far as it would have come.
	Refusal error

	Exists bool // the root does
	Clean  bool // it was stopped cleanly, and does not run
	Ours   bool // Goddard was the last to open it

	// The log was durable below Synced. Java gives only a store time, SyncedTime.
	Synced, SyncedTime int64
	// The queues' files have the records below Derived. Open adds those up to End.
	Derived, End int64
	// Rebuild says that a queue is missing or damaged, so that Derived is the log's start.
	Rebuild bool
	// Orphans counts the whole records past End.
	Orphans int
	// Deleted gives the log offset at which each recently deleted topic went.
	Deleted map[string]int64
	// Ledger is nil for an ordinary store, and for one whose ledger cannot be read.
	Ledger *LedgerState
}

// DryRun plans the recovery as Open would, with no lock and no write. Beside a running
// broker it finds what a crash would leave. Only a bad Config is an error.
//
// On macOS it releases any lock that this process has on the store.
func DryRun(cfg Config) (*RecoveryPlan, error) {
	cfg, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	cfg.readQueues = true
	f, s := &RecoveryPlan{Config: cfg, Clean: true}, &Store{cfg: cfg}
	if _, err := cfg.FS.List(cfg.Root); errors.Is(err, fs.ErrNotExist) {
		_, f.Refusal = cfg.LoadLog()
		return f, nil
	}
	f.Exists = true
	token, err := readOptional(cfg.FS, s.path(lockFile))
	if errors.Is(err, fs.ErrPermission) {
		f.Refusal = err
		return f, nil
	}
	s.lock = tokenFile{token: token} // Windows hides a locked byte, so other errors count as no token
	r, refusal := s.planRecovery()
	f.Refusal = refusal
	if r != nil {
		f.Clean, f.Synced, f.End, f.Derived, f.Rebuild, f.Orphans = r.clean, r.synced, r.end, min(r.from, r.end), r.rebuild, r.orphans
		f.Ours = r.ownState != nil
		if f.Ours {
			f.Deleted = r.ownState.Deleted
		} else {
			f.SyncedTime = r.checkpoint.LogTime
		}
		if r.ledger != nil {
			f.Ledger, err = r.ledgerState()
			f.Refusal = cmp.Or(refusal, err)
		}
	}
	return f, s.release()
}

// A tokenFile stands in for the lock file.
type tokenFile struct {
	vfs.File
	token []byte
}

func (f tokenFile) Size() (int64, error) { return int64(len(f.token)), nil }
func (f tokenFile) Close() error         { return nil }

func (f tokenFile) ReadAt(p []byte, off int64) (int, error) { return copy(p, f.token[off:]), nil }
