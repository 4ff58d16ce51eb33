package inspect

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/internal/inflate"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/display"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/traffic"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
)

// Limits on one line of the timeline.
const (
	maxWords = 12 // fields
	maxNamed = 3  // messages, brokers or groups
)

// Name returns the name of an event's frame, or a word for an event without one.
func Name(e *capture.Event) string {
	switch {
	case e.Frame != nil || e.Call != nil:
		return traffic.FrameName(e)
	case e.HA != nil:
		return e.HA.Name()
	case traffic.Overdue(e):
		return "unanswered"
	case e.Why == capture.Refused:
		return "refused"
	}
	return [...]string{
		capture.Opened: "opened", capture.Closed: "closed", capture.Gap: "gap", capture.Skipped: "skipped",
		capture.Unanswered: "still open", capture.DialFailed: "timed out", capture.Stalled: "stalled",
		capture.GoAway: "going away", capture.TelemetryReset: "reset",
	}[e.Kind]
}

// AppendLine adds an event's line of the timeline, without the line's end.
func (p *Printer) AppendLine(dst []byte, e *capture.Event, step string) []byte {
	if second := e.Time.Unix(); second != p.second || p.clock == nil {
		p.second, p.clock = second, e.Time.UTC().AppendFormat(p.clock[:0], time.TimeOnly)
	}
	dst = append(dst, p.clock...)
	start := len(dst)
	dst = strconv.AppendInt(dst, int64(1e6+e.Time.Nanosecond()/1e3), 10)
	dst[start] = '.'
	if e.Number > 0 {
		dst = strconv.AppendInt(append(dst, " #"...), e.Number, 10)
	}
	dst = strconv.AppendInt(append(pad(dst, start+14), " c"...), int64(e.Conn.ID), 10)
	dst = pad(dst, start+19)
	if e.FromClient {
		dst = append(dst, " > "...)
	} else {
		dst = append(dst, " < "...)
	}
	if step != "" {
		dst = append(append(append(dst, '['), step...), "] "...)
	}
	dst = append(dst, Name(e)...)
	if e.IsReply() && e.Request != nil {
		dst = append(append(dst, " to "...), traffic.RequestName(e.Request)...)
		dst = strconv.AppendInt(append(dst, " #"...), e.Request.Number, 10)
		dst = display.AppendDuration(append(dst, " in "...), e.Latency())
	} else if e.IsReply() {
		dst = append(dst, " to a request that was not captured"...)
	}
	return p.AppendBrief(dst, e)
}

func pad(dst []byte, length int) []byte {
	for len(dst) < length {
		dst = append(dst, ' ')
	}
	return dst
}

// AppendDetail adds all of a frame, as indented lines that each end.
func (p *Printer) AppendDetail(dst []byte, e *capture.Event) []byte {
	const margin = "    "
	out := bytes.NewBuffer(append(dst, margin...))
	_ = json.Indent(out, p.AppendJSON(nil, e, ""), margin, "  ") // it is our own JSON
	return append(out.Bytes(), '\n')
}

// AppendBrief adds what matters about an event, each part after a space.
func (p *Printer) AppendBrief(dst []byte, e *capture.Event) []byte {
	p.out = dst
	switch e.Kind {
	case capture.Opened:
		p.connection(e.Conn)
	case capture.Closed:
		switch e.Why {
		case capture.Finished:
			p.say(" by %s", e.Src())
		case capture.Reset:
			p.say(" by %s, with a reset", e.Src())
		default:
			p.say(" because %s", e.Why)
		}
	case capture.Gap, capture.Skipped:
		if p.say(" %d bytes: %s", e.Size, e.Why); e.Detail != "" {
			p.word("error", []byte(e.Detail))
		}
	case capture.Unanswered:
		p.say(" %s #%d after %s: %s", traffic.RequestName(e.Request), e.Request.Number, display.Duration(e.Latency()), traffic.WhyUnanswered(e))
	case capture.DialFailed:
		if p.say(" %s -> %s", e.Conn.Client, e.Conn.Server); capture.Unresolved(e.Conn.Server) {
			p.say(": the host name did not resolve")
		} else {
			p.say(" after %s: %s", display.Duration(e.Lasted), e.Why)
		}
	case capture.Stalled:
		p.say(" %s read nothing for %s, with its TCP window closed", e.Src(), display.Duration(e.Lasted))
	case capture.CallPart:
		p.briefCall(e)
	case capture.GoAway, capture.TelemetryReset:
		p.briefNotice(e)
	case capture.Replication:
		for _, f := range replicationFields(e.HA) {
			p.word(string(f.Key), f.Value)
		}
		p.briefMessages(e)
		p.count("bytes", len(e.HA.Data))
	default:
		p.briefFrame(e)
	}
	dst, p.out = p.out, nil
	return dst
}

