package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

func (p *plan) checkMachine() error {
	if _, err := anonymousMemory(os.Getpid()); err != nil {
		return fmt.Errorf("this kernel's /proc gives no RssAnon: %w", err)
	}
	var fs unix.Statfs_t
	if err := unix.Statfs(p.dir, &fs); err != nil {
		return fmt.Errorf("-dir %s: %w", p.dir, err)
	}
	if fs.Type == unix.TMPFS_MAGIC {
		return fmt.Errorf("%s is in memory, where a sync costs nothing: give -dir a folder on a disk", p.dir)
	}
	if free, err := freeDisk(p.dir); err != nil || free < p.diskNeeded() {
		return errors.Join(err, fmt.Errorf("%s has %d MiB to spare, and the run needs %d: give -dir", p.dir, free>>20, p.diskNeeded()>>20))
	}
	return nil
}

// freeDisk leaves out the last tenth of the disk, in which Java refuses sends.
func freeDisk(dir string) (uint64, error) {
	var fs unix.Statfs_t
	err := unix.Statfs(dir, &fs)
	kept := (fs.Blocks - fs.Bfree + fs.Bavail) / 10
	return (max(fs.Bavail, kept) - kept) * uint64(fs.Bsize), err
}

// evict takes the files under a folder out of the page cache. They must have been synced.
func evict(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return nil //nolint:nilerr // a temporary file may have gone
		}
		if f, err := os.Open(path); err == nil {
			return errors.Join(unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED), f.Close())
		}
		return nil
	})
}

func syncDisk(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(f.Fd())), f.Close())
}

// touchMemory has the machine use some memory, and free it again.
func touchMemory(size int) error {
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return err
	}
	_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // so that they are freed in whole blocks
	for at := 0; at < size; at += os.Getpagesize() {
		memory[at] = 1
	}
	return unix.Munmap(memory)
}
