package store

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/internal/commitlog"
	"github.com/goddard-mq/goddard/store/vfs"
)

// Limits on all the cut files together.
const (
	maxCutBytes = 1 << 30
	maxCutFiles = 64
)

const (
	cutPrefix = "cut-"
	// cutDraft is the name of a cut file until it is whole and durable.
	cutDraft  = "cut.tmp"
	cutBuffer = 256 << 10
)

// A cutFile is goddard/cut-OFFSET-N. It holds the whole records that one cut took out of
// the log from OFFSET on, end to end and with no framing. N counts the cuts. The store
// never reads the records again: they are for an operator, who may send them again.
//
// The file is written as cutDraft, synced, and renamed, and only then is the log cut. So
// a crash leaves each record in the log, in a whole file, or in both. In the last case
// the cut is made again, and finds its file. The oldest files go just before the rename,
// which keeps the limits and loses no file to a cut that cannot be saved.
//
// Of a cut that is larger than the limit, the newest records are kept. Such a cut is
// that of a whole epoch, whose older records the master has too.
type cutFile struct {
	name                 string
	offset, number, size int64
}

// A cutTail is the part of the log that is about to be cut.
type cutTail struct {
	to      int64 // where its last record ends
	records int64
	// The records from keptFrom on fit the limit.
	keptFrom, keptRecords, keptBytes int64
	checksum                         uint32 // of those
}

// CutRecords returns how many whole records have been cut from the log since Open began.
func (s *Store) CutRecords() int64 { return s.cutRecords.Load() }

// eachRecordIn visits the whole records between two log offsets, and passes over damage.
func (s *Store) eachRecordIn(from, to int64, visit func(message.View) error) error {
	for at := from; at < to; at++ {
		limit := min(to, at+s.log.Room(at))
		start, err := s.log.FindFrame(at, limit)
		if err != nil {
			return err
		}
		at, err = s.scan(start, limit, visit)
		if err == nil {
			at = limit - 1
		} else if !errors.Is(err, commitlog.ErrNoRecord) {
			return err
		}
	}
	return nil
}

// eachMessageIn is eachRecordIn without a ledger's markers, which nobody need send again.
func (s *Store) eachMessageIn(from, to int64, visit func(message.View) error) error {
	return s.eachRecordIn(from, to, func(v message.View) error {
		if IsMarker(v) {
			return nil
		}
		return visit(v)
	})
}

// measureTail reads the records between two log offsets.
func (s *Store) measureTail(from, to int64) (cutTail, error) {
	tail := cutTail{to: to, keptFrom: max(from, to-s.cfg.cutBytes)}
	err := s.eachMessageIn(from, to, func(v message.View) error {
		tail.records++
		if s.log.FrameStart(v.LogOffset()) >= tail.keptFrom {
			tail.keptRecords++
			tail.keptBytes += int64(len(v))
			tail.checksum = crc32.Update(tail.checksum, crc32.IEEETable, v)
		}
		return nil
	})
	return tail, err
}

// keepCut saves the whole records between two log offsets before the log is cut at the
// boundary end, and logs that. reason completes "messages are cut from the log because".
func (s *Store) keepCut(end, from, to int64, reason string) error {
	tail, err := s.measureTail(from, to)
	if err != nil || tail.records == 0 {
		return err
	}
	path, err := s.saveTail(end, tail)
	if err != nil {
		return fmt.Errorf("keep a copy of the %d messages from log offset %d on, which need %d bytes in %s: %w",
			tail.records, end, tail.keptBytes, s.path(ownDir), err)
	}
	s.cutRecords.Add(tail.records)
	details := []any{"messages", tail.records, "fromOffset", end, "toOffset", to, "file", path, "command", DumpCommand(path)}
	if lost := tail.records - tail.keptRecords; lost > 0 {
		details = append(details, "oldestNotKept", lost, "limitBytes", s.cfg.cutBytes)
	}
	s.cfg.Log.Error("messages are cut from the log because "+reason+"; the command prints them, so that you can send them again", details...)
	return nil
}

