package stats

import (
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/rate"
)

// A Processor is a sort of request to which Java gives a thread pool.
type Processor uint8

// The processors.
const (
	ForSends Processor = iota
	ForPulls
	ForLitePulls
	ForAcks
	ForQueries
	ForTransactions
	ForHeartbeats
	ForClients
	ForConsumers
	ForReplies
	ForAdmin
	processors
)

// Counters is what the broker counts besides its meters, which go by topic and group.
type Counters struct {
	started  time.Time
	work     [processors]rate.InFlight
	appends  rate.InFlight // of sends alone
	putTimes rate.Latencies

	refusedPuts, emptyReads atomic.Int64
	mostUnseen              atomic.Int64 // bytes that were written and not yet visible

	recent struct {
		puts, found, missed, transferred rate.Recent
		usersPuts, usersGets             rate.Recent
		timersIn, timersOut              rate.Recent
	}
	windows struct{ puts, gets, usersPuts, usersGets, checkpoints, acks rate.Windowed }
}

// NewCounters returns the counters of a broker that started at some time.
func NewCounters(started time.Time) *Counters { return &Counters{started: started} }

// Started returns when the broker started.
func (c *Counters) Started() time.Time { return c.started }

// Uptime is monotonic, and cheaper than time.Now.
func (c *Counters) Uptime() time.Duration { return time.Since(c.started) }

// Begin says that a processor has taken a request, and returns the time to give to End.
func (c *Counters) Begin(p Processor) time.Duration {
	began := c.Uptime()
	c.work[p].Begin(began, 1)
	return began
}

// End says that a processor has served a request.
func (c *Counters) End(p Processor, began time.Duration) { c.work[p].End(began, c.Uptime(), 1) }

// BeginAppend is Begin for the write of a batch of sends.
func (c *Counters) BeginAppend(sends int) time.Duration {
	began := c.Uptime()
	c.appends.Begin(began, sends)
	return began
}

// EndAppend takes the result of that write.
func (c *Counters) EndAppend(began time.Duration, sends int, err error) {
	now := c.Uptime()
	c.appends.End(began, now, sends)
	c.putTimes.Add(now-began, sends)
	if err != nil {
		c.refusedPuts.Add(int64(sends))
	}
}

// EmptyRead counts a pull or a pop that found nothing.
func (c *Counters) EmptyRead() { c.emptyReads.Add(1) }

// busy returns how many requests a processor is serving, and how long it has been stuck.
func (c *Counters) busy(p Processor) (int64, time.Duration) {
	now := c.Uptime()
	if p == ForSends {
		return c.work[p].Busy() + c.appends.Busy(), max(c.work[p].Stuck(now), c.appends.Stuck(now))
	}
	return c.work[p].Busy(), c.work[p].Stuck(now)
}
