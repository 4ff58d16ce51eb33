package logging

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

// Each kind of record may appear burst times in a period. The rest are counted,
// and the count is logged when the period ends.
const (
	burst  = 50
	period = 10 * time.Second
	// maxKinds bounds the table. Further kinds share one window for each level.
	maxKinds   = 1024
	otherKinds = "(various)"
)

type kind struct {
	level   slog.Level
	message string
}

type window struct{ seen int }

// floods is shared by a logger and all that are derived from it, since a server
// derives one for each connection.
type floods struct {
	out     slog.Handler
	mu      sync.Mutex
	windows map[kind]*window
}

func (f *floods) admit(k kind) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	w := f.windows[k]
	if w == nil && (len(f.windows) >= maxKinds || len(k.message) > maxText) {
		k.message = otherKinds
		w = f.windows[k]
	}
	if w == nil {
		w = new(window)
		f.windows[k] = w
		f.endLater(k)
	}
	w.seen++
	return w.seen <= burst
}

func (f *floods) endLater(k kind) {
	time.AfterFunc(period, func() {
		f.mu.Lock()
		dropped := f.windows[k].seen - burst
		delete(f.windows, k)
		f.mu.Unlock()
		if dropped > 0 {
			slog.New(f.out).Log(context.Background(), k.level, "left repeats out of the log", "of", k.message, "count", dropped)
		}
	})
}

// limited is a handler that drops floods.
type limited struct {
	slog.Handler
	floods *floods
}

func (h limited) Handle(ctx context.Context, r slog.Record) error {
	// Whoever turns on debug records wants every one.
	if r.Level > slog.LevelDebug && !h.floods.admit(kind{r.Level, r.Message}) {
		return nil
	}
	return h.Handler.Handle(ctx, r)
}

func (h limited) WithAttrs(attrs []slog.Attr) slog.Handler {
	return limited{h.Handler.WithAttrs(attrs), h.floods}
}

func (h limited) WithGroup(name string) slog.Handler {
	return limited{h.Handler.WithGroup(name), h.floods}
}
