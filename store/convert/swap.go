package convert

// The second and third steps, which only rename, and the removal of the original.

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/inspect"
	"github.com/goddard-mq/goddard/store/internal/ledger"
	"github.com/goddard-mq/goddard/store/vfs"
)

const journalVersion = 1

type step string

const (
	settingAside step = "setting the original aside"
	puttingIn    step = "putting the new store in place"
	finished     step = "finished"
)

// A journal is converting.json, and then converted.json. With it a later run needs only the
// root from the settings, which may have been changed for the ordinary store by then.
type journal struct {
	Version int
	Step    step
	Member  string
	// NewLogStart is past every record of the original.
	NewLogStart int64
	// LogDirs are the ordinary log's, and DataDirs the ledger's that do not move with its
	// directory. A relative path is under the root, so that the store can be moved.
	LogDirs, DataDirs []string
}

// replaced returns the names under the root that belong to one store or the other.
func (j *journal) replaced() []string {
	return []string{
		queueDir, "index", timerDir, "timerwheel", configDir, ownDir, "checkpoint", "abort",
		"epochFileCheckpoint", "epochFileCheckpoint.bak", "brokerIdentity", ledger.DirPrefix + j.Member,
	}
}

func (c *converter) newJournal(view *inspect.Store, p *Plan) *journal {
	cfg := view.Config
	j := &journal{Version: journalVersion, Member: cfg.Ledger.Member, NewLogStart: p.NewLogStart}
	for _, dir := range ordinary(cfg).LogDirs().All() {
		j.LogDirs = append(j.LogDirs, c.relative(dir))
	}
	for _, dir := range cfg.LogDirs().Writable {
		if within, err := filepath.Rel(ledger.Dir(cfg.Root, j.Member), dir); err != nil || !filepath.IsLocal(within) {
			j.DataDirs = append(j.DataDirs, c.relative(dir))
		}
	}
	return j
}

func (c *converter) relative(dir string) string {
	if within, err := filepath.Rel(c.Store.Root, dir); err == nil && filepath.IsLocal(within) {
		return within
	}
	if absolute, err := filepath.Abs(dir); err == nil {
		return absolute
	}
	return dir
}

func (c *converter) resolve(dir string) string {
	if filepath.IsLocal(dir) {
		return c.path(dir)
	}
	return dir
}

// asideOf returns where the old segments in one of the journal's LogDirs are kept.
func (c *converter) asideOf(dir string) string {
	if filepath.IsLocal(dir) {
		return c.path(originalDir, dir)
	}
	return dir + "." + originalDir
}

