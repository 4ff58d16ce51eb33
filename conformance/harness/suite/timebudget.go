package suite

import (
	"sync"
	"time"
)

// A timeBudget is a scenario's time. It stands still while a server starts,
// because that includes a wait for other scenarios' servers.
type timeBudget struct {
	mu      sync.Mutex
	timer   *time.Timer
	left    time.Duration // as of since
	since   time.Time
	pausers int
}

func newTimeBudget(limit time.Duration, expire func()) *timeBudget {
	return &timeBudget{timer: time.AfterFunc(limit, expire), left: limit, since: time.Now()}
}

func (a *timeBudget) pause() (resume func()) {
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
