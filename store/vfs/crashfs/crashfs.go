// Package crashfs is an in-memory [vfs.FS] that can fail and lose power.
//
// It promises only what POSIX does. In a power loss each unsynced 512-byte
// sector, each unsynced file size and each unsynced name independently keeps
// any one of the values that it has had since its last sync. All choices come
// from the seed. A large file takes memory only for what is written to it, until it
// is mapped or grows.
package crashfs

import (
	"io/fs"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/goddard-mq/goddard/store/vfs"
)

// Op is a kind of operation that can be made to fail.
type Op string

// The operations. OpSync covers files, directories and the whole file system.
const (
	OpCreate Op = "create"
	OpRead   Op = "read"
	OpWrite  Op = "write"
	OpSync   Op = "sync"
	OpRename Op = "rename"
	OpRemove Op = "remove"
)

// FS is the file system. Relative paths start at its root.
type FS struct {
	mu     sync.Mutex
	random *rand.Rand
	root   *node
	fault  func(Op, string) error
	cold   bool

	measure func(string) vfs.Space
}

// New returns an empty file system.
func New(seed uint64) *FS {
	return &FS{random: rand.New(rand.NewPCG(seed, 0)), root: newDir()}
}

// Inject sets a function that runs before each operation, outside all locks.
// It may block, to stall the disk, or take an image. An error, such as
// syscall.ENOSPC or syscall.EIO, fails the operation: a write then stores a
// seeded prefix that ends with a sector, and a file's sync leaves its sectors
// unsynced until they are written again.
func (c *FS) Inject(fault func(op Op, path string) error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fault = fault
}

// SetCold sets whether all data counts as out of the page cache.
func (c *FS) SetCold(cold bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cold = cold
}

// Crash returns the disk as a power loss now might leave it. c carries on.
func (c *FS) Crash() *FS { return c.image(true) }

// Kill returns the disk as kill -9 now would leave it: locks are released, and
// unsynced writes are there but still unsynced. c carries on.
func (c *FS) Kill() *FS { return c.image(false) }

func (c *FS) image(powerLoss bool) *FS {
	c.mu.Lock()
	defer c.mu.Unlock()
	image := New(c.random.Uint64())
	if powerLoss {
		image.root = c.root.survivor(image.random, map[*node]*node{})
	} else {
		image.root = c.root.clone(map[*node]*node{})
	}
	return image
}

func (c *FS) check(op Op, path string) error {
	c.mu.Lock()
	fault := c.fault
	c.mu.Unlock()
	if fault == nil {
		return nil
	}
	return pathError(op, path, fault(op, path))
}

func pathError(op Op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: string(op), Path: path, Err: err}
}

// do runs an operation on the directory that holds path.
func (c *FS) do(op Op, path string, f func(dir *node, name string) error) error {
	if err := c.check(op, path); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	dir, name := c.parent(path)
	if dir == nil {
		return pathError(op, path, fs.ErrNotExist)
	}
	return pathError(op, path, f(dir, name))
}

func (c *FS) parent(path string) (dir *node, name string) {
	parts := strings.Split(strings.Trim(filepath.ToSlash(filepath.Clean(path)), "/"), "/")
	dir = c.root
	for _, part := range parts[:len(parts)-1] {
		dir = dir.names[part]
		if dir == nil || !dir.isDir() {
			return nil, ""
		}
	}
	return dir, parts[len(parts)-1]
}

func (c *FS) open(path string, writable bool) (f vfs.File, err error) {
	err = c.do(OpRead, path, func(dir *node, name string) error {
		n := dir.child(name)
		if n == nil {
			return fs.ErrNotExist
		}
		if n.isDir() {
			return syscall.EISDIR
		}
		f = &file{fs: c, node: n, path: path, writable: writable}
		return nil
	})
	return f, err
}

// Open implements [vfs.FS].
func (c *FS) Open(path string) (vfs.File, error) { return c.open(path, false) }

// Edit implements [vfs.FS].
func (c *FS) Edit(path string) (vfs.File, error) { return c.open(path, true) }

// Create implements [vfs.FS].
func (c *FS) Create(path string, size int64) (f vfs.File, err error) {
	err = c.do(OpCreate, path, func(dir *node, name string) error {
		if dir.child(name) != nil {
			return fs.ErrExist
		}
		n := newFile(newContent(int(size)))
		dir.bind(name, n)
		f = &file{fs: c, node: n, path: path, writable: true}
		return nil
	})
	return f, err
}

// Lock implements [vfs.FS].
func (c *FS) Lock(path string) (f vfs.File, err error) {
	err = c.do(OpRead, path, func(dir *node, name string) error {
		if dir.child(name) == nil {
			dir.bind(name, newFile(content{}))
		}
		n := dir.child(name)
		if n.isDir() {
			return syscall.EISDIR
		}
		if n.locked {
			return vfs.ErrLocked
		}
		n.locked = true
		f = &file{fs: c, node: n, path: path, writable: true, locks: true}
		return nil
	})
	return f, err
}

// Mkdir implements [vfs.FS].
func (c *FS) Mkdir(path string) error {
	return c.do(OpCreate, path, func(dir *node, name string) error {
		if dir.child(name) != nil {
			return fs.ErrExist
		}
		dir.bind(name, newDir())
		return nil
	})
}

// List implements [vfs.FS].
func (c *FS) List(path string) (entries []vfs.Entry, err error) {
	err = c.do(OpRead, path, func(dir *node, name string) error {
		dir = dir.child(name)
		if dir == nil {
			return fs.ErrNotExist
		}
		if !dir.isDir() {
			return syscall.ENOTDIR
		}
		for _, name := range slices.Sorted(maps.Keys(dir.names)) {
			n := dir.names[name]
			entries = append(entries, vfs.Entry{Name: name, Size: int64(n.data.size), Dir: n.isDir()})
		}
		return nil
	})
	return entries, err
}

// Rename implements [vfs.FS].
func (c *FS) Rename(from, to string) error {
	return c.do(OpRename, to, func(dir *node, name string) error {
		source, old := c.parent(from)
		if source == nil || source.names[old] == nil {
			return fs.ErrNotExist
		}
		n := source.names[old]
		source.bind(old, nil)
		dir.bind(name, n)
		return nil
	})
}

// Link implements [vfs.FS].
func (c *FS) Link(from, to string) error {
	return c.do(OpCreate, to, func(dir *node, name string) error {
		source, old := c.parent(from)
		switch {
		case source == nil || source.names[old] == nil:
			return fs.ErrNotExist
		case dir.child(name) != nil:
			return fs.ErrExist
		}
		dir.bind(name, source.names[old])
		return nil
	})
}

// Remove implements [vfs.FS].
func (c *FS) Remove(path string) error {
	if err := c.check(OpRemove, path); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if dir, name := c.parent(path); dir != nil {
		dir.remove(name)
	}
	return nil
}

// SyncDir implements [vfs.FS].
func (c *FS) SyncDir(path string) error {
	return c.do(OpSync, path, func(dir *node, name string) error {
		dir = dir.child(name)
		if dir == nil {
			return fs.ErrNotExist
		}
		dir.sync()
		return nil
	})
}

// SyncAll implements [vfs.FS].
func (c *FS) SyncAll(path string) error {
	return c.do(OpSync, path, func(*node, string) error {
		c.root.syncAll()
		return nil
	})
}