// readJournal returns nil if no conversion has come past its first step.
func (c *converter) readJournal() (*journal, error) {
	for _, name := range []string{store.ConvertedFile, store.ConvertingFile} {
		data, err := vfs.ReadFile(c.fs, c.path(name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		j := new(journal)
		switch err := json.Unmarshal(data, j); {
		case j.Version > journalVersion:
			return nil, fmt.Errorf("%s has format %d and this Goddard reads %d: use a newer one", c.path(name), j.Version, journalVersion)
		case err != nil || len(j.LogDirs) == 0 || !slices.Contains([]step{settingAside, puttingIn, finished}, j.Step) ||
			j.Member == "" || filepath.Base(j.Member) != j.Member:
			return nil, fmt.Errorf("%s is damaged: restore it, or convert another member", c.path(name))
		}
		return j, nil
	}
	return nil, nil
}

func (c *converter) saveJournal(j *journal, next step) error {
	name := store.ConvertingFile
	if next == finished {
		name = store.ConvertedFile
	}
	j.Step = next
	data, _ := json.MarshalIndent(j, "", "  ") // numbers and strings
	return vfs.WriteFile(c.fs, c.path(name), append(data, '\n'))
}

func (c *converter) removeDrafts(logDirs []string) error {
	err := c.remove(c.path(draftDir))
	for _, dir := range logDirs {
		err = errors.Join(err, c.remove(filepath.Join(c.resolve(dir), draftDir)))
	}
	return err
}

func (c *converter) remove(path string) error {
	if err := c.fs.Remove(path); err != nil {
		return err
	}
	return c.syncDir(filepath.Dir(path))
}

func (c *converter) syncDir(dir string) error {
	if err := c.fs.SyncDir(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// segments returns the names of those in a directory that start before a log offset.
func (c *converter) segments(dir string, before int64) (names []string, err error) {
	entries, err := c.list(dir)
	for _, e := range entries {
		if base, named := vfs.ParseOffsetName(e.Name); named && !e.Dir && base < before {
			names = append(names, e.Name)
		}
	}
	return names, err
}

// checkMoves finds, before the long work, a directory whose files no rename can set aside:
// one that is on another file system than its parent.
func (c *converter) checkMoves(j *journal) error {
	probe := func(from, beside string) error {
		const name = ".converting-probe"
		from, to := filepath.Join(from, name), filepath.Join(beside, name)
		err := errors.Join(c.fs.Remove(from), c.fs.Remove(to))
		if err == nil {
			err = c.fs.Mkdir(from)
		}
		if err == nil {
			err = c.fs.Rename(from, to)
		}
		return errors.Join(err, c.fs.Remove(from), c.fs.Remove(to))
	}
	for _, dir := range j.LogDirs {
		old, err := c.segments(c.resolve(dir), j.NewLogStart)
		if err == nil && len(old) > 0 && filepath.IsLocal(dir) {
			err = probe(c.path(dir), c.Store.Root)
		} else if err == nil && len(old) > 0 {
			err = probe(dir, filepath.Dir(dir))
		}
		if err != nil {
			return fmt.Errorf("the segments in %s cannot be moved to %s (%w): put them in a subdirectory of their disk, and name that in storePathCommitLog",
				c.resolve(dir), c.asideOf(dir), err)
		}
	}
	entries, err := c.list(c.Store.Root)
	for _, e := range entries {
		if !e.Dir || !slices.Contains(j.replaced(), e.Name) {
			continue
		}
		if err := probe(c.path(e.Name), c.Store.Root); err != nil {
			return fmt.Errorf("%s cannot be moved to %s (%w): make it a directory on the root's own disk; a ledger's data files may stay elsewhere, in storePathDLedgerCommitLog",
				c.path(e.Name), c.path(originalDir), err)
		}
	}
	return err
}

// move durably renames those of some names that are still in a directory.
func (c *converter) move(from, to string, names []string) error {
	entries, err := c.list(from)
	entries = slices.DeleteFunc(entries, func(e vfs.Entry) bool { return !slices.Contains(names, e.Name) })
	if err == nil && len(entries) > 0 {
		err = vfs.MkdirAll(c.fs, to)
	}
	if err == nil && len(entries) > 0 { // a killed run may have made it, and no more
		err = vfs.SyncDirAndName(c.fs, to)
	}
	for _, e := range entries {
		if err == nil {
			err = c.fs.Rename(filepath.Join(from, e.Name), filepath.Join(to, e.Name))
		}
	}
	return errors.Join(err, c.syncDir(to), c.syncDir(from))
}

// swap carries a journal out from the step that it names.
func (c *converter) swap(j *journal) error {
	c.Meter.Begin("putting the new store in place", 0)
	// A killed run may have left the journal unsynced.
	if err := c.fs.SyncDir(c.Store.Root); err != nil {
		return err
	}
	if j.Step == settingAside {
		if err := c.setAside(j); err != nil {
			return err
		}
	}
	if j.Step == puttingIn {
		if err := c.putIn(j); err != nil {
			return err
		}
	}
	// A crash may have left a draft of the journal.
	if err := c.fs.Remove(c.path(store.ConvertingFile + ".tmp")); err != nil {
		return err
	}
	return c.remove(c.path(store.ConvertingFile))
}

func (c *converter) setAside(j *journal) error {
	if err := c.move(c.Store.Root, c.path(originalDir), j.replaced()); err != nil {
		return err
	}
	for _, dir := range j.LogDirs {
		// Java makes a blank segment ahead of time, which may have any name.
		old, err := c.segments(c.resolve(dir), 1<<62)
		if err == nil {
			err = c.move(c.resolve(dir), c.asideOf(dir), old)
		}
		if err != nil {
			return err
		}
	}
	if err := c.copyToken(c.path(originalDir, lockFile)); err != nil {
		return err
	}
	return c.saveJournal(j, puttingIn)
}

func (c *converter) putIn(j *journal) error {
	for _, dir := range j.LogDirs {
		draft := filepath.Join(c.resolve(dir), draftDir)
		names, err := c.segments(draft, 1<<62)
		if err == nil {
			err = c.move(draft, c.resolve(dir), names)
		}
		if err != nil {
			return err
		}
	}
	if err := c.move(c.path(draftDir), c.Store.Root, j.replaced()); err != nil {
		return err
	}
	if err := c.removeDrafts(j.LogDirs); err != nil {
		return err
	}
	return c.saveJournal(j, finished)
}

func (c *converter) originalDirs(j *journal) []string {
	dirs := []string{c.path(originalDir)}
	for _, dir := range j.LogDirs {
		if aside := c.asideOf(dir); !filepath.IsLocal(dir) && c.exists(aside) {
			dirs = append(dirs, aside)
		}
	}
	for _, dir := range j.DataDirs {
		dirs = append(dirs, c.resolve(dir))
	}
	return dirs
}

// RemoveOriginal deletes what a finished conversion has kept, and returns where that was. A
// broker may be serving the converted store meanwhile.
func RemoveOriginal(cfg store.Config) (dirs []string, err error) {
	c := &converter{Options: Options{Store: cfg}, fs: cfg.FS}
	if c.fs == nil {
		c.fs = vfs.OS()
	}
	j, err := c.readJournal()
	switch {
	case err != nil:
		return nil, err
	case j == nil:
		return nil, fmt.Errorf("%s has no %s, so it has not been converted, or its original is gone already", cfg.Root, store.ConvertedFile)
	case j.Step != finished || c.exists(c.path(store.ConvertingFile)):
		return nil, errors.New("the conversion was interrupted: run it again first")
	}
	if c.exists(c.path(originalDir, lockFile)) { // a member may have been started on it
		if err := c.takeLock(c.path(originalDir)); err != nil {
			return nil, err
		}
		if err := c.lock.Close(); err != nil {
			return nil, err
		}
	}
	dirs = c.originalDirs(j)
	var paths []string
	for _, dir := range j.DataDirs {
		// The directory may be a mount, or by now the ordinary log's own.
		names, err := c.segments(c.resolve(dir), j.NewLogStart)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			paths = append(paths, filepath.Join(c.resolve(dir), name))
		}
	}
	for _, dir := range j.LogDirs {
		paths = append(paths, c.asideOf(dir))
	}
	for _, path := range append(paths, c.path(originalDir), c.path(store.ConvertedFile)) {
		if err := c.remove(path); err != nil {
			return nil, err
		}
	}
	return dirs, nil
}
