package retention

import (
	"errors"
	"math/rand/v2"
	"path/filepath"

	"github.com/goddard-mq/goddard/store/vfs"
)

// A disk with no room at all could never lose a segment that has a pending
// record, for want of room to copy it. So a file keeps a little room until then.

func (k *Keeper) reserve() (path string, size int64) {
	cfg := k.cfg.Settings()
	return filepath.Join(cfg.StorePathRootDir, "goddard", "reserve"), max(cfg.MappedFileSizeCommitLog/64, 64<<10)
}

// keepReserve makes the file if there is room to spare. A failure costs nothing yet.
func (k *Keeper) keepReserve() {
	if k.reserved {
		return
	}
	path, size := k.reserve()
	if f, err := k.cfg.FS.Open(path); err == nil {
		has, err := f.Size()
		if k.reserved = errors.Join(err, f.Close()) == nil && has == size; k.reserved {
			return
		}
	}
	if usage, err := k.cfg.Store.Usage(); err == nil && usage.Queues.Free > 4*size {
		filler := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(filler) // which no file system can compress
		k.reserved = vfs.WriteFile(k.cfg.FS, path, filler) == nil
	}
}

// spendReserve deletes the file if a copy might not fit without that.
func (k *Keeper) spendReserve() error {
	path, size := k.reserve()
	if usage, err := k.cfg.Store.Usage(); err != nil || min(usage.Log.Free, usage.Queues.Free) > size {
		return err
	}
	k.reserved = false
	return k.cfg.FS.Remove(path)
}
