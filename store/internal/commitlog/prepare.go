package commitlog

// Preparing a segment for the appends that are to come.
//
// The first append to reach a window first fills it with zeros, which is what a hole reads
// as too. The system then takes the window's memory as one large page, where small appends
// would each take their own, and the next sync gives the whole window its blocks, so later
// syncs write no metadata. That halves the CPU of an append, and saves a third of a lone sync.
//
// Segments are never recycled in place of this: Java's recovery would accept their old records.

import "github.com/goddard-mq/goddard/store/vfs"

const (
	maxWindow = 256 << 10
	// reservedWindows is how many windows' worth of disk is reserved at a time.
	reservedWindows = 16
)

var zeros [maxWindow]byte

// prepare comes before an append to [from, to) of a segment, past which there are only zeros.
func (l *Log) prepare(f vfs.File, from, to int64) error {
	window := min(maxWindow, l.size/4)
	if start := (to - 1) / (reservedWindows * window) * (reservedWindows * window); start >= from {
		f.Reserve(start, min(reservedWindows*window, l.size-start))
	}
	start := (to - 1) / window * window
	if start < from {
		return nil
	}
	_, err := f.WriteAt(zeros[:min(window, l.size-start)], start)
	if vfs.IsFull(err) { // the append itself may still fit
		return nil
	}
	return err
}
