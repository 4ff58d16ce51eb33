package suite

import (
	"sync"
	"time"
)

// An allowance is a scenario's time. It stands still while a server starts,
// because that includes a wait for other scenarios' servers.
type allowance struct {
	mu      sync.Mutex
	timer   *time.Timer
	left    time.Duration // as of since
	since   time.Time
	pausers int
}

func newAllowance(limit time.Duration, expire func()) *allowance {
	return &allowance{timer: time.AfterFunc(limit, expire), left: limit, since: time.Now()}
}

func (a *allowance) pause() (resume func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.pausers++; a.pausers == 1 {
		a.timer.Stop()
		a.left -= time.Since(a.since)
	}
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.pausers--; a.pausers == 0 {
			a.since = time.Now()
			a.timer.Reset(a.left)
		}
	}
}