// saveTail returns the path of the cut file that has the tail.
func (s *Store) saveTail(end int64, tail cutTail) (string, error) {
	fsys, draft := s.cfg.FS, s.path(ownDir, cutDraft)
	files, err := s.cutFiles()
	if err != nil {
		return "", err
	}
	number := int64(1)
	if len(files) > 0 {
		newest := files[len(files)-1]
		if newest.offset == end && s.fileHolds(newest, tail) {
			return s.path(ownDir, newest.name), fsys.SyncDir(s.path(ownDir))
		}
		number = newest.number + 1
	}
	path := s.path(ownDir, fmt.Sprintf("%s%s-%d", cutPrefix, vfs.OffsetName(end), number))
	err = s.writeDraft(draft, tail)
	if err == nil {
		err = s.makeRoomForCut(files, tail.keptBytes)
	}
	if err == nil {
		err = fsys.Rename(draft, path)
	}
	if err != nil {
		return "", errors.Join(err, fsys.Remove(draft))
	}
	return path, fsys.SyncDir(s.path(ownDir))
}

func (s *Store) writeDraft(path string, tail cutTail) error {
	if err := s.cfg.FS.Remove(path); err != nil {
		return err
	}
	// A cut that fails is tried again and again, and must not fill the disk each time.
	if disk, err := s.measure(s.path(ownDir)); err == nil && disk.Free < tail.keptBytes {
		return ErrFull
	}
	f, err := s.cfg.FS.Create(path, 0)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(io.NewOffsetWriter(f, 0), cutBuffer)
	err = s.eachMessageIn(tail.keptFrom, tail.to, func(v message.View) error {
		_, err := out.Write(v)
		return err
	})
	if err == nil {
		err = out.Flush()
	}
	if err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

// makeRoomForCut removes the oldest files until one more, of size bytes, is within the limits.
func (s *Store) makeRoomForCut(files []cutFile, size int64) error {
	for _, file := range files {
		size += file.size
	}
	for ; len(files) >= maxCutFiles || size > s.cfg.cutBytes; files = files[1:] {
		path := s.path(ownDir, files[0].name)
		s.cfg.Log.Warn("deleting the oldest file of cut messages, to make room for a new one", "file", path)
		if err := s.cfg.FS.Remove(path); err != nil {
			return err
		}
		size -= files[0].size
	}
	return nil
}

// cutFiles lists them, the oldest first.
func (s *Store) cutFiles() (files []cutFile, _ error) {
	entries, err := s.cfg.FS.List(s.path(ownDir))
	for _, e := range entries {
		rest, isCut := strings.CutPrefix(e.Name, cutPrefix)
		offsetText, numberText, _ := strings.Cut(rest, "-")
		offset, hasOffset := vfs.ParseOffsetName(offsetText)
		number, badNumber := strconv.ParseUint(numberText, 10, 62)
		if isCut && hasOffset && badNumber == nil && !e.Dir {
			files = append(files, cutFile{e.Name, offset, int64(number), e.Size})
		}
	}
	slices.SortFunc(files, func(a, b cutFile) int {
		return cmp.Or(cmp.Compare(a.number, b.number), cmp.Compare(a.offset, b.offset))
	})
	return files, err
}

// fileHolds reports whether an earlier try at the same cut wrote a file.
func (s *Store) fileHolds(file cutFile, tail cutTail) bool {
	if file.size != tail.keptBytes {
		return false
	}
	f, err := s.cfg.FS.Open(s.path(ownDir, file.name))
	if err != nil {
		return false
	}
	defer f.Close() //nolint:errcheck // only read
	checksum := crc32.NewIEEE()
	_, err = io.Copy(checksum, io.NewSectionReader(f, 0, file.size))
	return err == nil && checksum.Sum32() == tail.checksum
}

// DumpCommand returns the shell command that prints the records in files.
func DumpCommand(paths ...string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-"
	words := []string{"goddard store dump --body"}
	for _, path := range paths {
		if absolute, err := filepath.Abs(path); err == nil {
			path = absolute
		}
		if strings.Trim(path, plain) != "" {
			path = "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
		}
		words = append(words, path)
	}
	return strings.Join(words, " ")
}
