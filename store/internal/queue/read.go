package queue

import (
	"errors"
	"fmt"
	"sync"

	"github.com/goddard-mq/goddard/store/vfs"
)

// ErrDropped means that the queue was deleted during the read.
var ErrDropped = errors.New("the queue was deleted")

// openFiles bounds the descriptors that are kept for readers behind the tails.
const openFiles = 128

// handle keeps a descriptor for whichever queue with its hash was read last.
type handle struct {
	mu    sync.Mutex
	queue *Queue
	start int64
	file  vfs.File
}

func (h *handle) close() {
	if h.file != nil {
		_ = h.file.Close() // only read
	}
	h.queue, h.file = nil, nil
}

// Read fills the start of buf with at least one visible entry from offset on,
// and returns that part. With cached it returns vfs.ErrNotCached rather than wait for the disk.
func (q *Queue) Read(buf []byte, offset int64, cached bool) ([]byte, error) {
	q.mu.Lock()
	if q.dropped {
		q.mu.Unlock()
		return nil, ErrDropped
	}
	end := min(q.visible, offset+int64(len(buf)/EntrySize))
	if offset >= q.written {
		buf = q.tail.appendTo(buf[:0], int(offset-q.written), int(end-q.written))
		q.mu.Unlock()
		return buf, nil
	}
	buf = buf[:(min(end, q.written, q.set.FileEnd(offset))-offset)*EntrySize]
	q.mu.Unlock()

	err := q.readFile(buf, offset, cached)
	q.mu.Lock()
	dropped := q.dropped
	q.mu.Unlock()
	switch {
	case dropped: // the path may by now be a new queue's
		q.set.closeHandle(q)
		return nil, ErrDropped
	case errors.Is(err, vfs.ErrNotCached):
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("read entry %d of %s: %w", offset, q.Path(offset), err)
	}
	return buf, nil
}

func (q *Queue) readFile(buf []byte, offset int64, cached bool) (err error) {
	h := &q.set.handles[q.serial%openFiles]
	if h.mu.TryLock() {
		defer h.mu.Unlock()
	} else { // its holder may be waiting for the disk
		h = new(handle)
		defer h.close()
	}
	start := q.set.fileStart(offset)
	if h.queue != q || h.start != start {
		h.close()
		if h.file, err = q.set.fs.Open(q.Path(offset)); err != nil {
			return err
		}
		h.queue, h.start = q, start
	}
	if cached {
		return h.file.ReadCached(buf, (offset-start)*EntrySize)
	}
	_, err = h.file.ReadAt(buf, (offset-start)*EntrySize)
	return err
}

// closeHandle closes the descriptor kept for q. One that is in use is left to its reader.
func (s *Set) closeHandle(q *Queue) {
	if h := &s.handles[q.serial%openFiles]; h.mu.TryLock() {
		if h.queue == q {
			h.close()
		}
		h.mu.Unlock()
	}
}

// Close releases the descriptors. It does not write.
func (s *Set) Close() {
	for i := range s.handles {
		h := &s.handles[i]
		h.mu.Lock()
		h.close()
		h.mu.Unlock()
	}
}
