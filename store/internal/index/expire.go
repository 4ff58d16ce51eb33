package index

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/goddard-mq/goddard/store/vfs"
)

// Expire gives up the files that point only below start, as far as the one named
// keep. Searches that began before must end before Purge.
func (x *Index) Expire(start int64, keep string) {
	for len(x.files) > 1 && x.files[0].LastOffset < start && x.files[0].name < keep {
		x.expired, x.files = append(x.expired, x.files[0].name), x.files[1:]
	}
}

// Purge deletes the files that have expired. It may overlap anything but Expire.
// A file that a crash brings back does no harm.
func (x *Index) Purge() error {
	for ; len(x.expired) > 0; x.expired = x.expired[1:] {
		if err := x.fs.Remove(x.path(x.expired[0])); err != nil {
			return err
		}
	}
	return nil
}

// Intact reports whether every file is still there, with its size.
func (x *Index) Intact() (bool, error) {
	if len(x.files) == 0 {
		return true, nil
	}
	entries, err := x.fs.List(x.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return true, err
	}
	return !slices.ContainsFunc(x.files, func(f file) bool {
		return !slices.Contains(entries, vfs.Entry{Name: f.name, Size: x.FileSize()})
	}), nil
}

// Discard gives up every file, so that indexing starts again. RemoveStale removes them.
func (x *Index) Discard() error {
	x.keep(0)
	x.next, x.skip, x.pending, x.linked = 0, 0, nil, 0
	return x.closeFile()
}
