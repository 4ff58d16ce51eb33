package remoting

import (
	"sync/atomic"
	"time"
)

// episodeGap is the quiet time that ends an episode.
const episodeGap = time.Minute

// An episode is a run of like events, of which only the first deserves a line in the log.
type episode struct {
	last atomic.Pointer[time.Time]
}

// note records an event, and reports whether it begins an episode.
func (e *episode) note() bool { return isOver(e.last.Swap(new(time.Now()))) }

func (e *episode) isOn() bool { return !isOver(e.last.Load()) }

func isOver(last *time.Time) bool { return last == nil || time.Since(*last) >= episodeGap }
