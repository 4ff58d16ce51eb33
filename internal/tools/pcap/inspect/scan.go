// Package inspect shows the events of a capture: it opens bodies, writes events as
// text or JSON, filters them, follows a message, and sums a capture up.
//
// Whatever it writes is safe to print on a terminal, and has secrets masked
// unless they are asked for.
package inspect

import (
	"context"
	"io"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
)

// Scan passes each event that the filter selects to show, and sums the capture
// up. With an error, the summary is of what came before it.
func Scan(ctx context.Context, r *capture.Reader, filter *Filter, show func(Selected) error) (Summary, error) {
	t := newTally()
	err := func() error {
		for e, err := range ahead(r) {
			if err != nil {
				return err
			}
			if err := ctx.Err(); err != nil {
				return err
			}
			t.see(e.Event)
			for _, selected := range filter.Select(e.Event, e.start) {
				t.count(selected.Event)
				if err := show(selected); err != nil {
					return err
				}
			}
		}
		return nil
	}()
	return t.total(r.Stats()), err
}

// TuneCollector sets the process's garbage collector up for Scan, unless the
// environment does, and returns what undoes that. Scan makes much garbage and
// usually keeps little, so by default a third of its time would go on collecting.
func TuneCollector() (undo func()) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return func() {}
	}
	// Untouched memory buys a fixed amount of room. A higher GOGC would multiply whatever is kept.
	ballast, limit := make([]byte, 32<<20), debug.SetMemoryLimit(224<<20)
	return func() {
		runtime.KeepAlive(ballast)
		debug.SetMemoryLimit(limit)
	}
}

// Format is a way to write a timeline.
type Format uint8

// The formats.
const (
	Lines    Format = iota // a line for each event
	Detailed               // and after each frame's line, all of the frame
	JSON                   // an object for each frame, and nothing else
)

// Timeline returns a function for Scan that writes to w, which should be buffered.
func (p *Printer) Timeline(w io.Writer, format Format) func(Selected) error {
	var line []byte
	return func(s Selected) error {
		switch {
		case format == JSON && s.Number == 0:
			return nil
		case format == JSON:
			line = append(p.AppendJSON(line[:0], s.Event, s.Step), '\n')
		default:
			line = append(p.AppendLine(line[:0], s.Event, s.Step), '\n')
		}
		if format == Detailed && s.Number > 0 {
			line = p.AppendDetail(line, s.Event)
		}
		_, err := w.Write(line)
		return err
	}
}
