package forward

import (
	"context"
	"time"
)

// quiet is the time without a send after which producers are taken to have moved on.
const quiet = 5 * time.Second

// NoteSend says that a producer has sent to this broker, whatever became of the message.
func (f *Forwarder) NoteSend() { f.lastSend.Store(int64(time.Since(f.started)) + 1) }

// Linger is for a former master that is to stop. It waits while producers keep sending
// to it, unless ctx ends or it is the master again.
func (f *Forwarder) Linger(ctx context.Context, isMaster func() bool) {
	for {
		last := time.Duration(f.lastSend.Load())
		left := last + quiet - time.Since(f.started)
		if last == 0 || left <= 0 || !f.RoutesMayBeStale() || isMaster() {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(left, longestPause)):
		}
	}
}
