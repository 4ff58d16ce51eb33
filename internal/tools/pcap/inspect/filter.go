package inspect

import (
	"bytes"
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/traffic"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

// maxConnections limits each table that has an entry for a connection.
const maxConnections = 1 << 16

// Criteria say which events to select, as a user typed them. An event must meet
// each criterion that is set, and any one value of it.
type Criteria struct {
	Codes     []string // request codes or names, or the names of response codes
	Topics    []string
	Groups    []string
	Clients   []string // parts of client ids
	Addresses []string // IP, IP:port, :port or a CIDR prefix, of either end
	// Since and Until are RFC 3339, a time of day in UTC, or a duration from the first packet.
	Since, Until string
	Errors       bool
	SlowerThan   time.Duration
	Messages     []string // ids or keys of messages to follow
}

// Selected is an event that passed a Filter.
type Selected struct {
	*capture.Event
	Step string // what it did to a message that is followed
}

// Filter selects events. A request and its reply go together, so a request that
// is selected for its reply comes only just before that reply.
type Filter struct {
	Criteria
	requests, responses []protocol.Code
	addresses           []address
	since, until        moment
	tracker             *tracker
	clients             map[int]bool     // the connections of the wanted clients
	shown               map[int64]bool   // selected requests that wait for a reply
	opened              map[int]Selected // connections that are announced with their first selected frame
	inflater            Printer
	out                 []Selected
}

type address struct {
	prefix netip.Prefix
	port   uint16
}

// A moment returns a time, given that of the first packet.
type moment func(first time.Time) time.Time

// NewFilter checks the criteria.
func NewFilter(c Criteria) (_ *Filter, err error) {
	f := &Filter{Criteria: c, clients: map[int]bool{}}
	for _, text := range c.Codes {
		if err := f.addCode(text); err != nil {
			return nil, err
		}
	}
	for _, text := range c.Addresses {
		a, ok := parseAddress(text)
		if !ok {
			return nil, fmt.Errorf("%q is not an address: expected 10.0.0.1, 10.0.0.1:10911, :10911 or 10.0.0.0/8", text)
		}
		f.addresses = append(f.addresses, a)
	}
	if f.since, err = parseMoment(c.Since); err != nil {
		return nil, err
	}
	if f.until, err = parseMoment(c.Until); err != nil {
		return nil, err
	}
	if c.SlowerThan < 0 {
		return nil, fmt.Errorf("no reply is slower than %s: expected a positive duration", c.SlowerThan)
	}
	if len(c.Messages) > 0 {
		f.tracker = newTracker(c.Messages)
	}
	f.Rewind()
	return f, nil
}

func (f *Filter) addCode(text string) error {
	if n, err := strconv.ParseInt(text, 10, 32); err == nil {
		f.requests = append(f.requests, protocol.Code(n))
		return nil
	}
	for _, code := range slices.Concat(protocol.RequestCodes(), protocol.DLedgerCodes()) {
		if strings.EqualFold(text, code.RequestName()) {
			f.requests = append(f.requests, code)
			return nil
		}
	}
	for code := protocol.RPCTimeOut; code <= protocol.PolicyNotExist; code++ {
		if strings.EqualFold(text, code.ResponseName()) {
			f.responses = append(f.responses, code)
			return nil
		}
	}
	if isCallName(text) || isDLedgerOutcome(text) || slices.Contains([]string{"HA_REPORT", "HA_TRANSFER", "HA_HEARTBEAT", "HA_HELLO", "HA_HANDSHAKE"}, strings.ToUpper(text)) {
		return nil
	}
	return fmt.Errorf("%q is not a code: expected a request's number, or a name such as PULL_MESSAGE, TOPIC_NOT_EXIST or SendMessage", text)
}

// isCallName reports whether text names a gRPC call or a status of its reply.
func isCallName(text string) bool {
	for i := range messaging.Methods().Len() {
		if strings.EqualFold(text, string(messaging.Methods().Get(i).Name())) {
			return true
		}
	}
	for status := 1; capture.GRPCStatusName(status) != ""; status++ {
		if strings.EqualFold(text, capture.GRPCStatusName(status)) {
			return true
		}
	}
	return messaging.Code_value[strings.ToUpper(text)] != 0
}

func parseAddress(text string) (address, bool) {
	if port, err := strconv.ParseUint(strings.TrimPrefix(text, ":"), 10, 16); err == nil {
		return address{port: uint16(port)}, port != 0
	} else if both, err := netip.ParseAddrPort(text); err == nil {
		return address{netip.PrefixFrom(both.Addr(), both.Addr().BitLen()), both.Port()}, true
	} else if ip, err := netip.ParseAddr(text); err == nil {
		return address{prefix: netip.PrefixFrom(ip, ip.BitLen())}, true
	}
	prefix, err := netip.ParsePrefix(text)
	return address{prefix: prefix}, err == nil
}

func (a address) has(end netip.AddrPort) bool {
	return (a.port == 0 || a.port == end.Port()) && (!a.prefix.IsValid() || a.prefix.Contains(end.Addr()))
}

func parseMoment(text string) (moment, error) {
	const day = 24 * time.Hour
	if text == "" {
		return nil, nil
	}
	if d, err := time.ParseDuration(text); err == nil && d >= 0 {
		return func(first time.Time) time.Time { return first.Add(d) }, nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateTime} {
		if t, err := time.Parse(layout, text); err == nil {
			return func(time.Time) time.Time { return t }, nil
		}
	}
	for _, layout := range []string{time.TimeOnly, "15:04"} {
		if t, err := time.Parse(layout, text); err == nil {
			return func(first time.Time) time.Time {
				at := first.Truncate(day).Add(t.Sub(t.Truncate(day)))
				if first.Sub(at) > day/2 { // the capture runs past midnight
					return at.Add(day)
				}
				return at
			}, nil
		}
	}
	return nil, fmt.Errorf("%q is not a time: expected 2026-01-31T14:05:00Z, 14:05:00 in UTC, or 90s after the first packet", text)
}

// Learns reports whether a first pass over the capture lets the filter select
// more: what a client sent before it named itself, or a message's earlier steps.
func (f *Filter) Learns() bool { return len(f.Clients) > 0 || f.tracker != nil }

// Rewind prepares for another pass over the same capture.
func (f *Filter) Rewind() {
	f.shown, f.opened = map[int64]bool{}, map[int]Selected{}
	if f.tracker != nil {
		f.tracker.places, f.tracker.deliveries = nil, nil
	}
}

// Narrows reports whether any criterion is set.
func (f *Filter) Narrows() bool {
	return f.byContent() || len(f.Clients)+len(f.addresses) > 0 || f.since != nil || f.until != nil
}

func (f *Filter) byContent() bool {
	return len(f.Codes)+len(f.Topics)+len(f.Groups) > 0 || f.Errors || f.SlowerThan > 0 || f.tracker != nil
}

// Select takes each event in turn, and the time of the capture's first packet.
// It returns what to show now, in a slice that lasts until the next call.
func (f *Filter) Select(e *capture.Event, first time.Time) []Selected {
	f.out = f.out[:0]
	if !f.Narrows() {
		f.out = append(f.out, Selected{Event: e})
		return f.out
	}
	if len(f.Clients) > 0 && len(f.clients) < maxConnections {
		if id := traffic.ClientID(e); slices.ContainsFunc(f.Clients, func(part string) bool { return id != "" && strings.Contains(id, part) }) {
			f.clients[e.Conn.ID] = true
		}
	}
	var step string
	if f.tracker != nil {
		step = f.tracker.step(e)
	}
	if e.Kind == capture.Opened {
		f.opened[e.Conn.ID] = Selected{Event: e}
	}
	continues := e.Request != nil && f.shown[e.Request.Number]
	if continues {
		delete(f.shown, e.Request.Number)
	}
	if continues || f.inScope(e, first) && f.matches(e, step) {
		if opened, ok := f.opened[e.Conn.ID]; ok && e.Kind != capture.Opened {
			f.out = append(f.out, opened)
		}
		delete(f.opened, e.Conn.ID)
		if e.Request != nil && !continues {
			f.out = append(f.out, Selected{Event: e.Request})
		}
		if e.AwaitsReply() {
			f.shown[e.Number] = true
		}
		f.out = append(f.out, Selected{e, step})
	}
	if e.Kind == capture.Closed {
		delete(f.opened, e.Conn.ID)
	}
	return f.out
}

// inScope applies the criteria on time and connection.
func (f *Filter) inScope(e *capture.Event, first time.Time) bool {
	c := e.Conn
	return (f.since == nil || !e.Time.Before(f.since(first))) && (f.until == nil || !e.Time.After(f.until(first))) &&
		(len(f.Clients) == 0 || f.clients[c.ID]) &&
		(len(f.addresses) == 0 || slices.ContainsFunc(f.addresses, func(a address) bool {
			return a.has(c.Client) || a.has(c.Server) || a.has(c.Origin)
		}))
}

// matches applies the criteria on content.
func (f *Filter) matches(e *capture.Event, step string) bool {
	switch {
	case !f.byContent():
		return true
	case f.tracker != nil && step == "",
		f.Errors && !traffic.IsError(e),
		f.SlowerThan > 0 && e.Latency() <= f.SlowerThan,
		len(f.Codes) > 0 && !f.hasCode(e):
		return false
	}
	return f.mentions(e, f.Topics, isTopicKey) && f.mentions(e, f.Groups, isGroupKey)
}

func (f *Filter) hasCode(e *capture.Event) bool {
	if request := traffic.Asked(e); request != nil && slices.Contains(f.requests, request.Code) {
		return true
	}
	if call := cmp.Or(e.Request, e).Call; call != nil {
		return slices.ContainsFunc(f.Codes, func(name string) bool {
			return strings.EqualFold(name, call.Method) || e.Call != nil && strings.EqualFold(name, e.Call.Name())
		})
	}
	if e.HA != nil || e.DLedger != nil {
		return slices.ContainsFunc(f.Codes, func(name string) bool { return strings.EqualFold(name, Name(e)) })
	}
	return e.Frame != nil && e.Frame.IsResponse() && slices.Contains(f.responses, e.Frame.Code)
}

func isTopicKey(key string) bool {
	switch key {
	case "topic", "topicName", "originTopic", "topicList", "t", "RETRY_TOPIC", "REAL_TOPIC":
		return true
	}
	return false
}

func isGroupKey(key string) bool {
	switch key {
	case "consumerGroup", "producerGroup", "group", "groupName", "groupList", "c", "PGROUP":
		return true
	}
	return false
}

// mentions reports whether an event or its request has one of the names under
// such a key: in its header, in its messages or in its JSON body.
func (f *Filter) mentions(e *capture.Event, names []string, isKey func(string) bool) bool {
	if len(names) == 0 || e.Request != nil && f.mentions(e.Request, names, isKey) {
		return true
	}
	is := func(key string, value []byte) bool {
		if isKey("group") && key == "topic" { // a group's own topics are named after it
			for _, prefix := range []string{message.RetryPrefix, message.DeadLetterPrefix} {
				if group, ok := bytes.CutPrefix(value, []byte(prefix)); ok {
					return slices.Contains(names, string(group))
				}
			}
		}
		return isKey(key) && slices.Contains(names, string(value))
	}
	for m := range traffic.Messages(e) {
		if m.Record != nil && is("topic", m.Record.Topic()) {
			return true
		}
		for name, value := range m.Properties.All() {
			if len(name) > 1 && is(string(name), value) {
				return true
			}
		}
	}
	if e.Call != nil {
		for topic := range traffic.CallTopics(e.Call) {
			if is("topic", []byte(topic)) {
				return true
			}
		}
		return is("group", []byte(traffic.CallGroup(e)))
	}
	if e.Frame == nil {
		return false
	}
	if e.DLedger != nil {
		return is("group", []byte(e.DLedger.Group))
	}
	for _, each := range e.Frame.Fields {
		if long := traffic.LongName(e.Frame, each.Key); long != "" && is(long, each.Value) || len(each.Key) > 1 && is(string(each.Key), each.Value) {
			return true
		}
	}
	tree, ok := f.inflater.tree(e)
	return ok && anywhere(tree, "", is)
}

func anywhere(v fastjson.Value, key string, is func(string, []byte) bool) bool {
	return v.Kind == fastjson.String && is(key, []byte(v.Text)) ||
		slices.ContainsFunc(v.Items, func(item fastjson.Value) bool { return anywhere(item, key, is) }) ||
		slices.ContainsFunc(v.Members, func(m fastjson.Member) bool {
			return anywhere(m.Key, "", is) || anywhere(m.Value, m.Key.Text, is)
		})
}
