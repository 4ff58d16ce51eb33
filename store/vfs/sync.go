package vfs

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"runtime"
	"syscall"
)

// ErrSync marks the failure of a sync. The system may have dropped the unsynced
// bytes, so a later success would prove nothing about them.
var ErrSync = errors.New("sync failed")

// SyncError adds ErrSync to what a sync returned, unless the sync never began
// for want of a descriptor.
func SyncError(err error) error {
	if err == nil || errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrSync, err)
}

// SyncFile makes the file at path durable.
func SyncFile(fsys FS, path string) error {
	f, err := fsys.Edit(path)
	if err != nil {
		return err
	}
	return errors.Join(SyncError(f.Sync()), f.Close())
}

// SyncDirAndName makes the names in dir durable, and dir's own, which a killed
// process may have made and not synced.
func SyncDirAndName(fsys FS, dir string) error {
	err := fsys.SyncDir(dir)
	if err == nil {
		err = fsys.SyncDir(filepath.Join(dir, ".."))
		if errors.Is(err, fs.ErrPermission) {
			return nil // then someone else made dir
		}
	}
	return SyncError(err)
}

// IsFull reports whether err means that the disk or a quota has no room.
func IsFull(err error) bool {
	const handleDiskFull, diskFull = syscall.Errno(39), syscall.Errno(112)
	if runtime.GOOS == "windows" && (errors.Is(err, handleDiskFull) || errors.Is(err, diskFull)) {
		return true
	}
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}
