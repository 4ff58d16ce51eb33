// Package convert turns the store of a DLedger member into an ordinary store.
//
// A ledger has a header before each record, and an ordinary log has no room for one, so every
// record gets a new log offset. The new log starts at the segment after the ledger's last. No
// old offset is then in it, so an offset id that a client still holds finds nothing, and never
// another message. Queue offsets do not change, nor does anything that is kept in them.
//
// A conversion has three steps. Each may be repeated, and the store's lock is held throughout.
//
//  1. Build. A whole new store is written to converting/ under the root, with its segments in
//     converting/ under each directory of the ordinary log. The original is only read, so a
//     broker may serve it after a crash. The next run then builds anew.
//  2. Set aside. converting.json is saved, which keeps brokers out. The original's files move
//     to before-convert/, which becomes a store that the member could be started on.
//  3. Put in place. The new files move to where the original's were, and converted.json
//     replaces converting.json. That file stays for as long as the original does.
//
// The lock file is left as it is. It says whether Java or Goddard served the store last, which
// decides what the next start believes of the files that were carried over.
package convert

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"path/filepath"

	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/inspect"
	"github.com/goddard-mq/goddard/store/vfs"
)

// Names under the root.
const (
	draftDir    = "converting"
	originalDir = "before-convert"
	lockFile    = "lock"
	queueDir    = "consumequeue"
	timerDir    = "timerlog"
	configDir   = "config"
	ownDir      = "goddard"
)

// ErrRefused means that the store is not fit to be converted. Nothing has been changed.
var ErrRefused = errors.New("nothing was changed")

// Options say what to convert, and what is known of its group.
type Options struct {
	// Store has the settings that the member ran with.
	Store store.Config
	// Members has the ids of the whole group, or nothing if they are not known.
	Members []string
	// Host is the address that this member writes into the records that it stores, if that is known.
	Host netip.AddrPort
	// Peers are where other members' ledgers end, now that they have stopped.
	Peers []Position
	// Force converts a member that may be behind, or was not stopped cleanly.
	Force bool
	// DryRun only makes the plan. It takes no lock.
	DryRun bool

	// Planned, unless nil, is called before anything is written.
	Planned func(*Plan)
	Meter   *inspect.Meter
}

// An Outcome is what a run did.
type Outcome struct {
	// Plan is nil if an earlier run has built the new store.
	Plan *Plan `json:"plan,omitempty"`
	// Converted says that the store is an ordinary one now, and Earlier that it already was.
	Converted bool `json:"converted"`
	Earlier   bool `json:"earlier,omitempty"`
	// Original has the directories in which the original is kept.
	Original []string `json:"original,omitempty"`
}

// A converter has the store's lock, except in a dry run.
type converter struct {
	Options
	fs   vfs.FS
	lock vfs.File
}

// Run converts a store, or finishes an interrupted conversion. The outcome is never nil.
func Run(ctx context.Context, opts Options) (*Outcome, error) {
	c, outcome := &converter{Options: opts, fs: opts.Store.FS}, new(Outcome)
	if c.fs == nil {
		c.fs = vfs.OS()
	}
	if c.Meter == nil {
		c.Meter = new(inspect.Meter)
	}
	if !c.DryRun {
		if err := c.takeLock(c.Store.Root); err != nil {
			return outcome, err
		}
		defer c.lock.Close() //nolint:errcheck // never written
	}
	j, err := c.readJournal()
	switch {
	case err != nil:
	case j == nil:
		j, err = c.planAndBuild(ctx, outcome)
	case c.DryRun && j.Step != finished:
		err = errors.New("a conversion of the store was interrupted: run the command without --dry-run to finish it")
	default:
		outcome.Earlier = j.Step == finished
	}
	if err != nil || j == nil {
		return outcome, err
	}
	if !c.DryRun {
		if err := c.swap(j); err != nil {
			return outcome, fmt.Errorf("%w; no broker can start on the store until this command has been run again", err)
		}
	}
	outcome.Converted, outcome.Original = true, c.originalDirs(j)
	return outcome, nil
}

// takeLock creates no lock file, since every broker leaves one.
func (c *converter) takeLock(root string) (err error) {
	if !c.exists(filepath.Join(root, lockFile)) {
		return fmt.Errorf("no broker has had a store at %s", root)
	}
	if c.Store.FS == nil {
		if holders, err := inspect.FindHolders(root); err != nil || holders.Any() {
			return cmp.Or(err, fmt.Errorf("%s is %w: stop %s first", root, store.ErrLocked, holders))
		}
	}
	c.lock, err = c.fs.Lock(filepath.Join(root, lockFile))
	return err
}

// planAndBuild returns the journal of a store that is ready to be swapped in, or nil in a dry run.
func (c *converter) planAndBuild(ctx context.Context, outcome *Outcome) (*journal, error) {
	if c.Store.Ledger == nil {
		return nil, errors.New("these settings are not a DLedger member's: give the config file that the member ran with, which has enableDLegerCommitLog=true")
	}
	view, err := c.view(ctx)
	if err != nil {
		return nil, err
	}
	defer view.Close() //nolint:errcheck // only read
	outcome.Plan, err = c.plan(view)
	if err != nil {
		return nil, err
	}
	if c.Planned != nil {
		c.Planned(outcome.Plan)
	}
	if c.DryRun {
		return nil, nil
	}
	j := c.newJournal(view, outcome.Plan)
	if err := c.build(ctx, view, outcome.Plan, j); err != nil {
		return nil, errors.Join(fmt.Errorf("%w; the store is as it was", err), c.removeDrafts(j.LogDirs))
	}
	return j, c.saveJournal(j, settingAside)
}

func (c *converter) view(ctx context.Context) (*inspect.Store, error) {
	if c.DryRun {
		return inspect.Open(ctx, c.Store, c.Meter)
	}
	cfg := c.Store
	cfg.FS = c.fs
	return inspect.OpenLocked(ctx, cfg, c.Meter, c.lock)
}

func (c *converter) path(name ...string) string {
	return filepath.Join(c.Store.Root, filepath.Join(name...))
}

// list takes a missing directory for an empty one.
func (c *converter) list(dir string) ([]vfs.Entry, error) {
	entries, err := c.fs.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}

// exists opens nothing, which on some systems would release a lock. If the disk fails it says
// yes, and what is then done to the path reports the failure.
func (c *converter) exists(path string) bool {
	entries, err := c.list(filepath.Dir(path))
	for _, e := range entries {
		if e.Name == filepath.Base(path) {
			return true
		}
	}
	return err != nil
}
