package vfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// linkSized sizes a file that has no name, then names it. On any failure the
// caller creates the file in place, which reports the cause.
func linkSized(path string, size int64) bool {
	fd, err := unix.Open(filepath.Dir(path), unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, fileMode)
	if err != nil {
		return false
	}
	defer unix.Close(fd) //nolint:errcheck // nothing was written
	return unix.Ftruncate(fd, size) == nil &&
		unix.Linkat(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(fd), unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW) == nil
}

func syncAll(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	if err = unix.Syncfs(int(d.Fd())); err != nil {
		err = &fs.PathError{Op: "syncfs", Path: dir, Err: err}
	}
	return errors.Join(err, d.Close())
}

func (f osFile) Sync() error {
	for {
		err := unix.Fdatasync(int(f.Fd()))
		if err == nil {
			return nil
		}
		if !errors.Is(err, unix.EINTR) {
			return &fs.PathError{Op: "fdatasync", Path: f.Name(), Err: err}
		}
	}
}

func (f osFile) StartWriteback(off, n int64) {
	_ = unix.SyncFileRange(int(f.Fd()), off, n, unix.SYNC_FILE_RANGE_WRITE)
}

func (f osFile) Reserve(off, n int64) {
	_ = unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_KEEP_SIZE, off, n)
}

func (f osFile) ReadCached(p []byte, off int64) error {
	// It does not wait, so the scheduler need not know of it.
	// unix.Preadv2 allocates. The offset goes in two words, the second of which a 64-bit kernel ignores.
	iov := unix.Iovec{Base: unsafe.SliceData(p)}
	iov.SetLen(len(p))
	n, _, errno := unix.RawSyscall6(unix.SYS_PREADV2, f.Fd(), uintptr(unsafe.Pointer(&iov)), 1, uintptr(off), uintptr(off>>32), unix.RWF_NOWAIT)
	switch {
	case errno == 0 && int(n) == len(p):
		return nil
	case errno == 0, errno == unix.EAGAIN:
		return ErrNotCached
	}
	_, err := f.ReadAt(p, off)
	return err
}

func mincore(b []byte, pages *[residentPages]byte) bool {
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)), uintptr(unsafe.Pointer(pages)))
	return errno == 0
}

// setLock ties the lock to the open file. A plain F_SETLK lock is lost when the
// process closes any descriptor of the file, and flock doesn't exclude a JVM.
const setLock = unix.F_OFD_SETLK

func blockSize(s *unix.Statfs_t) int64 { return int64(s.Frsize) } //nolint:unconvert // it is narrower on some processors
