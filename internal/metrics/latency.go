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

// latencies is rocketmq_rpc_latency. Counting takes no lock and allocates nothing.
type latencies struct {
	adding sync.Mutex
	table  atomic.Pointer[map[seriesKey]*latency] // replaced, never changed
}

func (l *latencies) all() map[seriesKey]*latency {
	if table := l.table.Load(); table != nil {
		return *table
	}
	return nil
}

func (l *latencies) observe(e remoting.Exchange) {
	counts := l.all()[seriesKeyOf(e)]
	if counts == nil {
		counts = l.add(e)
	}
	i := 0
	for i < len(latencyBounds) && e.Took > time.Duration(latencyBounds[i])*time.Millisecond {
		i++
	}
	counts.within[i].Add(1)
	counts.micros.Add(e.Took.Microseconds())
}

func (l *latencies) add(e remoting.Exchange) *latency {
	if e.Request.RequestName() == strconv.Itoa(int(e.Request)) {
		e.Request = unknownRequest
	}
	l.adding.Lock()
	defer l.adding.Unlock()
	if counts := l.all()[seriesKeyOf(e)]; counts != nil {
		return counts
	}
	table := map[seriesKey]*latency{seriesKeyOf(e): new(latency)}
	maps.Copy(table, l.all())
	l.table.Store(&table)
	return table[seriesKeyOf(e)]
}

func (l *latencies) collect(s *Scrape) {
	family := s.Histogram("rocketmq_rpc_latency_milliseconds", "Time from reading a request to queueing its reply.", latencyBounds[:])
	table := l.all()
	for _, key := range slices.Sorted(maps.Keys(table)) {
		var within [len(latencyBounds) + 1]int64
		var count int64
		for i := range within {
			within[i] = table[key].within[i].Load()
			count += within[i]
		}
		family.AddHistogram(count, float64(table[key].micros.Load())/1000, within[:len(latencyBounds)], key.labels()...)
	}
}
