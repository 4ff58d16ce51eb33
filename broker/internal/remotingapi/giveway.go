package remotingapi

// Keeping a consumer that catches up from delaying producers.
//
// A connection that always has another pull at hand never gives up its core, and the system
// lets a thread that wakes on that core wait for milliseconds. So on a machine with few cores
// such a connection pauses briefly after every few pulls of a backlog. It does that only if
// sends have come meanwhile, and only if it has far outrun them, so it always catches up.

import (
	"runtime"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/core"
)

const (
	// With ampleCores there is nearly always one free for a send.
	ampleCores = 4
	// A pull is of a backlog if it leaves this many messages in its queue.
	backlogMessages = 1000

	pullsPerTurn = 4
	turnPause    = 150 * time.Microsecond
	// leadOverSends is how many messages a turn must have read for each that was stored.
	leadOverSends = 4
)

func hasFewCores() bool { return runtime.GOMAXPROCS(0) < ampleCores }

// backlogTurn is what a connection has read of a backlog since it could last have paused.
type backlogTurn struct {
	pulls, messages int64
	storedBefore    int64
}

// note counts a pull, and reports whether to pause. stored is how many messages producers
// have sent to the broker so far.
func (t *backlogTurn) note(messages, stored int64) (pause bool) {
	t.pulls++
	t.messages += messages
	if t.pulls < pullsPerTurn {
		return false
	}
	meanwhile := stored - t.storedBefore
	pause = meanwhile > 0 && t.messages >= leadOverSends*meanwhile
	*t = backlogTurn{storedBefore: stored}
	return pause
}

// giveWay follows a pull from an offset that was answered on the connection's goroutine.
func (s *session) giveWay(from int64, result *core.PullResult) {
	isBacklog := result.Status == core.PullFound && result.Max-result.Next >= backlogMessages
	if s.api.fewCores && isBacklog && s.backlog.note(result.Next-from, s.api.stored.Load()) {
		s.conn.Flush()
		time.Sleep(turnPause)
	}
}
