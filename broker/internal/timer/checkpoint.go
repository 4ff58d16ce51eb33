package timer

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/store/vfs"
)

// The file is a page, of which the start is used.
const checkpointFileSize, checkpointSize = 4096, 56

// checkpoint is config/timercheck. With a read of 0 it says nothing.
type checkpoint struct {
	read    int64
	logEnd  int64 // the wheel has every unit before this
	next    int64
	version body.DataVersion
}

// parseCheckpoint takes the lower of two offsets, the broker's own and its master's.
func parseCheckpoint(b []byte) checkpoint {
	if len(b) < checkpointSize {
		return checkpoint{}
	}
	c := checkpoint{
		read: int64At(b, 0), logEnd: int64At(b, 8), next: min(int64At(b, 16), int64At(b, 24)),
		version: body.DataVersion{StateVersion: int64At(b, 32), Timestamp: int64At(b, 40), Counter: int64At(b, 48)},
	}
	if min(c.read, c.logEnd, c.next) < 0 {
		return checkpoint{}
	}
	return c
}

// bytes gives the offset twice: Java enqueues again all that follows its master's.
func (c checkpoint) bytes() []byte {
	b := make([]byte, checkpointFileSize)
	for i, n := range []int64{c.read, c.logEnd, c.next, c.next, c.version.StateVersion, c.version.Timestamp, c.version.Counter} {
		binary.BigEndian.PutUint64(b[8*i:], uint64(n))
	}
	return b
}

func (t *Timers) checkpointPath() string { return filepath.Join(t.root, "config", "timercheck") }

func (t *Timers) save() error {
	defer t.saveCounts()
	if !t.dirty {
		return nil
	}
	c := checkpoint{read: t.read, logEnd: t.units.end(), next: t.next, version: t.saved.version.Next(t.clock.Now())}
	for _, step := range []func() error{t.appender.WaitDurable, t.units.save, t.wheel.save, func() error { return t.write(c) }} {
		if err := step(); err != nil {
			return err
		}
	}
	t.saved, t.dirty, t.unsavedRecall = c, false, false
	t.publish()
	return nil
}

// write replaces the checkpoint in place, as it fits one sector.
func (t *Timers) write(c checkpoint) error {
	path := t.checkpointPath()
	f, err := t.fs.Edit(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = vfs.MkdirAll(t.fs, filepath.Dir(path)); err == nil {
			err = vfs.WriteFile(t.fs, path, c.bytes())
		}
		return err
	}
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(c.bytes(), 0); err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

// create durably makes a file of zeros, in place of any that a failed attempt left.
func create(fsys vfs.FS, path string, size int64) error {
	dir := filepath.Dir(path)
	if err := errors.Join(vfs.MkdirAll(fsys, dir), fsys.Remove(path)); err != nil {
		return err
	}
	f, err := fsys.Create(path, size)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close(), vfs.SyncDirAndName(fsys, dir))
}
