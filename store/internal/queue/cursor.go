package queue

import (
	"sort"
	"sync"

	"github.com/goddard-mq/goddard/store/vfs"
)

const (
	blockEntries = 128
	sectorSize   = 512
)

var blocks = sync.Pool{New: func() any { return new([blockEntries * EntrySize]byte) }}

// cursor reads a queue's files a block at a time. After its first error every entry is zero.
type cursor struct {
	queue *Queue
	err   error

	file  vfs.File
	start int64 // of the open file

	block    *[blockEntries * EntrySize]byte
	from, to int64 // the offsets in block
}

func (c *cursor) close() {
	c.closeFile()
	if c.block != nil {
		blocks.Put(c.block)
		c.block, c.to = nil, 0
	}
}

func (c *cursor) closeFile() {
	if c.file != nil {
		_ = c.file.Close() // only read
		c.file = nil
	}
}

func (c *cursor) open(offset int64) bool {
	if start := c.queue.set.fileStart(offset); c.err == nil && (c.file == nil || c.start != start) {
		c.closeFile()
		c.file, c.err = c.queue.set.fs.Open(c.queue.Path(offset))
		c.start = start
	}
	return c.err == nil
}

func (c *cursor) entry(offset int64) Entry {
	if (offset < c.from || offset >= c.to) && c.open(offset) {
		if c.block == nil {
			c.block = blocks.Get().(*[blockEntries * EntrySize]byte)
		}
		c.from = offset - (offset-c.start)%blockEntries
		c.to = min(c.from+blockEntries, c.queue.set.FileEnd(offset))
		_, c.err = c.file.ReadAt(c.block[:(c.to-c.from)*EntrySize], (c.from-c.start)*EntrySize)
	}
	if c.err != nil {
		return Entry{}
	}
	return Decode(c.block[(offset-c.from)*EntrySize:])
}

// dataEnd returns an offset past which the file at start holds no entry that
// counts, so that a search need not read its holes.
func (c *cursor) dataEnd(start int64) int64 {
	var end int64
	if c.open(start) {
		_, end, c.err = c.file.Extent(0)
	}
	return min(start+max(1, (end+EntrySize-1)/EntrySize), c.queue.set.FileEnd(start))
}

// search returns the first offset in (from, to) whose record does not end by
// logOffset, or to. The record at from does.
func (c *cursor) search(from, to, logOffset int64) int64 {
	return from + 1 + int64(sort.Search(int(to-from-1), func(i int) bool {
		offset := from + 1 + int64(i)
		e := c.entry(offset)
		if !e.endsBy(logOffset) {
			return true
		}
		// If the first of two sectors was lost, the entry's log offset shrank.
		if at := offset % c.queue.set.perFile * EntrySize; at%sectorSize+EntrySize > sectorSize {
			return !c.entry(offset - 1).endsBy(e.Offset)
		}
		return false
	}))
}
