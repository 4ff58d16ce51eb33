package crashfs

import (
	"io"
	"io/fs"

	"github.com/goddard-mq/goddard/store/vfs"
)

type file struct {
	fs       *FS
	node     *node
	path     string
	writable bool
	locks    bool
	closed   bool
}

// do runs an operation under the lock, and tells it of an injected fault.
func (f *file) do(op Op, run func(fault error) error) error {
	fault := f.fs.check(op, f.path)
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if f.closed {
		return pathError(op, f.path, fs.ErrClosed)
	}
	return run(fault)
}

func (f *file) ReadAt(p []byte, off int64) (n int, err error) {
	err = f.do(OpRead, func(fault error) error {
		if fault != nil {
			return fault
		}
		n = f.node.data.readAt(p, int(off))
		if n < len(p) {
			return io.EOF
		}
		return nil
	})
	return n, err
}

func (f *file) ReadCached(p []byte, off int64) error {
	if !f.fs.resident() {
		return vfs.ErrNotCached
	}
	_, err := f.ReadAt(p, off)
	return err
}

func (f *file) WriteAt(p []byte, off int64) (n int, err error) {
	err = f.do(OpWrite, func(fault error) error {
		if !f.writable {
			return pathError(OpWrite, f.path, fs.ErrPermission)
		}
		n = len(p)
		if fault != nil && n > 0 {
			n = f.fs.random.IntN(n)
			n = max(0, n-(int(off)+n)%sectorSize)
		}
		f.node.write(p[:n], int(off))
		return fault
	})
	return n, err
}

// StartWriteback does nothing: a crash already keeps any part of what is unsynced.
func (*file) StartWriteback(_, _ int64) {}

func (*file) Reserve(_, _ int64) {}

func (f *file) Sync() error {
	return f.do(OpSync, func(fault error) error {
		if fault == nil {
			f.node.sync()
			return nil
		}
		for s := range f.node.sectorHistory {
			f.node.lost[s] = true
		}
		return fault
	})
}

func (f *file) Size() (int64, error) {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	return int64(f.node.data.size), nil
}

func (f *file) Extent(off int64) (start, end int64, err error) {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	from, to := f.node.data.extent(int(off))
	return int64(from), int64(to), nil
}

func (f *file) Map() (m vfs.Mapping, err error) {
	err = f.do(OpRead, func(fault error) error {
		if fault == nil {
			m = mapping{f.fs, f.node.data.bytes()}
		}
		return fault
	})
	return m, err
}

func (f *file) Close() error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if f.closed {
		return pathError("close", f.path, fs.ErrClosed)
	}
	f.closed = true
	if f.locks {
		f.node.locked = false
	}
	return nil
}

type mapping struct {
	fs   *FS
	data []byte
}

func (m mapping) Bytes() []byte            { return m.data }
func (m mapping) Resident(_, _ int64) bool { return m.fs.resident() }
func (m mapping) Close() error             { return nil }

func (c *FS) resident() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.cold
}
