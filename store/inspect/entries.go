package inspect

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/internal/queue"
	"github.com/goddard-mq/goddard/store/vfs"
)

func queuePath(root string, id store.QueueID) string {
	return filepath.Join(root, queueDir, id.Topic, strconv.Itoa(int(id.Queue)))
}

func compareIDs(a, b store.QueueID) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Queue, b.Queue))
}

// list takes a missing directory for an empty one.
func list(fsys vfs.FS, dir string) ([]vfs.Entry, error) {
	entries, err := fsys.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}

// ListQueues returns those that have a directory, in order.
func ListQueues(fsys vfs.FS, dir string) (ids []store.QueueID, err error) {
	topics, err := list(fsys, dir)
	for _, topic := range topics {
		if !topic.Dir || !queue.SafeTopic(topic.Name) || topic.Name == "lost+found" {
			continue
		}
		queues, err := list(fsys, filepath.Join(dir, topic.Name))
		if err != nil {
			return nil, err
		}
		for _, e := range queues {
			if n, err := strconv.ParseUint(e.Name, 10, 31); err == nil && e.Dir && strconv.FormatUint(n, 10) == e.Name {
				ids = append(ids, store.QueueID{Topic: topic.Name, Queue: int32(n)})
			}
		}
	}
	slices.SortFunc(ids, compareIDs)
	return ids, err
}

// entries reads one queue's files as they are, through a buffer. It keeps no
// descriptor, since every queue may have one.
type entries struct {
	s     *Store
	id    store.QueueID
	ahead int64 // how many to read at once
	from  int64
	buf   []byte
}

func (s *Store) perFile() int64 { return s.Config.QueueFileSize / queue.EntrySize }

func (e *entries) path(n int64) string {
	return filepath.Join(queuePath(e.s.Config.Root, e.id), vfs.OffsetName((n-n%e.s.perFile())*queue.EntrySize))
}

// at returns entry n, which is all zeros if its file is missing or short.
func (e *entries) at(n int64) (queue.Entry, error) {
	if n < e.from || n >= e.from+int64(len(e.buf)/queue.EntrySize) {
		if err := e.fill(n); err != nil {
			return queue.Entry{}, err
		}
	}
	return queue.Decode(e.buf[(n-e.from)*queue.EntrySize:]), nil
}

func (e *entries) fill(n int64) error {
	within := n % e.s.perFile()
	size := int(min(e.ahead, e.s.perFile()-within) * queue.EntrySize)
	e.from, e.buf = n, slices.Grow(e.buf[:0], size)[:size]
	clear(e.buf)
	f, err := e.s.fs.Open(e.path(n))
	if err == nil {
		_, err = f.ReadAt(e.buf, within*queue.EntrySize)
		_ = f.Close() // only read
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// isBlank reports whether an entry is one at which Java ends a queue.
func isBlank(e queue.Entry) bool { return e.Offset < 0 || e.Size <= 0 }

// isPadding reports whether it lies before the first of a queue that starts past 0.
func isPadding(e queue.Entry) bool { return e.Offset == 0 && e.Size == 1<<31-1 }
