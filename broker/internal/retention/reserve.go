package retention

import (
	"errors"
	"math/rand/v2"
	"path/filepath"

	"github.com/goddard-mq/goddard/store/vfs"
)

// A disk with no room at all could never lose a segment that has a pending
// record, for want of room to copy it. So a file keeps a little room until then.

func (c *Cleaner) reserve() (path string, size int64) {
	cfg := c.cfg.Settings()
	return filepath.Join(cfg.StorePathRootDir, "goddard", "reserve"), max(cfg.MappedFileSizeCommitLog/64, 64<<10)
}

// keepReserve makes the file if there is room to spare. A failure costs nothing yet.
func (c *Cleaner) keepReserve() {
	if c.reserved {
		return
	}
	path, size := c.reserve()
	if f, err := c.cfg.FS.Open(path); err == nil {
		has, err := f.Size()
		c.reserved = errors.Join(err, f.Close()) == nil && has == size
		if c.reserved {
			return
		}
	}
	if usage, err := c.cfg.Store.Usage(); err == nil && usage.Queues.Free > 4*size {
		filler := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(filler) // which no file system can compress
		c.reserved = vfs.WriteFile(c.cfg.FS, path, filler) == nil
	}
}

// spendReserve deletes the file if a copy might not fit without that.
func (c *Cleaner) spendReserve() error {
	path, size := c.reserve()
	if usage, err := c.cfg.Store.Usage(); err != nil || min(usage.Log.Free, usage.Queues.Free) > size {
		return err
	}
	c.reserved = false
	return c.cfg.FS.Remove(path)
}
