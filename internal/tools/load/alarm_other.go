//go:build !linux

package load

import (
	"context"
	"time"
)

// An alarm paces a sender.
type alarm struct{ done <-chan struct{} }

func newAlarm(ctx context.Context) (*alarm, error) { return &alarm{ctx.Done()}, nil }

// sleep returns early once the context has ended.
func (a *alarm) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-a.done:
	}
}

func (a *alarm) close() {}
