package commitlog

import (
	"errors"
	"path/filepath"
	"slices"

	"github.com/goddard-mq/goddard/store/vfs"
)

// Expire moves the log's start up to the start of a synced segment, and unmaps
// those before it. It is for the writer, and nobody may be reading.
func (l *Log) Expire(start int64) (err error) {
	l.start.Store(start)
	l.mu.Lock()
	defer l.mu.Unlock()
	for ; len(l.bases) > 0 && l.bases[0] < start; l.bases = l.bases[1:] {
		base := l.bases[0]
		if m := l.maps[base]; m != nil {
			err = errors.Join(err, m.Close())
			delete(l.maps, base)
		}
		l.expired = append(l.expired, l.Path(base))
		l.dirs.move(base, "")
	}
	return err
}

// Purge deletes the segments that have expired, and may be repeated after a
// failure. Each is durably gone before the next, so that no crash leaves a gap.
// Calls must not overlap each other or Expire.
func (l *Log) Purge() error {
	for len(l.expired) > 0 {
		if err := l.fs.Remove(l.expired[0]); err != nil {
			return err
		}
		if err := l.fs.SyncDir(filepath.Dir(l.expired[0])); err != nil {
			return vfs.SyncError(err)
		}
		l.expired = slices.Delete(l.expired, 0, 1)
	}
	return nil
}