func (p *Printer) connection(c *capture.Conn) {
	if p.say(" %s -> %s, %s", c.Client, c.Server, c.Protocol); c.Origin.IsValid() {
		p.say(", a proxy for %s", c.Origin)
	}
	if c.MidStream {
		p.say(", began before the capture")
	}
}

// say adds text of our own.
func (p *Printer) say(format string, args ...any) { p.out = fmt.Appendf(p.out, format, args...) }

// word adds a value from the capture.
func (p *Printer) word(name string, value []byte) {
	p.out = display.AppendWord(append(append(append(p.out, ' '), name...), '='), value)
}

func (p *Printer) count(name string, n int) {
	if n > 0 {
		p.out = strconv.AppendInt(append(append(append(p.out, ' '), name...), '='), int64(n), 10)
	}
}

// routine reports whether a field is one that the timeline leaves to the detail.
func routine(f *protocol.Frame, name []byte) bool {
	switch string(name) {
	case "defaultTopic", "defaultTopicQueueNums", "sysFlag", "bornTimestamp", "flag", "properties", "unitMode", "batch",
		"maxReconsumeTimes", "bname", "MSG_REGION", "TRACE_ON", "ReqT", "Signature", "SecurityToken", "subVersion",
		"maxMsgNums", "maxMsgBytes", "suspendTimeoutMillis", "expressionType", "minOffset", "suggestWhichBrokerId",
		"groupSysFlag", "topicSysFlag", "bodyCrc32", "compressed", "enableActingMaster", "haServerAddr", "bornTime", "pollTime",
		"initMode", "popTime", "reviveQid", "startOffsetInfo", "msgOffsetInfo", "extraInfo", "IS_SUB_CHANGE",
		"IS_SUPPORT_HEART_BEAT_V2", "offsetDelta", "forbiddenType":
		return true
	case "transactionId":
		return f.IsResponse()
	}
	return false
}

// leading are the fields that come first on a line, whatever their order on the wire.
var leading = [...]string{"topic", "queueId", "consumerGroup", "producerGroup"}

func (p *Printer) briefFrame(e *capture.Event) {
	f := e.Frame
	for _, name := range &leading {
		if value := traffic.Field(f, name); value != nil {
			p.word(name, p.mask(value))
		}
	}
	shown := 0
	for _, each := range f.Fields {
		name := each.Key
		if long := traffic.LongName(f, name); long == "reconsumeTimes" || string(name) == "reconsumeTimes" {
			if string(each.Value) != "0" {
				p.word("reconsumeTimes", p.mask(each.Value))
			}
			continue
		} else if long != "" || routine(f, name) || slices.Contains(leading[:], string(name)) {
			continue
		}
		if shown++; shown > maxWords {
			p.say(" …")
			break
		}
		p.out = display.AppendWord(append(display.AppendWord(append(p.out, ' '), name), '='), p.fieldValue(e, each))
	}
	switch {
	case e.DLedger != nil:
		p.briefDLedger(e)
	case traffic.IsSend(f) || traffic.HasRecords(f):
		p.briefMessages(e)
	case len(f.Body) > 0:
		p.briefBody(e)
	}
	p.count("bytes", len(f.Body))
	// The remark of a pull that found something or nothing only repeats its code.
	if len(f.Remark) > 0 && !traffic.HasRecords(f) && f.Code != protocol.PullNotFound {
		p.word("remark", p.mask(f.Remark))
	}
	if f.IsOneWay() {
		p.out = append(p.out, " (one-way)"...)
	}
	if e.Kind == capture.Partial {
		p.say(" (incomplete: %s)", e.Why)
	}
}

