package logging

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"sync"
)

// rotating is a log file that, when full, becomes NAME.1, as that becomes NAME.2.
// Each Write is a record, and lands whole in one file.
type rotating struct {
	path     string
	maxBytes int64
	maxFiles int
	trouble  *slog.Logger // hears once of each run of failures

	mu      sync.Mutex
	file    *os.File // nil until it can be opened
	failing bool
	closed  bool
}

func (r *rotating) open() (err error) {
	if err = os.MkdirAll(filepath.Dir(r.path), 0o755); err == nil {
		r.file, err = os.OpenFile(r.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	}
	return err
}

func (r *rotating) drop() {
	if r.file != nil {
		_ = r.file.Close() // nothing is buffered
	}
	r.file = nil
}

func (r *rotating) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.drop()
	r.closed = true
}

// Write never stops a server: a record that the disk refuses is lost to the file.
func (r *rotating) Write(record []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return len(record), nil
	}
	err := r.makeRoom(int64(len(record)))
	if r.file != nil {
		_, unwritten := r.file.Write(record)
		err = errors.Join(err, unwritten)
	}
	if err != nil && !r.failing {
		r.trouble.Error("cannot write or rotate the log file, and will keep trying", "file", r.path, "error", err)
	}
	r.failing = err != nil
	return len(record), nil
}

// makeRoom looks at the path each time, so it also follows a script that has moved,
// emptied or removed the file.
func (r *rotating) makeRoom(size int64) error {
	var unrotated error
	named, err := os.Stat(r.path)
	if err == nil && named.Mode().IsRegular() && named.Size() > 0 && named.Size()+size > r.maxBytes {
		r.drop() // Windows renames no open file
		unrotated = r.shift()
	}
	if r.file != nil {
		if held, unknown := r.file.Stat(); err == nil && unknown == nil && os.SameFile(named, held) {
			return nil
		}
		r.drop()
	}
	return errors.Join(unrotated, r.open())
}

// shift moves files up only as far as the first gap, so a failure that repeats loses no more of them.
func (r *rotating) shift() error {
	name := func(n int) string {
		if n == 0 {
			return r.path
		}
		return r.path + "." + strconv.Itoa(n)
	}
	last := 0
	for last < r.maxFiles {
		last++
		if _, err := os.Lstat(name(last)); errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	if err := os.Remove(name(last)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for n := last; n > 0; n-- {
		if err := os.Rename(name(n-1), name(n)); err != nil {
			return err
		}
	}
	return nil
}
