package sdkload

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"golang.org/x/sync/errgroup"

	"github.com/goddard-mq/goddard/protocol/messaging"
)

// A Load is some clients that keep a server busy, each on a connection of its own.
type Load struct {
	Target
	Clients int
	// InFlight is how many messages each client has under way.
	InFlight int
	// Size is that of a body, from 8 bytes to 15 KiB.
	Size int
	// Count is how many messages are sent or received. They are numbered from 0.
	Count int64
	// Duration ends a load of sends before Count, unless it is 0.
	Duration time.Duration
}

// A Result describes a load in which every call succeeded.
type Result struct {
	Count   int64
	Elapsed time.Duration
	// Median and P99 are the times of a send, or from the start of a receive to the reply to a message's ack.
	Median, P99 time.Duration
}

// Rate is in messages a second.
func (r Result) Rate() float64 { return float64(r.Count) / r.Elapsed.Seconds() }

// A worker is one client's part of a load.
type worker struct {
	*client
	latency *hdrhistogram.Histogram
	last    time.Time // when it last finished a message
}

// finish counts a message whose call began at the given time.
func (w *worker) finish(began time.Time) {
	_ = w.latency.RecordValue(min(w.now.Sub(began), patience).Microseconds()) // fails only out of range
	w.last = w.now
}

func newHistogram() *hdrhistogram.Histogram { return hdrhistogram.New(1, patience.Microseconds(), 3) }

// errFinished is how a worker stops the others, whose calls would be held.
var errFinished = errors.New("the load is finished")

// run starts the clients, and then times their work.
func (l Load) run(ctx context.Context, kind messaging.ClientType, work func(*worker) error) (Result, error) {
	group, running := errgroup.WithContext(ctx)
	var workers []*worker
	for range l.Clients {
		c, err := startClient(running, l.Target, kind)
		if err != nil {
			return Result{}, err
		}
		defer c.close()
		workers = append(workers, &worker{client: c, latency: newHistogram()})
	}
	began := time.Now()
	for _, w := range workers {
		w.now = began
		group.Go(func() error { return work(w) })
	}
	if err := group.Wait(); err != nil && !errors.Is(err, errFinished) {
		return Result{}, errors.Join(err, ctx.Err())
	}
	var result Result
	latency := newHistogram()
	for _, w := range workers {
		latency.Merge(w.latency)
		result.Elapsed = max(result.Elapsed, w.last.Sub(began))
	}
	result.Count = latency.TotalCount()
	result.Median = time.Duration(latency.ValueAtPercentile(50)) * time.Microsecond
	result.P99 = time.Duration(latency.ValueAtPercentile(99)) * time.Microsecond
	return result, nil
}

// A message's id and its key end in its number, as numberDigits hexadecimal digits. Its body begins with that number.
const (
	idPrefix     = "010242AC11000224BA0B4E5C73"
	keyPrefix    = "order-"
	numberDigits = 8
)

func putDigits(digits []byte, number int64) {
	for i := range numberDigits {
		digits[numberDigits-1-i] = "0123456789ABCDEF"[number>>(4*i)&15]
	}
}

// checkID fails unless id is that of the message with this number.
func checkID(id []byte, number int64) error {
	if len(id) == len(idPrefix)+numberDigits && string(id[:len(idPrefix)]) == idPrefix {
		if n, err := strconv.ParseInt(string(id[len(idPrefix):]), 16, 64); err == nil && n == number {
			return nil
		}
	}
	return fmt.Errorf("message %d has the id %.100q", number, id)
}

// newBody returns the body of message 0, which does not compress.
func newBody(size int) []byte {
	body := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body) // never fails
	binary.BigEndian.PutUint64(body, 0)
	return body
}
