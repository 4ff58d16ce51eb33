// Package vfs is the seam between Goddard and the disk. [OS] is the real disk;
// package crashfs is one that can fail and lose power.
//
// Nothing is durable until it is synced: a file's bytes by [File.Sync], a name
// in a directory by [FS.SyncDir]. Maps are read-only, so that a full disk is an
// error from a write and never a signal.
package vfs

import (
	"errors"
	"io"
)

var (
	// ErrLocked means that another process, or another open file, holds the lock.
	ErrLocked = errors.New("locked by another process")
	// ErrNotCached means that a read would have had to wait for the disk.
	ErrNotCached = errors.New("not in the page cache")
)

// FS is a file system. Its errors match fs.ErrNotExist and fs.ErrExist.
type FS interface {
	// Open opens an existing file for reading only.
	Open(path string) (File, error)
	// Edit opens an existing file for reading and writing.
	Edit(path string) (File, error)
	// Create makes a new, sparse file of the given size. Where the system
	// allows, the name never appears with another size, since Java refuses to
	// start beside a short segment.
	Create(path string, size int64) (File, error)
	// Lock opens path, creating it if need be, and takes the write lock on its
	// first byte that a JVM takes too. Closing the file releases it.
	Lock(path string) (File, error)
	// Mkdir makes one directory.
	Mkdir(path string) error
	// List returns a directory's entries by name, following symbolic links.
	List(dir string) ([]Entry, error)
	// Rename replaces to with from.
	Rename(from, to string) error
	// Link gives the file at from a second name, which must be free.
	Link(from, to string) error
	// Remove deletes a file or a whole directory. A missing one is no error.
	Remove(path string) error
	// SyncDir makes the names in dir durable.
	SyncDir(dir string) error
	// SyncAll makes the whole file system that holds dir durable, or returns
	// errors.ErrUnsupported.
	SyncAll(dir string) error
}

// Entry is a name in a directory.
type Entry struct {
	Name string
	Size int64 // of a file
	Dir  bool
}

// File is an open file. Its methods may be called concurrently.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	// ReadCached fills p from the page cache or returns ErrNotCached. Where the
	// system can't tell, it is an ordinary read.
	ReadCached(p []byte, off int64) error
	// Extent returns the first range at or after off that may hold bytes other
	// than zero, or an empty range.
	Extent(off int64) (start, end int64, err error)
	Size() (int64, error)
	// Sync makes the file's bytes and size durable. After a failure the
	// unsynced bytes may be lost for good, whatever a later Sync returns.
	Sync() error
	// StartWriteback has the system begin to write a range, if it can. It promises nothing,
	// and leaves any failure for Sync.
	StartWriteback(off, n int64)
	// Reserve has the system set disk aside for a range within the file, if it can. That
	// changes none of its bytes.
	Reserve(off, n int64)
	// Map maps the whole file, which must not be empty, for reading.
	Map() (Mapping, error)
}

// Mapping is a read-only view of a file that follows writes to it.
type Mapping interface {
	io.Closer
	Bytes() []byte
	// Resident reports whether a range can be read without waiting for the disk.
	Resident(off, n int64) bool
}
