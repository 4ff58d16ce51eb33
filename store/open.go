package store

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/goddard-mq/goddard/store/vfs"
)

// Open locks a store and recovers it, or creates one. It decides whether it can
// before it writes, so a store that is locked or refused stays as it was.
func Open(cfg Config) (*Store, error) {
	cfg, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	s := &Store{
		cfg: cfg, deleted: map[string]int64{}, restarted: map[string]int64{},
		wakeSync: make(chan struct{}, 1), wakeQueues: make(chan struct{}, 1), wakeIndex: make(chan struct{}, 1),
		wakeWriteback: make(chan struct{}, 1),
	}
	s.timeline.Store(&timeline{offset: cfg.Clock.Offset()})
	if err := s.open(); err != nil {
		if vfs.IsFull(err) && !errors.Is(err, ErrFull) {
			err = fmt.Errorf("%w: %w", ErrFull, err)
		}
		return nil, fmt.Errorf("open the store at %s: %w", cfg.Root, err)
	}
	s.start()
	return s, nil
}

func (s *Store) open() error {
	fsys := s.cfg.FS
	before, err := fsys.List(s.cfg.Root)
	if errors.Is(err, fs.ErrNotExist) {
		// The log may lie elsewhere, and be a reason not to make the root.
		if _, err = s.cfg.LoadLog(); err == nil {
			err = vfs.MkdirAll(fsys, s.cfg.Root)
		}
	}
	if err != nil {
		return err
	}
	if s.lock, err = fsys.Lock(s.path(lockFile)); err != nil {
		return err
	}
	r, err := s.planRecovery()
	if err != nil && !holds(before, lockFile) {
		err = errors.Join(err, fsys.Remove(s.path(lockFile)))
	}
	if err == nil {
		err = r.run()
	}
	if err == nil && s.ledger != nil {
		err = s.HideUnconfirmed()
	}
	if err != nil {
		return errors.Join(err, s.release())
	}
	return nil
}

func holds(entries []vfs.Entry, name string) bool {
	return slices.ContainsFunc(entries, func(e vfs.Entry) bool { return e.Name == name })
}

// planRecovery reads the store, and writes nothing.
func (s *Store) planRecovery() (*recovery, error) {
	fsys := s.cfg.FS
	names, err := fsys.List(s.cfg.Root)
	if err != nil {
		return nil, err
	}
	if err := s.cfg.refuseConversions(names); err != nil {
		return nil, err
	}
	checkpoint, checkpointErr := readOptional(fsys, s.path(checkpointFile))
	saved, stateErr := readOptional(fsys, s.path(ownDir, stateFile))
	mark, markErr := readOptional(fsys, s.path(ownDir, markFile))
	if err := errors.Join(checkpointErr, stateErr, markErr); err != nil {
		return nil, err
	}
	r := &recovery{Store: s, clean: !holds(names, abortFile)}
	s.checkpoint = decodeCheckpoint(checkpoint)
	if r.ownState, err = decodeState(saved); err != nil {
		return nil, err
	}
	token := make([]byte, len(lockToken))
	if size, err := s.lock.Size(); err != nil {
		return nil, err
	} else if size >= int64(len(token)) {
		if _, err := s.lock.ReadAt(token, 0); err != nil {
			return nil, err
		}
	}
	s.lastRun = LastRun{Ours: string(token) == lockToken, Clean: r.clean}
	if string(token) != lockToken {
		r.ownState = nil
	}
	if err := s.refuseUnsupportedFormats(string(token) == lockToken); err != nil {
		return nil, err
	}
	if r.ownState != nil {
		r.synced = max(r.ownState.reach().End, decodeMark(mark))
	}
	r.applyRepairResult()
	if s.log, err = s.cfg.LoadLog(); err != nil {
		return nil, err
	}
	if err := s.loadLedger(); err != nil {
		return nil, err
	}
	return r, r.plan()
}

func (s *Store) refuseUnsupportedFormats(ours bool) error {
	const shown = 10
	formats, err := findUnsupportedFormats(s.cfg.FS, s.cfg.Root, ours)
	err = errors.Join(err, s.cfg.refuseOtherLedgers())
	for _, v := range formats[:min(len(formats), shown)] {
		err = errors.Join(err, v.Err())
	}
	return err
}
