package ha

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/goddard-mq/goddard/internal/statefile"
	wire "github.com/goddard-mq/goddard/protocol/ha"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/vfs"
)

// maxEpochs is as many as Java's handshake holds. The oldest give way.
const maxEpochs = 1000

// Epochs is epochFileCheckpoint: which master wrote which part of the log. Two logs
// that share an epoch are equal as far as both hold it. Unlike Java, it keeps an
// epoch that follows an empty one, without which that would not be so.
//
// One goroutine changes it at a time.
type Epochs struct {
	fs   vfs.FS
	path string
	list atomic.Pointer[[]wire.Epoch]
	// current says that the list has been a master's in this run: this broker's, or one that it copies.
	current atomic.Bool

	mu              sync.Mutex // never held while the disk is used
	begun, declined int32      // the last of each in this run
}

// OpenEpochs reads the file, if there is one.
func OpenEpochs(fs vfs.FS, log *slog.Logger, path string) (*Epochs, error) {
	e := &Epochs{fs: fs, path: path}
	var list []wire.Epoch
	_, err := statefile.Load(fs, log, path, func(data []byte) (err error) {
		list, err = parseEpochs(data)
		return err
	})
	e.list.Store(&list)
	return e, err
}

func parseEpochs(data []byte) (list []wire.Epoch, err error) {
	lines := strings.Split(strings.TrimSuffix(string(data), "\n"), "\n")
	if len(lines) < 2 {
		return nil, errors.New("it lacks the count or the checksum")
	}
	for _, line := range lines[2:] {
		before, after, _ := strings.Cut(strings.TrimSuffix(line, "\r"), "-")
		number, numberErr := strconv.ParseUint(before, 10, 31)
		start, startErr := strconv.ParseUint(after, 10, 63)
		if numberErr != nil || startErr != nil {
			return nil, fmt.Errorf("%.40q is not EPOCH-OFFSET", line)
		}
		list = append(list, wire.Epoch{Number: int32(number), Start: int64(start)})
	}
	entries := data[min(len(data), len(lines[0])+len(lines[1])+2):]
	switch count, sum := strings.TrimSpace(lines[0]), strings.TrimSpace(lines[1]); {
	case count != strconv.Itoa(len(list)):
		return nil, fmt.Errorf("it announces %.20q epochs, and has %d", count, len(list))
	case sum != "0" && sum != fmt.Sprint(message.CRC(entries)):
		return nil, errors.New("its checksum is wrong")
	}
	return list, checkOrder(list)
}

func formatEpochs(list []wire.Epoch) []byte {
	var entries bytes.Buffer
	for _, epoch := range list {
		fmt.Fprintf(&entries, "%d-%d\n", epoch.Number, epoch.Start)
	}
	return fmt.Appendf(nil, "%d\n%d\n%s", len(list), message.CRC(entries.Bytes()), entries.Bytes())
}

func checkOrder(list []wire.Epoch) error {
	for i, epoch := range list {
		if epoch.Number < 0 || epoch.Start < 0 || i > 0 && (epoch.Number <= list[i-1].Number || epoch.Start < list[i-1].Start) {
			return fmt.Errorf("epoch %d from offset %d is out of order", epoch.Number, epoch.Start)
		}
	}
	return nil
}

// All returns the epochs, oldest first. Nobody may change them.
func (e *Epochs) All() []wire.Epoch { return *e.list.Load() }

// Last returns the number of the last epoch, or -1.
func (e *Epochs) Last() int32 {
	if list := e.All(); len(list) > 0 {
		return list[len(list)-1].Number
	}
	return -1
}

// Begin makes an epoch the last, starting at the log's end unless it has begun already.
func (e *Epochs) Begin(number int32, end int64) error {
	list := upTo(e.All(), end)
	if len(list) > 0 && list[len(list)-1].Number > number {
		return fmt.Errorf("the controller gives epoch %d, and the log in %s has reached epoch %d: "+
			"the controller has lost its state, or is another group's", number, e.path, list[len(list)-1].Number)
	}
	if len(list) == 0 || list[len(list)-1].Number < number {
		list = append(slices.Clip(list), wire.Epoch{Number: number, Start: end})
	}
	if err := e.set(list); err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.declined == number && number > 0 {
		return errDeclined
	}
	e.begun = number
	return nil
}

// decline makes Begin fail for an epoch, even if it is under way. It reports false if it is too late.
func (e *Epochs) decline(number int32) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.begun == number {
		return false
	}
	e.declined = number
	return true
}

func (e *Epochs) hasDeclined(number int32) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.declined == number
}

func (e *Epochs) set(list []wire.Epoch) error {
	list = list[max(0, len(list)-maxEpochs):]
	if !slices.Equal(list, e.All()) {
		if err := statefile.Save(e.fs, e.path, formatEpochs(list)); err != nil {
			return err
		}
		saved := slices.Clone(list)
		e.list.Store(&saved)
	}
	e.current.Store(true)
	return nil
}

// at returns the epoch of the bytes at an offset, and its end. There is at least one.
// What a log held before its first epoch goes with that epoch.
func (e *Epochs) at(offset int64) (epoch wire.Epoch, end int64) {
	list := e.All()
	i := max(0, len(upTo(list, offset))-1)
	if list[0].Start > offset {
		return list[0], list[0].Start
	}
	return list[i], endOf(list, i, everything)
}

// upTo returns the epochs that begin by an offset.
func upTo(list []wire.Epoch, offset int64) []wire.Epoch {
	for len(list) > 0 && list[len(list)-1].Start > offset {
		list = list[:len(list)-1]
	}
	return list
}

func endOf(list []wire.Epoch, i int, logEnd int64) int64 {
	if i+1 < len(list) {
		return min(list[i+1].Start, logEnd)
	}
	return logEnd
}

// sharedEnd returns how far two logs are equal, if they have an epoch in common.
func sharedEnd(ours []wire.Epoch, ourEnd int64, theirs []wire.Epoch, theirEnd int64) (end int64, ok bool) {
	for i, epoch := range slices.Backward(ours) {
		if j := slices.Index(theirs, epoch); j >= 0 {
			return min(endOf(ours, i, ourEnd), endOf(theirs, j, theirEnd)), true
		}
	}
	return 0, false
}
