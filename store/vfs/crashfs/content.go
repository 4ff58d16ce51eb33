package crashfs

import (
	"maps"
	"slices"
)

const (
	// sparseFrom is the size from which a new file takes memory only for what is written to it.
	sparseFrom = 16 << 20
	pageSize   = 4096
)

// content is a file's bytes: one slice, or the pages that have been written.
type content struct {
	size  int
	whole []byte
	pages map[int]*[pageSize]byte // nil once whole is used
}

func newContent(size int) content {
	if size >= sparseFrom {
		return content{size: size, pages: map[int]*[pageSize]byte{}}
	}
	return content{size: size, whole: make([]byte, size)}
}

// readAt returns how many bytes the file has for p.
func (c *content) readAt(p []byte, off int) int {
	p = p[:max(0, min(len(p), c.size-off))]
	if c.pages == nil {
		return copy(p, c.whole[min(off, c.size):])
	}
	clear(p)
	for at := 0; at < len(p); at += pageSize - (off+at)%pageSize {
		if page := c.pages[(off+at)/pageSize]; page != nil {
			copy(p[at:], page[(off+at)%pageSize:])
		}
	}
	return len(p)
}

// writeAt drops what lies past the size.
func (c *content) writeAt(p []byte, off int) {
	p = p[:max(0, min(len(p), c.size-off))]
	if c.pages == nil {
		copy(c.whole[min(off, c.size):], p)
		return
	}
	for at := 0; at < len(p); at += pageSize - (off+at)%pageSize {
		n := (off + at) / pageSize
		if c.pages[n] == nil {
			c.pages[n] = new([pageSize]byte)
		}
		copy(c.pages[n][(off+at)%pageSize:], p[at:])
	}
}

func (c *content) resize(size int) {
	if size != c.size {
		c.whole = append(c.bytes(), make([]byte, max(0, size-c.size))...)[:size]
		c.size = size
	}
}

// bytes returns a slice that follows later writes.
func (c *content) bytes() []byte {
	if c.pages != nil {
		c.whole = make([]byte, c.size)
		c.readAt(c.whole, 0)
		c.pages = nil
	}
	return c.whole
}

// extent returns the first range at or after off that may have been written.
func (c *content) extent(off int) (start, end int) {
	if c.pages == nil {
		return off, max(off, c.size)
	}
	start = max(off, c.size)
	for n := range c.pages {
		if (n+1)*pageSize > off {
			start = min(start, max(off, n*pageSize))
		}
	}
	end = start
	for end < c.size && c.pages[end/pageSize] != nil {
		end = min(c.size, end+pageSize-end%pageSize)
	}
	return start, end
}

func (c *content) clone() content {
	twin := content{c.size, slices.Clone(c.whole), maps.Clone(c.pages)}
	for n, page := range twin.pages {
		twin.pages[n] = new(*page)
	}
	return twin
}
