// Package dledger reads the store of a stopped Java controller, to carry its state
// over. It writes nothing.
//
// The store is a DLedger log, which Java never compacts. Each entry is a header and an
// event: a 16-bit kind and then JSON, or nothing.
package dledger

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/goddard-mq/goddard/namesrv/controller/internal/election"
)

const (
	entryMagic  = 1
	endOfFile   = -1 // in place of the magic; the log goes on in the next file
	headerSize  = 48
	maxEntry    = 4 << 20 // DLedger's own limit
	segmentName = 20      // digits, which give the position of the file's first byte
)

type entryHeader struct {
	Magic, Size           int32
	Index, Term, Position int64
	_                     [3]int32 // a channel, and checksums that are never computed
	BodySize              int32
}

// A Log is what a member's entries lead to, were all of them committed.
type Log struct {
	Term, Index int64 // of the last entry; Index is -1 if there is none
	Groups      map[string]*election.Group
}

// Dir is the folder of a member's store under controllerStorePath.
func Dir(root, member string) string { return filepath.Join(root, "dledger-"+member) }

// Read replays the log in dir.
func Read(dir string) (*Log, error) {
	log := &Log{Index: -1, Groups: map[string]*election.Group{}}
	files, err := os.ReadDir(filepath.Join(dir, "data"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	first := true
	for _, file := range files {
		base, err := strconv.ParseInt(file.Name(), 10, 64)
		if err != nil || len(file.Name()) != segmentName {
			continue
		}
		path := filepath.Join(dir, "data", file.Name())
		if first && base != 0 {
			return nil, fmt.Errorf("the log begins at %s, so its first entries are gone", path)
		}
		first = false
		more, err := log.readFile(path, base)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		if !more {
			break
		}
	}
	// Entries have no checksums, and the log ends at the first that does not fit. Only
	// this can tell that from damage.
	if committed, err := committedIndex(dir); err != nil {
		return nil, err
	} else if committed > log.Index {
		return nil, fmt.Errorf("the log in %s can be read to entry %d, but its checkpoint says that %d was committed: export the other members", dir, log.Index, committed)
	}
	return log, nil
}

func (l *Log) readFile(path string, base int64) (more bool, err error) {
	f, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer f.Close() //nolint:errcheck // only read
	return l.read(bufio.NewReader(f), base)
}

// read takes the entries of one file, and reports whether the log goes on.
func (l *Log) read(r *bufio.Reader, position int64) (more bool, err error) {
	for {
		if magic, err := r.Peek(4); err == nil && int32(binary.BigEndian.Uint32(magic)) == endOfFile {
			return true, nil
		}
		var h entryHeader
		if err := binary.Read(r, binary.BigEndian, &h); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		// A follower that cut its log back leaves entries of an earlier term behind the end.
		if h.Magic != entryMagic || h.Index != l.Index+1 || h.Term < l.Term || h.Position != position ||
			h.BodySize < 0 || h.BodySize > maxEntry || h.Size != headerSize+h.BodySize {
			return false, nil
		}
		event := make([]byte, h.BodySize)
		if _, err = io.ReadFull(r, event); err == nil {
			err = l.apply(event)
		}
		if err != nil {
			return false, fmt.Errorf("entry %d: %w", h.Index, err)
		}
		l.Term, l.Index, position = h.Term, h.Index, position+int64(h.Size)
	}
}

func committedIndex(dir string) (int64, error) {
	path := filepath.Join(dir, "checkpoint")
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return -1, nil
	} else if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(text)) {
		if digits, ok := strings.CutPrefix(strings.TrimSpace(line), "committedIndex="); ok {
			index, err := strconv.ParseInt(digits, 10, 64)
			if err != nil {
				return 0, fmt.Errorf("%s: %w", path, err)
			}
			return index, nil
		}
	}
	return -1, nil
}
