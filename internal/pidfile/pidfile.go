// Package pidfile owns the records by which mqshutdown finds a server.
//
// A record is an empty file, ROLE-PID-SUFFIX.pid, on which its process holds a lock for
// life. The kernel says who holds a lock, so a record that outlived its process never
// leads to another that has come to have the same id.
package pidfile

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Dir returns the folder of the records.
func Dir(getenv func(string) string) (string, error) {
	if dir := getenv("GODDARD_RUN_DIR"); dir != "" {
		return dir, nil
	}
	if home := getenv("HOME"); home != "" {
		return filepath.Join(home, ".goddard", "run"), nil
	}
	return "", errors.New("neither GODDARD_RUN_DIR nor HOME is set")
}

// A Record stands for this process.
type Record struct {
	file *os.File
	path string
}

// Write makes a record.
func Write(dir, role string) (*Record, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	// It gets its name only once it is locked, or it could be taken for a stale one.
	f, err := os.CreateTemp(dir, fmt.Sprintf("%s-%d-*", role, os.Getpid()))
	if err != nil {
		return nil, err
	}
	r := &Record{f, f.Name() + ".pid"}
	if err = lock(f); err == nil {
		err = os.Rename(f.Name(), r.path)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close(), os.Remove(f.Name()))
	}
	return r, nil
}

// Remove takes the record away. Those who wait on it go on waiting until the process ends.
func (r *Record) Remove() { _ = os.Remove(r.path) } // Find removes one that is left

// A Process is the live holder of a record.
type Process struct {
	PID    int
	record *os.File
}

// Find returns the processes that have a role, and removes the records of those that have ended.
func Find(dir, role string) (found []Process, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		rest, ours := strings.CutPrefix(entry.Name(), role+"-")
		if !ours || !strings.HasSuffix(rest, ".pid") || !entry.Type().IsRegular() {
			continue
		}
		named, _, _ := strings.Cut(rest, "-")
		p, failed := open(filepath.Join(dir, entry.Name()), named)
		if err = errors.Join(err, failed); p.record != nil {
			found = append(found, p)
		}
	}
	return found, err
}

func open(path, named string) (Process, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Process{}, nil
	} else if err != nil {
		return Process{}, err
	}
	pid, held, err := holder(f)
	switch {
	case err != nil:
	case !held:
		_ = os.Remove(path) // another may have been quicker
	case pid <= 0 || strconv.Itoa(pid) != named:
		err = fmt.Errorf("%s is held from another container or machine: stop that server there", path)
	default:
		return Process{pid, f}, nil
	}
	return Process{}, errors.Join(err, f.Close())
}

// Terminate sends SIGTERM.
func (p Process) Terminate() error {
	// On Linux this pins the process, so the second look at the lock leaves no gap.
	target, err := os.FindProcess(p.PID)
	if err != nil {
		return err
	}
	if pid, held, err := holder(p.record); err != nil || !held || pid != p.PID {
		return err
	}
	if err := target.Signal(syscall.SIGTERM); !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}

// Wait returns once the process has ended, and so has let go of its store and ports.
func (p Process) Wait(ctx context.Context) error {
	defer p.record.Close() //nolint:errcheck // it was only read
	for {
		if _, held, err := holder(p.record); err != nil {
			return err
		} else if !held {
			_ = os.Remove(p.record.Name()) // a process that is killed leaves its record behind
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("process %d is still stopping: %w", p.PID, context.Cause(ctx))
		case <-time.After(10 * time.Millisecond):
		}
	}
}
