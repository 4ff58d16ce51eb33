package load

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/goddard-mq/goddard/protocol"
)

// Result is what a run achieved. Counts are of messages.
type Result struct {
	Brokers []string `json:"brokers"`
	// Acknowledged counts replies with code 0 alone. Not even a message that was
	// stored without the promised sync or copy is among them.
	Acknowledged int64     `json:"acknowledged"`
	Refusals     []Refusal `json:"refusals,omitempty"`
	Unanswered   int64     `json:"unanswered"`
	Seconds      float64   `json:"seconds"`
	Rate         float64   `json:"rate"` // acknowledged, a second
	Latency      Latency   `json:"latencyMicroseconds"`
	// Delivery is from when a send was due until the consumer had it, with [Options.Consume].
	Delivery Latency `json:"deliveryMicroseconds,omitzero"`

	run *run
}

// Latency describes the acknowledged requests, in microseconds, to three digits.
type Latency struct {
	P50  int64 `json:"p50"`
	P90  int64 `json:"p90"`
	P99  int64 `json:"p99"`
	P999 int64 `json:"p99.9"`
	Max  int64 `json:"max"`
}

// A Refusal counts the messages that drew one response code.
type Refusal struct {
	Code   protocol.Code `json:"code"`
	Count  int64         `json:"count"`
	Remark string        `json:"remark"` // of the first
}

func (r Refusal) String() string { return describe(r.Code, r.Remark) }

func describe(code protocol.Code, remark string) string {
	return fmt.Sprintf("code %d (%s) %.300q", code, code.ResponseName(), remark)
}

const (
	longestLatency  = time.Hour
	maxRefusalCodes = 32
)

// A tally is shared by all senders, which add to it once for each read.
type tally struct {
	mu           sync.Mutex
	latency      *hdrhistogram.Histogram
	acknowledged int64
	refusals     []Refusal
	progress     func(int64)
}

func newTally(progress func(int64)) *tally {
	return &tally{latency: hdrhistogram.New(1, longestLatency.Microseconds(), 3), progress: progress}
}

func (t *tally) acknowledge(latencies []time.Duration, batch int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, d := range latencies {
		_ = t.latency.RecordValue(max(0, min(d, longestLatency)).Microseconds()) // fails only out of range
	}
	t.acknowledged += int64(len(latencies) * batch)
	if t.progress != nil {
		t.progress(t.acknowledged)
	}
}

func (t *tally) count() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.acknowledged
}

func (t *tally) percentiles() Latency {
	at := t.latency.ValueAtPercentile
	return Latency{at(50), at(90), at(99), at(99.9), t.latency.Max()}
}

// refuse counts a reply, and returns an error if every later send would draw it too.
func (t *tally) refuse(reply *protocol.Frame, batch int) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	i := slices.IndexFunc(t.refusals, func(r Refusal) bool { return r.Code == reply.Code })
	if i < 0 {
		i = len(t.refusals)
		t.refusals = append(t.refusals, Refusal{Code: reply.Code, Remark: fmt.Sprintf("%.300s", reply.Remark)})
	}
	t.refusals[i].Count += int64(batch)
	switch reply.Code {
	case protocol.RequestCodeNotSupported, protocol.MessageIllegal, protocol.NoPermission, protocol.TopicNotExist, protocol.InvalidParameter:
		return fmt.Errorf("refused with %s", t.refusals[i])
	}
	if len(t.refusals) > maxRefusalCodes {
		return errors.New("the replies have more codes than RocketMQ gives to a send")
	}
	return nil
}

func (r *run) result(elapsed time.Duration) *Result {
	t := r.tally
	result := &Result{
		Acknowledged: t.acknowledged, Refusals: t.refusals, Unanswered: -t.acknowledged,
		Seconds: elapsed.Seconds(), Rate: float64(t.acknowledged) / max(elapsed, time.Microsecond).Seconds(),
		Latency: t.percentiles(), run: r,
	}
	slices.SortFunc(result.Refusals, func(a, b Refusal) int { return cmp.Compare(b.Count, a.Count) })
	for _, b := range r.brokers {
		result.Brokers = append(result.Brokers, b.addr)
	}
	for _, s := range r.senders {
		result.Unanswered += s.taken * int64(r.Batch)
	}
	for _, refusal := range t.refusals {
		result.Unanswered -= refusal.Count
	}
	return result
}
