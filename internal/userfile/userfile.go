// Package userfile owns goddard/users.json under a store's root, which holds the
// users and policies of ACL 2.0, and knows whether it is behind Java's copy of them.
//
// Java keeps its own in two RocksDB folders, whose content Goddard cannot read. It
// can read how many changes each has seen, and the file records those counts as
// they were when its users were imported.
package userfile

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/store/vfs"
)

const (
	version = 1
	// MaxSize limits the file, so that a list of all its users or policies fits in a frame.
	MaxSize = 8 << 20
)

// ErrNotImported means that Java's folders hold users or changes that the file lacks.
var ErrNotImported = errors.New("the store has users and policies of Java's that have not been imported")

// File is the content of the file.
type File struct {
	Version int32       `fastjson:"version"`
	Java    Marks       `fastjson:"java"`
	Users   []body.User `fastjson:"users"`
	ACLs    []body.ACL  `fastjson:"acls"`
}

// Path returns where the file of the store at root is.
func Path(root string) string { return filepath.Join(root, "goddard", "users.json") }

// Load reads the file of the store at root, which is empty if there is none. It
// changes nothing, and fails with ErrNotImported rather than leave Java's users out.
//
// There is no backup to fall back on: an older copy would let a removed user in again.
func Load(fsys vfs.FS, root string) (*File, error) {
	f, path := new(File), Path(root)
	data, err := vfs.ReadFile(fsys, path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, err
	case fastjson.Unmarshal(data, f) != nil: // whose error could quote a password
		return nil, fmt.Errorf("%s is damaged: restore it, or remove it to start without its users", path)
	case f.Version != version:
		return nil, fmt.Errorf("%s has format version %d, and this Goddard reads %d", path, f.Version, version)
	}
	now, err := ReadMarks(fsys, root)
	if err == nil && (now == Marks{} || now == f.Java) {
		return f, nil
	}
	cause, flag := "Java keeps them in RocksDB, which Goddard cannot read", ""
	if f.Version != 0 {
		cause, flag = "Java has changed its own since "+path+" was made", " --replace"
	}
	if err != nil {
		cause = err.Error()
	}
	return nil, fmt.Errorf("%w: %s. While Java's broker runs on this store, run `goddard admin import-users --broker HOST:PORT --store %s%s`. "+
		"To start without Java's, move config/users and config/acls out of the store", ErrNotImported, cause, root, flag)
}

// Save replaces the file durably. Only its owner can read it.
func (f *File) Save(fsys vfs.FS, root string) error {
	f.Version = version
	data, path := fastjson.Marshal(f), Path(root)
	if len(data) > MaxSize {
		return fmt.Errorf("users and policies would take %d bytes, and the limit is %d MiB", len(data), MaxSize>>20)
	}
	err := vfs.MkdirAll(fsys, filepath.Dir(path))
	if err == nil {
		err = vfs.WritePrivate(fsys, path, data)
	}
	if err != nil {
		return fmt.Errorf("save %s: %w", path, err)
	}
	return nil
}
