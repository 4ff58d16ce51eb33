package ledger

// The two small files, which are lines of key=value.

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/store/vfs"
)

const (
	ballotFile     = "currterm"
	checkpointFile = "checkpoint"
)

// A Checkpoint is how far the ledger reached when it was written. Java reads only Committed,
// and goes on building the consume queues from there.
type Checkpoint struct{ Last, Committed int64 }

// read returns the values in a file, or nil. Java replaces a file by deleting it and then
// renaming the new one, and syncs nothing, so a crash may leave only a draft or a backup.
func (l *Ledger) read(name string) (path string, values map[string]string, err error) {
	for _, suffix := range []string{"", ".tmp", ".bak"} {
		path = filepath.Join(l.dir, name+suffix)
		data, err := vfs.ReadFile(l.fs, path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return path, nil, err
		}
		if len(bytes.Trim(data, "\x00")) > 0 && (suffix == "" || bytes.HasSuffix(data, []byte("\n"))) {
			return path, parseLines(data), nil
		}
	}
	return path, nil, nil
}

func parseLines(data []byte) map[string]string {
	values := map[string]string{}
	for line := range strings.Lines(string(data)) {
		key, value, _ := strings.Cut(line, "=")
		values[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	return values
}

func number(path string, values map[string]string, key string, least int64) (int64, error) {
	n, err := strconv.ParseInt(values[key], 10, 57)
	if err != nil || n < least {
		return 0, damaged(path, fmt.Sprintf("its %s is %.40q and not a number from %d up", key, values[key], least))
	}
	return n, nil
}

func damaged(path, cause string) error {
	return fmt.Errorf("%s is damaged, since %s: restore the file, or start this member with an empty store and let the leader refill it", path, cause)
}

func (l *Ledger) write(name, text string) error {
	if err := vfs.MkdirAll(l.fs, l.dir); err != nil {
		return err
	}
	return vfs.WriteFile(l.fs, filepath.Join(l.dir, name), []byte(text))
}

// ReadBallot returns the content of currterm, if there is such a file.
func (l *Ledger) ReadBallot() (b dledger.Ballot, found bool, err error) {
	path, values, err := l.read(ballotFile)
	if err != nil {
		return b, false, err
	}
	if values == nil {
		// A blank file once held a term, and perhaps a vote that must not be given again.
		path = filepath.Join(l.dir, ballotFile)
		if _, err := vfs.ReadFile(l.fs, path); errors.Is(err, fs.ErrNotExist) {
			return b, false, nil
		}
		return b, false, damaged(path, "it is blank")
	}
	if b.Term, err = number(path, values, "currTerm", 0); err != nil {
		return b, true, err
	}
	vote, hasVote := values["voteLeader"]
	if !hasVote {
		return b, true, damaged(path, "it has no line voteLeader")
	}
	b.Vote, b.Refilling = vote, values["refilling"] == "true"
	return b, true, nil
}

// SaveBallot replaces currterm durably. Java passes over the line refilling, and drops it.
func (l *Ledger) SaveBallot(b dledger.Ballot) error {
	text := fmt.Sprintf("currTerm=%d\nvoteLeader=%s\n", b.Term, b.Vote)
	if b.Refilling {
		text += "refilling=true\n"
	}
	return l.write(ballotFile, text)
}

// ReadCheckpoint returns the content of checkpoint. Without such a file nothing is known to be committed.
func (l *Ledger) ReadCheckpoint() (c Checkpoint, err error) {
	path, values, err := l.read(checkpointFile)
	if values == nil {
		return Checkpoint{-1, -1}, err
	}
	if c.Committed, err = number(path, values, "committedIndex", -1); err != nil {
		return c, err
	}
	c.Last, err = number(path, values, "endIndex", -1)
	return c, err
}

// SaveCheckpoint replaces checkpoint durably.
func (l *Ledger) SaveCheckpoint(c Checkpoint) error {
	return l.write(checkpointFile, fmt.Sprintf("committedIndex=%d\nendIndex=%d\n", c.Committed, c.Last))
}
