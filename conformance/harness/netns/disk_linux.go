package netns

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// MountDisk puts an empty file system of that many bytes, in memory, at [DiskDir].
// Only this process and its children see it.
func MountDisk(size int64) error {
	if !Inside() {
		return errOutside
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("keep the namespace's mounts from the real machine: %w", err)
	}
	if err := unix.Mount("tmpfs", DiskDir, "tmpfs", 0, fmt.Sprint("size=", size)); err != nil {
		return fmt.Errorf("mount a tmpfs at %s: %w", DiskDir, err)
	}
	return nil
}

// FillDisk adds a file to the disk of [MountDisk], so that this percentage of it is in use.
func FillDisk(percent int) error {
	var disk unix.Statfs_t
	if err := unix.Statfs(DiskDir, &disk); err != nil {
		return err
	}
	if !Inside() || disk.Type != unix.TMPFS_MAGIC {
		return fmt.Errorf("%s is not a disk that this process has mounted", DiskDir)
	}
	blocks := int64(disk.Bfree) - int64(disk.Blocks)*int64(100-percent)/100
	file, err := os.CreateTemp(DiskDir, "filler-")
	if err != nil {
		return err
	}
	if err := errors.Join(unix.Fallocate(int(file.Fd()), 0, 0, blocks*int64(disk.Bsize)), file.Close()); err != nil { //nolint:unconvert // Bsize is narrower on 32-bit machines.
		return fmt.Errorf("fill %s: %w", DiskDir, err)
	}
	return nil
}
