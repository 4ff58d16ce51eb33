package main

import (
	"context"
	"errors"
	"fmt"
	"os"
)

// A filler keeps the page cache full, as it is on a broker that has been running for some
// minutes, so that every server gets its pages by reclaiming old ones.
//
// Otherwise the order of the servers decides their rates. A virtual machine hands free
// memory back to its host, and the first touch of such a page costs several times what a
// send does. Whichever server starts just after a store was deleted is spared that.
//
// The filler's pages are the holes of a sparse file, and take no disk.
type filler struct {
	file *os.File
	size int64
}

func newFiller(dir string) (*filler, error) {
	file, err := os.CreateTemp(dir, "filler")
	return &filler{file: file}, err
}

// fill reads as much as is free. A nil filler does nothing.
func (f *filler) fill(ctx context.Context) error {
	if f == nil {
		return nil
	}
	var kib int64
	if _, err := fmt.Sscan(procValue("/proc/meminfo", "MemFree"), &kib); err != nil {
		return fmt.Errorf("read MemFree: %w", err)
	}
	chunk, at := make([]byte, 1<<20), f.size
	f.size += kib >> 10 << 20
	err := f.file.Truncate(f.size)
	for ; at < f.size && err == nil; at += int64(len(chunk)) {
		_, err = f.file.ReadAt(chunk, at)
		err = errors.Join(err, ctx.Err())
	}
	return err
}
