package metrics

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// latencyBounds are Java's, in milliseconds.
var latencyBounds = [...]int64{1, 3, 5, 7, 10, 100, 1000, 2000, 3000}

// unknownRequest stands for every code without a name, of which a peer can make billions.
const unknownRequest protocol.Code = -1

// A seriesKey packs what tells exchanges apart. The request is in the upper half.
type seriesKey uint64

const (
	oneWay seriesKey = 1 << iota
	held
	flagBits = iota
)

func seriesKeyOf(e remoting.Exchange) seriesKey {
	s := seriesKey(uint32(e.Request))<<32 | seriesKey(uint16(e.Response))<<flagBits
	if e.OneWay {
		s |= oneWay
	}
	if e.Held {
		s |= held
	}
	return s
}

func (s seriesKey) labels() []string {
	request, response, result := "unknown", protocol.Code(uint16(s>>flagBits)), "success"
	if code := protocol.Code(s >> 32); code != unknownRequest {
		request = strings.ToLower(code.RequestName())
	}
	if s&oneWay != 0 {
		result = "oneway"
	}
	return []string{
		"is_long_polling", strconv.FormatBool(s&held != 0), "protocol_type", "remoting",
		"request_code", request, "response_code", strings.ToLower(response.ResponseName()), "result", result,
	}
}

type latency struct {
	within [len(latencyBounds) + 1]atomic.Int64
	micros atomic.Int64 // nanoseconds would overflow in weeks of long polls
}

// A Call is what tells gRPC calls apart. Both names come from short, fixed lists.
type Call struct {
	Method, Status string
	// Waits says that it is a long poll.
	Waits bool
}

func (c Call) labels() []string {
	return []string{
		"is_long_polling", strconv.FormatBool(c.Waits), "protocol_type", "grpc",
		"request_code", c.Method, "response_code", strings.ToLower(c.Status), "result", "success",
	}
}

func (l *latency) add(took time.Duration) {
	i := 0
	for i < len(latencyBounds) && took > time.Duration(latencyBounds[i])*time.Millisecond {
		i++
	}
	l.within[i].Add(1)
	l.micros.Add(took.Microseconds())
}

type labelled interface {
	comparable
	labels() []string
}

// A latencyTable has the series of one protocol. Counting takes no lock and allocates nothing.
type latencyTable[K labelled] struct {
	adding sync.Mutex
	table  atomic.Pointer[map[K]*latency] // replaced, never changed
}

func (t *latencyTable[K]) all() map[K]*latency {
	if table := t.table.Load(); table != nil {
		return *table
	}
	return nil
}

// of returns a series, which may be new.
func (t *latencyTable[K]) of(key K) *latency {
	if counts := t.all()[key]; counts != nil {
		return counts
	}
	t.adding.Lock()
	defer t.adding.Unlock()
	table := map[K]*latency{key: new(latency)}
	maps.Copy(table, t.all())
	t.table.Store(&table)
	return table[key]
}

func (t *latencyTable[K]) collect(family *Family) {
	table := t.all()
	for _, key := range slices.SortedFunc(maps.Keys(table), func(a, b K) int { return slices.Compare(a.labels(), b.labels()) }) {
		var within [len(latencyBounds) + 1]int64
		var count int64
		for i := range within {
			within[i] = table[key].within[i].Load()
			count += within[i]
		}
		family.AddHistogram(count, float64(table[key].micros.Load())/1000, within[:len(latencyBounds)], key.labels()...)
	}
}

// latencies is rocketmq_rpc_latency.
type latencies struct {
	exchanges latencyTable[seriesKey]
	calls     latencyTable[Call]
}

func (l *latencies) observe(e remoting.Exchange) {
	counts := l.exchanges.all()[seriesKeyOf(e)]
	if counts == nil {
		if e.Request.RequestName() == strconv.Itoa(int(e.Request)) {
			e.Request = unknownRequest
		}
		counts = l.exchanges.of(seriesKeyOf(e))
	}
	counts.add(e.Took)
}

func (l *latencies) observeCall(c Call, took time.Duration) { l.calls.of(c).add(took) }

func (l *latencies) collect(s *Scrape) {
	family := s.Histogram("rocketmq_rpc_latency_milliseconds", "Time from reading a request to queueing its reply.", latencyBounds[:])
	l.exchanges.collect(family)
	l.calls.collect(family)
}
