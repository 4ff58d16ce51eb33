package capture

import (
	"bytes"
	"cmp"
	"regexp"
	"strings"
	"time"

	"golang.org/x/net/http2"

	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/queue"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/rpc"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

const (
	// maxCalls limits the open calls of a connection. The longest idle goes first.
	maxCalls = 4 << 10
	// callWeight is about the memory of an open call, beside what it has yet to report.
	callWeight = 400
	telemetry  = "Telemetry"
)

var methodPath = regexp.MustCompile(`^/` + regexp.QuoteMeta(messaging.Service) + `/([A-Za-z]{1,64})$`)

// calls is the state of a gRPC connection above its frames.
//
// Every byte of a call's frames is counted once: in the Size of the part that it belongs
// to, as skipped if it cannot be read, or else among the control bytes.
//
// A part is reported when its last byte comes, which for a reply is in the trailers. When
// bytes are lost, each part that they may belong to is reported at once, as far as it has
// come. Reading then resumes at a frame that looks like the start of a message.
type calls struct {
	byID   map[uint32]*call
	idle   queue.List[*call]
	tables [2]rpc.Table
	blocks [2]block
	// trusted says that the connection has shown a call of RocketMQ's service.
	trusted bool
}

// A call is one HTTP/2 stream, until the server ends it or either side resets it.
type call struct {
	id       uint32
	link     queue.Link[*call]
	method   string
	inferred bool
	foreign  bool // its path is another service's
	client   string
	halves   [2]half
}

// A half is what one side has sent in a call, and has not been reported yet.
type half struct {
	headers rpc.Headers
	data    []byte // messages with their prefixes, of which the last may not be whole
	whole   int    // the bytes of the whole ones
	size    int64  // on the wire
	weight  int    // in the reader's accounts
	// aligned says that the next byte of data is known to follow those before it.
	aligned  bool
	reported bool // some part has been
	why      Reason
}

func (s *stream) callOf(at time.Time, id uint32) *call {
	c := s.calls.byID[id]
	if c == nil {
		if len(s.calls.byID) == maxCalls {
			s.dropCall(s.calls.idle.First().Item, at, OverLimit)
		}
		c = &call{id: id}
		c.link.Item = c
		if q := s.sides[s.client].requests[int32(id)]; q != nil { // a limit had dropped the call
			c.method, c.client = q.event.Call.Method, q.event.Call.Client
		}
		if s.calls.byID == nil {
			s.calls.byID = map[uint32]*call{}
		}
		s.calls.byID[id] = c
		s.r.buffered += callWeight
	}
	s.calls.idle.Push(&c.link)
	return c
}

func (s *stream) weigh(h *half) {
	weight := cap(h.data) + h.headers.Weight()
	s.r.buffered += weight - h.weight
	h.weight = weight
}

func (s *stream) callHeaders(from int, at time.Time, id uint32, headers rpc.Headers, size int64) {
	c := s.callOf(at, id)
	h := &c.halves[from]
	if path := headers.Get(":path"); path != "" && from == s.client {
		match := methodPath.FindStringSubmatch(path)
		if c.foreign = match == nil; !c.foreign {
			c.method, s.calls.trusted = match[1], true
		}
	}
	if id := headers.Get(messaging.ClientIDKey); id != "" && from == s.client {
		const maxID = 300
		c.client, s.calls.trusted = strings.Clone(id[:min(len(id), maxID)]), true
	}
	if c.foreign {
		s.skip(from, at, size, OtherService)
		return
	}
	if h.headers.Weight() < rpc.MaxBlock { // which only a peer that repeats its headers reaches
		h.headers.Fields = append(h.headers.Fields, headers.Fields...)
	}
	h.headers.Unknown += headers.Unknown
	h.size += size
	h.aligned = true
	s.weigh(h)
}

func (s *stream) callData(from int, at time.Time, id uint32, data []byte, size int64) {
	if len(data) == 0 && s.calls.byID[id] == nil {
		s.r.stats.ControlBytes += size
		return
	}
	c := s.callOf(at, id)
	h := &c.halves[from]
	switch {
	case c.foreign:
		s.skip(from, at, size, OtherService)
		return
	case !h.aligned && len(data) > 0 && !rpc.StartsMessage(data):
		s.skip(from, at, size, cmp.Or(h.why, MidMessage))
		return
	}
	h.aligned = h.aligned || len(data) > 0
	h.size += size
	h.data = append(h.data, data...)
	before := len(h.data)
	for {
		next := rpc.Size(h.data[h.whole:])
		if int64(h.whole)+next > rpc.MaxBody {
			s.loseData(c, from, at, OverLimit)
			return
		}
		if next > 0 && h.data[h.whole] > 1 {
			s.loseData(c, from, at, Malformed)
			return
		}
		if next == 0 || int64(len(h.data)-h.whole) < next {
			break
		}
		first := h.whole == 0
		h.whole += int(next)
		if first && from != s.client && c.method == "" {
			raw := s.r.decoder.Open(h.data[:h.whole])
			if method, _ := raw.Infer(false, s.calls.trusted); method == telemetry {
				c.method, c.inferred = method, true
			}
		}
		if from == s.client || c.method == telemetry {
			s.report(c, from, at, "", false)
		}
	}
	if len(h.data) < before {
		h.data = bytes.Clone(h.data) // which frees what has been reported
	}
	s.weigh(h)
}

// report emits a half's whole messages as a part of its call. With a reason, the part is cut
// short, and takes the unfinished message with it. ends says that the server has ended the call.
func (s *stream) report(c *call, from int, at time.Time, why Reason, ends bool) {
	h, fromClient := &c.halves[from], from == s.client
	raw, rest := s.r.decoder.Open(h.data[:h.whole]), h.data[h.whole:]
	if why != "" || len(rest) == 0 {
		rest = nil
	}
	part := &Call{Stream: c.id, Client: c.client, Headers: h.headers, Ends: ends}
	e := &Event{Kind: CallPart, Time: at, Call: part, Size: h.size - int64(len(rest)), Why: why}
	h.headers, h.data, h.whole, h.size = rpc.Headers{}, rest, 0, int64(len(rest))
	s.weigh(h)

	known := c.method != "" || !fromClient && s.calls.trusted && part.GRPCStatus() > 0
	if !known {
		c.method, known = raw.Infer(fromClient, s.calls.trusted)
		c.inferred = c.method != ""
	}
	if !known {
		s.skip(from, at, e.Size, cmp.Or(why, UnknownCall))
		return
	}
	s.calls.trusted = true
	part.Method, part.Inferred, part.Body = c.method, c.inferred, raw.Decode(c.method, fromClient)
	s.pairCall(c, from, e)
	h.reported = true
}

func (s *stream) pairCall(c *call, from int, e *Event) {
	part, waiting := e.Call, s.sides[s.client].requests[int32(c.id)]
	fromClient := from == s.client
	if c.method != telemetry {
		part.Reply, part.OneWay = !fromClient, fromClient && c.halves[from].reported
	} else {
		settings := len(part.Messages) > 0 && part.Messages[0].(*messaging.TelemetryCommand).GetSettings() != nil
		refusal := len(part.Messages) > 0 && part.Messages[0].(*messaging.TelemetryCommand).GetCommand() == nil
		part.Reply = !fromClient && waiting != nil && (settings || refusal || part.Ends)
		part.OneWay = !part.Reply && (!fromClient || !settings)
	}
	part.OneWay = part.OneWay || fromClient && waiting != nil
	if part.Reply && waiting != nil {
		e.Request = waiting.event
		waiting.remove()
	}
	s.reportSkipped(from, e.Time)
	s.emit(from, e)
	if e.AwaitsReply() {
		s.await(from, int32(c.id), e)
	}
}

// endHalf takes the end of what one side sends in a call. The server's ends the call.
func (s *stream) endHalf(from int, at time.Time, id uint32) {
	c := s.calls.byID[id]
	if c == nil {
		return
	}
	h := &c.halves[from]
	var why Reason
	if len(h.data) > h.whole {
		why = CutShort
	}
	if from == s.client {
		if why != "" {
			s.loseData(c, from, at, why)
		}
		return
	}
	s.reportRequest(c, at, EndedEarly)
	waiting := s.sides[s.client].requests[int32(id)] != nil
	failed := (&Call{Headers: h.headers}).GRPCStatus() > 0
	if !c.foreign && (len(h.data) > 0 || waiting || failed || c.method == telemetry) {
		if !h.reported && h.whole == 0 && !failed {
			why = cmp.Or(why, h.why) // its messages may have been lost
		}
		s.report(c, from, at, why, true)
	}
	s.dropCall(c, at, CutShort)
}

// reportRequest reports a request of which only the headers or a piece have come, before what answers it.
func (s *stream) reportRequest(c *call, at time.Time, why Reason) {
	if h := &c.halves[s.client]; len(h.data) > 0 || !h.reported && h.size > 0 && c.method != "" {
		s.report(c, s.client, at, cmp.Or(h.why, why), false)
	}
}

// loseData says that a call's next bytes from one side will not be read.
func (s *stream) loseData(c *call, from int, at time.Time, why Reason) {
	h := &c.halves[from]
	if len(h.data) > 0 {
		s.report(c, from, at, why, false)
	}
	h.aligned, h.why = false, why
}

// loseSide says that frames of a side are missing, which may be of any call.
func (s *stream) loseSide(from int, at time.Time, why Reason) {
	s.loseHeaders(from, at, why)
	for k := s.calls.idle.First(); k != nil; k = k.Next() {
		s.loseData(k.Item, from, at, why)
	}
}

// dropCall forgets a call, and reports what it had of any message.
func (s *stream) dropCall(c *call, at time.Time, why Reason) {
	s.reportRequest(c, at, why)
	for from := range c.halves {
		s.loseData(c, from, at, why)
		s.r.stats.ControlBytes += c.halves[from].size
		s.r.buffered -= c.halves[from].weight
	}
	s.r.buffered -= callWeight
	c.link.Remove()
	delete(s.calls.byID, c.id)
}

// dropCalls frees all that a connection holds for gRPC.
func (s *stream) dropCalls(at time.Time, why Reason) {
	if s.calls == nil {
		return
	}
	for k := s.calls.idle.First(); k != nil; k = s.calls.idle.First() {
		s.dropCall(k.Item, at, why)
	}
	s.calls.byID = nil
	for from := range s.sides {
		s.loseHeaders(from, at, why)
	}
}

func (s *stream) resetCall(from int, at time.Time, id uint32, code http2.ErrCode) {
	c := s.calls.byID[id]
	if c != nil {
		s.dropCall(c, at, CallReset)
	}
	if q := s.sides[s.client].requests[int32(id)]; q != nil {
		q.remove()
		s.emit(s.client, &Event{Kind: Unanswered, Time: at, Request: q.event, Why: CallReset, Detail: code.String(), Dropped: from != s.client})
	} else if c != nil && c.method == telemetry {
		s.emit(from, &Event{Kind: TelemetryReset, Time: at, Why: CallReset, Detail: code.String()})
	}
}

func (s *stream) goAway(from int, at time.Time, f *http2.GoAwayFrame) {
	const maxDebug = 200
	detail := strings.TrimSpace(f.ErrCode.String() + " " + string(f.DebugData()[:min(len(f.DebugData()), maxDebug)]))
	s.reportSkipped(from, at)
	s.emit(from, &Event{Kind: GoAway, Time: at, Detail: detail, Graceful: f.ErrCode == http2.ErrCodeNo})
}
