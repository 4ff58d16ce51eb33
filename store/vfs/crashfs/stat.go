package crashfs

import (
	"io/fs"
	"time"

	"github.com/goddard-mq/goddard/store/vfs"
)

// SetSpace sets a function that answers Space. It runs outside all locks.
// Without one the disk is all but empty. It does not limit writes: Inject does.
func (c *FS) SetSpace(measure func(path string) vfs.Space) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.measure = measure
}

// Space implements [vfs.StatFS].
func (c *FS) Space(path string) (vfs.Space, error) {
	c.mu.Lock()
	measure := c.measure
	c.mu.Unlock()
	if measure == nil {
		return vfs.Space{Used: 1 << 30, Free: 99 << 30}, nil
	}
	return measure(path), nil
}

// Modified implements [vfs.StatFS].
func (c *FS) Modified(path string) (at time.Time, err error) {
	err = c.do(OpRead, path, func(dir *node, name string) error {
		n := dir.child(name)
		if n == nil {
			return fs.ErrNotExist
		}
		at = n.modified
		return nil
	})
	return at, err
}

// SetModified implements [vfs.StatFS].
func (c *FS) SetModified(path string, at time.Time) error {
	return c.do(OpWrite, path, func(dir *node, name string) error {
		n := dir.child(name)
		if n == nil {
			return fs.ErrNotExist
		}
		n.modified = at
		return nil
	})
}