func (p *Printer) briefMessages(e *capture.Event) {
	n, list := 0, e.Frame == nil || e.DLedger != nil || traffic.IsBatch(e.Frame) || traffic.HasRecords(e.Frame)
	for m := range traffic.Messages(e) {
		if m.Err != nil {
			p.say(" (%v)", m.Err)
			break
		}
		if n++; n > maxNamed {
			continue
		}
		start := len(p.out)
		if m.Record != nil {
			if e.HA != nil || e.DLedger != nil {
				p.word("topic", m.Record.Topic())
			}
			p.out = strconv.AppendInt(append(p.out, " offset="...), m.Record.QueueOffset(), 10)
		}
		for name, value := range m.Properties.All() {
			switch string(name) {
			case message.PropKeys:
				p.word("keys", p.mask(value))
			case message.PropTags:
				p.word("tags", p.mask(value))
			case message.PropUniqKey:
				if !list {
					p.word("id", p.mask(value))
				}
			default:
				if isDeferral(name) && m.Record == nil { // in a delivery they are left over
					p.word(string(name), p.mask(value))
				}
			}
		}
		if codec := inflate.Codec(m.SysFlag); codec != "" {
			p.word("compression", []byte(codec))
		}
		if list && len(p.out) > start {
			p.out = append(slices.Insert(p.out, start+1, '{'), '}')
		}
	}
	if list {
		p.count("messages", n)
	}
}

func (p *Printer) briefBody(e *capture.Event) {
	var route body.Route
	var members body.ConsumerList
	var lock body.LockRequest
	var locked body.LockReply
	switch f := e.Frame; {
	case traffic.IsRequest(e, protocol.Heartbeat):
		if beat := traffic.Heartbeat(e); beat != nil {
			p.briefHeartbeat(beat)
		}
	case traffic.IsRequest(e, protocol.RegisterBroker):
		if r := p.registration(f.Body); r != nil {
			p.count("topics", len(r.Table.Topics))
		}
	case traffic.Answers(e, protocol.GetRouteInfoByTopic) && traffic.Unmarshal(f, &route):
		p.briefRoute(&route)
	case traffic.Answers(e, protocol.GetConsumerListByGroup) && traffic.Unmarshal(f, &members):
		p.words("members", members.ClientIDs)
	case (traffic.IsRequest(e, protocol.LockBatchMQ) || traffic.IsRequest(e, protocol.UnlockBatchMQ)) && traffic.Unmarshal(f, &lock):
		p.words("consumerGroup", []string{lock.Group})
		p.words("clientId", []string{lock.ClientID})
		p.count("queues", len(lock.Queues))
	case traffic.Answers(e, protocol.LockBatchMQ) && traffic.Unmarshal(f, &locked):
		p.say(" granted=%d", len(locked.Granted))
	case !f.IsResponse():
		// Other requests name their subject at the top of the body.
		tree, _ := p.tree(e)
		for _, m := range tree.Members[:min(len(tree.Members), maxWords)] {
			if key := m.Key.Text; m.Value.Text != "" && (len(key) > 1 && (isTopicKey(key) || isGroupKey(key)) || key == "clientId" || key == "mode") {
				p.words(key, []string{m.Value.Text})
			}
		}
	}
}

func (p *Printer) words(name string, list []string) {
	if len(list) > maxNamed {
		list = append(list[:maxNamed:maxNamed], fmt.Sprintf("+%d", len(list)-maxNamed))
	}
	if len(list) > 0 {
		p.word(name, p.mask([]byte(strings.Join(list, ","))))
	}
}

func (p *Printer) briefHeartbeat(beat *body.Heartbeat) {
	p.words("clientID", []string{beat.ClientID})
	var producers, consumers []string
	for _, each := range beat.Producers {
		if each.Group != "CLIENT_INNER_PRODUCER" { // every Java client has it
			producers = append(producers, each.Group)
		}
	}
	for _, each := range beat.Consumers {
		consumers = append(consumers, each.Group+"("+traffic.Subscriptions(&each)+")")
	}
	p.words("producers", producers)
	p.words("consumers", consumers)
}

func (p *Printer) briefRoute(route *body.Route) {
	var brokers, queues []string
	for _, b := range route.Brokers {
		for _, id := range slices.Sorted(maps.Keys(b.Addrs)) {
			brokers = append(brokers, fmt.Sprintf("%s/%d@%s", b.BrokerName, id, b.Addrs[id]))
		}
	}
	for _, q := range route.Queues {
		queues = append(queues, fmt.Sprintf("%s:%dr/%dw/%s", q.BrokerName, q.ReadQueues, q.WriteQueues, q.Perm))
	}
	p.words("brokers", brokers)
	p.words("queues", queues)
}
