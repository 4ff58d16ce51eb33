package main

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

func (p plan) checkMachine() error {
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
	// Java refuses sends once a disk is 90% full.
	block := uint64(fs.Bsize)
	free, size := fs.Bavail*block, (fs.Blocks-fs.Bfree+fs.Bavail)*block
	if need := p.diskNeeded() + size/10; free < need {
		return fmt.Errorf("%s has %d MiB free, and the run needs %d: lower -count and -warmup, or give -dir", p.dir, free>>20, need>>20)
	}
	return nil
}

func syncDisk(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(f.Fd())), f.Close())
}
