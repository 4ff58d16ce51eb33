package store

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/goddard-mq/goddard/store/vfs"
)

// Usage is how full a store's file systems are.
type Usage struct {
	// Log is the emptiest of LogDirs, as in Java: a new segment can go there.
	Log, Queues DirUsage
	LogDirs     []DirUsage // those that take new segments
}

// DirUsage is the room on the file system of a directory.
type DirUsage struct {
	Dir string
	vfs.Space
}

// Usage measures the store's file systems now.
func (s *Store) Usage() (u Usage, err error) {
	for i, dir := range s.cfg.LogDirs().Writable {
		measured, err := s.measure(dir)
		if err != nil {
			return Usage{}, err
		}
		u.LogDirs = append(u.LogDirs, measured)
		if i == 0 || measured.Percent() < u.Log.Percent() {
			u.Log = measured
		}
	}
	u.Queues, err = s.measure(s.path(queueDir))
	return u, err
}

// measure takes a directory that is still to be made for its nearest parent.
func (s *Store) measure(dir string) (DirUsage, error) {
	stat, ok := s.cfg.FS.(vfs.StatFS)
	if !ok {
		return DirUsage{}, errors.ErrUnsupported
	}
	for at := dir; ; at = filepath.Dir(at) {
		if space, err := stat.Space(at); !errors.Is(err, fs.ErrNotExist) || at == filepath.Dir(at) {
			return DirUsage{dir, space}, err
		}
	}
}

// AvoidLogDirs keeps new segments out of some of the log's directories, as long
// as that leaves one. Each call replaces the last.
func (s *Store) AvoidLogDirs(dirs []string) { s.log.Avoid(dirs) }

// Err returns ErrFailed, with its cause, once the store has stopped taking writes.
func (s *Store) Err() error { return s.failed() }
