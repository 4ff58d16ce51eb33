package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/goddard-mq/goddard/store/internal/commitlog"
)

// indexStep is how much log is indexed under one hold of the lock.
const indexStep = 1 << 20

// indexer follows the appenders. It takes their pendingKeys, and reads the log where there
// are none. So little waits for it in memory, and a lost index is rebuilt by the same path.
type indexer struct {
	scanner *commitlog.Scanner // nil once the store is closed
	hashes  []int32
	run     keyRun
}

// catchUpIndex indexes every record that is visible now.
func (s *Store) catchUpIndex(ctx context.Context) error {
	for target := s.visible.Load(); ; {
		s.indexMu.Lock()
		// Truncate may have lowered the mark.
		target = min(target, s.visible.Load())
		done, err := s.indexSome(target)
		s.indexMu.Unlock()
		if done || err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return fmt.Errorf("wait for the key index: %w", err)
		}
	}
}

func (s *Store) indexSome(target int64) (done bool, err error) {
	x, in := s.index, &s.indexer
	if in.scanner == nil {
		return true, ErrClosed
	}
	if err := s.flushIndex(); err != nil || x.Next() >= target {
		return true, err
	}
	if err := s.failed(); err != nil {
		return true, err
	}
	x.Advance(s.log.Start())
	// After a Truncate and more appends, the target may lie in mid-record. The mark may also
	// have gone back to before it.
	limit, from := s.visible.Load(), x.Next()
	if err := s.indexPending(limit); err != nil {
		return true, s.classify(err)
	} else if x.Next() > from {
		return x.Next() >= target, x.Flush()
	}
	in.scanner.MoveTo(from)
	defer in.scanner.Close()
	for stop := min(target, limit, x.Next()+indexStep); x.Next() < stop; {
		v, err := in.scanner.Next(limit)
		if v == nil && (errors.Is(err, commitlog.ErrNoRecord) || err == nil && in.scanner.Offset() < limit) {
			err = s.skipDamage(limit)
		}
		if err != nil {
			return true, err
		}
		if v != nil {
			d := derive(v)
			in.hashes = d.appendHashes(in.hashes[:0])
			if err := x.Add(s.log.FrameStart(v.LogOffset()), v.LogOffset(), v.StoreTime(), in.hashes); err != nil {
				return true, s.classify(err)
			}
		}
		x.Advance(in.scanner.Offset())
	}
	return x.Next() >= target, x.Flush()
}

// flushIndex runs under indexMu. A Truncate that failed may have rewound the index and
// not the checkpoint, and a flush would then erase entries that the checkpoint promises.
func (s *Store) flushIndex() error {
	if err := s.failed(); err != nil && !s.index.Flushed() {
		return err
	}
	return s.index.Flush()
}

// skipDamage moves the indexer to the next whole record, so that damage costs only its own keys.
func (s *Store) skipDamage(target int64) error {
	at := s.indexer.scanner.Offset()
	next, err := s.log.FindFrame(at+1, target)
	if err != nil {
		return err
	}
	s.cfg.Log.Error("the key index leaves out a damaged part of the log", "file", s.log.Path(at), "offset", at, "bytes", next-at)
	s.indexer.scanner.MoveTo(next)
	return nil
}
