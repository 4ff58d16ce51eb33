package statefile

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/goddard-mq/goddard/store/vfs"
)

const (
	// linkSuffix makes the second name that a file has while it becomes the backup.
	linkSuffix = ".link"
	// markSize is how much of a copy is read back before it is patched.
	markSize = 256
)

// ErrCannotPatch says that a patch has changed nothing, and that the file must be written whole.
var ErrCannotPatch = errors.New("the file cannot be patched")

// A Patch is text that replaces as many bytes at an offset.
type Patch struct {
	Offset int64
	Text   []byte
}

// A Pair changes part of a large file atomically, at a cost that does not depend on its size.
//
// The file and its backup are two copies of one text that take turns. The copy under the
// file's name is never written to. A change goes into the backup, together with the one
// before it, which the backup lacks. The backup is synced, the two copies swap names, and the
// directory is synced. The swap is a link and two renames, so the file's name never goes away.
//
// Whenever a process dies or the power fails, the file therefore holds the whole old text or
// the whole new one, and no reader needs to know of this or to repair anything. The backup
// is one change behind. A crash during a change may leave it torn or missing, and may leave
// NAME.link, so a Pair is never resumed: [NewPair] makes both copies afresh.
//
// Calls for one path must not overlap. After an error a Pair is of no more use.
type Pair struct {
	fs   vfs.FS
	path string
	size int64
	// lacked is the last change, which only the file has. It is empty if the copies are equal.
	lacked []Patch
	// The marks are the bytes last written to each copy. With the size they show whether
	// someone else has put another text there.
	fileMark, backupMark Patch
}

// NewPair replaces path and its backup with data durably, creating their directory if need be.
func NewPair(fs vfs.FS, path string, data []byte) (*Pair, error) {
	err := vfs.MkdirAll(fs, filepath.Dir(path))
	if err == nil {
		// The file goes first, as the backup may be the only copy that Load accepts.
		err = vfs.WriteFile(fs, path, data)
	}
	if err != nil {
		return nil, fmt.Errorf("save %s: %w", path, err)
	}
	mark := Patch{Text: data}.mark()
	p := &Pair{fs: fs, path: path, size: int64(len(data)), fileMark: mark, backupMark: mark}
	if vfs.WriteFile(fs, path+backupSuffix, data) != nil {
		p.size = -1 // data is saved, and the older backup must not be patched
	}
	return p, nil
}

func (p Patch) mark() Patch {
	return Patch{p.Offset, bytes.Clone(p.Text[:min(len(p.Text), markSize)])}
}

// Apply makes all of some patches durable, or none. They lie within the file, and a later
// one may overwrite an earlier one. The Pair keeps them until the next call.
func (p *Pair) Apply(patches []Patch) error {
	if len(patches) == 0 {
		return nil
	}
	err := p.patchBackup(slices.Concat(p.lacked, patches))
	if err == nil {
		err = p.swap()
	}
	if err != nil {
		return fmt.Errorf("save %s: %w", p.path, err)
	}
	p.lacked = patches
	p.fileMark, p.backupMark = patches[len(patches)-1].mark(), p.fileMark
	return nil
}

func (p *Pair) patchBackup(patches []Patch) (err error) {
	backup, err := p.fs.Edit(p.path + backupSuffix)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrCannotPatch, err)
	}
	defer func() { err = errors.Join(err, backup.Close()) }()
	if !p.isOurs(backup) {
		return fmt.Errorf("%w: its backup is not as this process left it", ErrCannotPatch)
	}
	for _, patch := range patches {
		if _, err := backup.WriteAt(patch.Text, patch.Offset); err != nil {
			return err
		}
	}
	return backup.Sync()
}

func (p *Pair) isOurs(backup vfs.File) bool {
	if size, err := backup.Size(); err != nil || size != p.size {
		return false
	}
	found := make([]byte, len(p.backupMark.Text))
	_, err := backup.ReadAt(found, p.backupMark.Offset)
	return err == nil && bytes.Equal(found, p.backupMark.Text)
}

func (p *Pair) swap() error {
	backup, link := p.path+backupSuffix, p.path+linkSuffix
	if err := p.fs.Remove(link); err != nil {
		return err
	}
	if err := p.fs.Link(p.path, link); err != nil { // some file systems have no hard links
		return fmt.Errorf("%w: %w", ErrCannotPatch, err)
	}
	if err := p.fs.Rename(backup, p.path); err != nil {
		return err
	}
	_ = p.fs.Rename(link, backup) // without a backup, the next change is written whole
	return p.fs.SyncDir(filepath.Dir(p.path))
}
