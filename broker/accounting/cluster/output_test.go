package cluster

// The trace, and what the test learns from the servers' logs.

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// output has a lock of its own, since the servers write to it.
type output struct {
	began time.Time

	mu        sync.Mutex
	silent    bool
	trace     []string
	elections []election
	cuts      []logLine // the errors that tell of bytes cut from a commit log
	skips     []logLine
}

type election struct {
	at     time.Time
	epoch  string // or the term
	master string // its address
}

type logLine struct {
	at         time.Time
	from       *machine
	text       string
	attributes map[string]string
}

func (o *output) stamp(t time.Time) string { return fmt.Sprintf("%.3f", t.Sub(o.began).Seconds()) }

func (o *output) logf(format string, args ...any) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.silent {
		o.trace = append(o.trace, fmt.Sprintf("%8s  ", o.stamp(time.Now()))+fmt.Sprintf(format, args...))
	}
}

// silence ends the trace.
func (o *output) silence() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.silent = true
}

func (o *output) text() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return strings.Join(o.trace, "\n")
}

func (o *output) take(message string, line logLine, level slog.Level) {
	o.logf("    %v: %s", line.from, line.text)
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case message == "elected a master":
		o.noteElection(election{line.at, line.attributes["epoch"], line.attributes["addr"]})
	case message == "the controller made this broker the master": // the controller may have died before it could say so
		o.noteElection(election{line.at, line.attributes["epoch"], line.from.addr})
	case message == "this broker leads its DLedger group":
		o.noteElection(election{line.at, line.attributes["term"], line.from.addr})
	case message == "messages were skipped":
		o.skips = append(o.skips, line)
	case level >= slog.LevelError && strings.Contains(line.text, "goddard store dump"):
		o.cuts = append(o.cuts, line)
	}
}

func (o *output) noteElection(e election) {
	if !slices.ContainsFunc(o.elections, func(known election) bool { return known.epoch == e.epoch && known.master == e.master }) {
		o.elections = append(o.elections, e)
	}
}

// logged returns what the servers have said so far.
func (o *output) logged() (elections []election, cuts, skips []logLine) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.elections, o.cuts, o.skips
}

// serverLog is the slog.Handler of one run of a server.
type serverLog struct {
	output *output
	from   *machine
	dead   *atomic.Bool
	shared []slog.Attr
}

func (l serverLog) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelInfo && !l.dead.Load()
}

func (l serverLog) WithGroup(string) slog.Handler { return l }

func (l serverLog) WithAttrs(attributes []slog.Attr) slog.Handler {
	l.shared = slices.Concat(l.shared, attributes)
	return l
}

func (l serverLog) Handle(_ context.Context, record slog.Record) error {
	line := logLine{at: time.Now(), from: l.from, text: record.Message, attributes: map[string]string{}}
	record = record.Clone()
	record.AddAttrs(l.shared...)
	record.Attrs(func(a slog.Attr) bool {
		line.attributes[a.Key] = a.Value.String()
		line.text += " " + a.String()
		return true
	})
	l.output.take(record.Message, line, record.Level)
	return nil
}
