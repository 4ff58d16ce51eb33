package userfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"path/filepath"
	"strings"

	"github.com/goddard-mq/goddard/store/vfs"
)

// Marks say how far Java's two databases have come.
type Marks struct {
	Users Mark `fastjson:"users"`
	ACLs  Mark `fastjson:"acls"`
}

// A Mark is the state of one database. It is zero if that is missing or was never
// written to. Starting and stopping Java leaves it as it is.
type Mark struct {
	Identity string `fastjson:"identity,omitzero"`
	Changes  int64  `fastjson:"changes"` // RocksDB's last sequence number
}

// ReadMarks looks at Java's folders in the store at root.
func ReadMarks(fsys vfs.FS, root string) (Marks, error) {
	users, usersErr := readMark(fsys, filepath.Join(root, "config", "users"))
	acls, aclsErr := readMark(fsys, filepath.Join(root, "config", "acls"))
	return Marks{users, acls}, errors.Join(usersErr, aclsErr)
}

// readMark takes the highest sequence number in the manifests, which cover the
// changes that are in tables, and in the write-ahead logs, which have the rest.
func readMark(fsys vfs.FS, dir string) (Mark, error) {
	entries, err := fsys.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return Mark{}, nil
	} else if err != nil {
		return Mark{}, err
	}
	var mark Mark
	hasTables := false
	for _, e := range entries {
		sequence := editSequence
		switch {
		case strings.HasSuffix(e.Name, ".log"):
			sequence = batchSequence
		case e.Name != "IDENTITY" && !strings.HasPrefix(e.Name, "MANIFEST-"):
			hasTables = hasTables || strings.HasSuffix(e.Name, ".sst")
			continue
		}
		data, err := vfs.ReadFile(fsys, filepath.Join(dir, e.Name))
		if err != nil {
			return Mark{}, err
		}
		if e.Name == "IDENTITY" {
			mark.Identity = fmt.Sprintf("%x", bytes.TrimSpace(data))
			continue
		}
		for record := range records(data) {
			mark.Changes = max(mark.Changes, sequence(record))
		}
	}
	switch {
	case mark.Changes > 0:
		return mark, nil
	case hasTables:
		return Mark{}, fmt.Errorf("cannot tell what %s holds: it has tables, and no manifest that counts their changes", dir)
	}
	return Mark{}, nil
}

// records yields the records of a file in RocksDB's log
// format: blocks of 32 KiB, in which a fragment has a checksum, a length and a type.
func records(data []byte) iter.Seq[[]byte] {
	const (
		blockSize, headerSize = 32 << 10, 7
		whole, first, last    = 1, 2, 4
	)
	return func(yield func([]byte) bool) {
		var record []byte
		for rest := data; len(rest) > 0; rest = rest[min(blockSize, len(rest)):] {
			for block := rest[:min(blockSize, len(rest))]; len(block) >= headerSize; {
				end, kind := headerSize+int(binary.LittleEndian.Uint16(block[4:])), block[6]
				if end > len(block) {
					break
				}
				if kind == whole || kind == first {
					record = nil
				}
				record, block = append(record, block[headerSize:end]...), block[end:]
				if (kind == whole || kind == last) && !yield(record) {
					return
				}
			}
		}
	}
}

// batchSequence returns the number of the last change in a batch of writes.
func batchSequence(batch []byte) int64 {
	if len(batch) < 12 {
		return 0
	}
	return int64(binary.LittleEndian.Uint64(batch)) + int64(binary.LittleEndian.Uint32(batch[8:])) - 1
}

// editSequence returns the last sequence number that a manifest's record states, or
// 0. A record is tagged values, and only the kinds below come before that one.
func editSequence(edit []byte) int64 {
	const (
		comparator, logNumber, nextFile, lastSequence = 1, 2, 3, 4
		previousLog, oldestLog, lastFamily, identity  = 9, 10, 203, 1<<13 + 1
	)
	for {
		tag, n := binary.Uvarint(edit)
		if n <= 0 {
			return 0
		}
		value, m := binary.Uvarint(edit[n:])
		if m <= 0 {
			return 0
		}
		edit = edit[n+m:]
		switch tag {
		case lastSequence:
			return int64(value)
		case comparator, identity: // text, of that length
			edit = edit[min(value, uint64(len(edit))):]
		case logNumber, nextFile, previousLog, oldestLog, lastFamily:
		default:
			return 0
		}
	}
}
