package inspect

import (
	"encoding/base64"
	"encoding/json"
	"iter"
	"net/netip"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/goddard-mq/goddard/internal/inflate"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/display"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/traffic"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/ha"
	"github.com/goddard-mq/goddard/protocol/message"
)

// maxListed limits the messages that are opened in one frame.
const maxListed = 1 << 14

// Printer writes events as text or as JSON. The zero value masks secrets and
// writes everything else in full.
type Printer struct {
	Secrets bool // show them
	// Clip limits each payload and text in JSON to that many bytes, if it is not 0.
	Clip int

	inflater
	budget int // of inflated bytes, for this frame
	out    []byte
	second int64 // whose text is in clock
	clock  []byte

	scratch [64]byte // for the text of a number, an address or an id
}

// AppendJSON adds one object, on one line, for an event that has a frame.
func (p *Printer) AppendJSON(dst []byte, e *capture.Event, step string) []byte {
	dst = append(dst, `{"time":"`...)
	p.budget = maxInflated
	p.out = append(e.Time.UTC().AppendFormat(dst, time.RFC3339Nano), '"')
	p.int("frame", e.Number)
	p.int("conn", int64(e.Conn.ID))
	p.address("src", e.Src())
	p.address("dst", e.Dst())
	p.text("protocol", string(e.Conn.Protocol))
	p.int("size", e.Size)
	if step != "" {
		p.text("step", step)
	}
	switch {
	case e.HA != nil:
		p.replication(e)
	case e.Call != nil:
		p.call(e)
	default:
		p.frame(e)
	}
	p.mark('}')
	dst, p.out = p.out, nil
	return dst
}

func (p *Printer) frame(e *capture.Event) {
	f := e.Frame
	p.int("code", int64(f.Code))
	p.text("name", traffic.FrameName(e))
	p.int("opaque", int64(f.Opaque))
	p.bool("response", f.IsResponse())
	p.bool("oneway", f.IsOneWay())
	p.text("codec", f.Codec.String())
	p.text("language", f.Language.String())
	p.int("version", int64(f.Version))
	p.request(e)
	if e.Kind == capture.Partial {
		p.text("incomplete", string(e.Why))
	}
	if f.Remark != nil {
		p.key("remark").quote(p.mask(f.Remark))
	}
	p.open("extFields", '{')
	for _, each := range f.Fields {
		p.member(each.Key).quote(p.fieldValue(e, each))
	}
	p.mark('}')
	p.body(e)
}

// request writes what a reply answers, if that was captured.
func (p *Printer) request(e *capture.Event) {
	if e.Request == nil {
		return
	}
	code := int64(-1)
	if e.Request.Frame != nil {
		code = int64(e.Request.Frame.Code)
	}
	p.open("request", '{')
	p.int("frame", e.Request.Number)
	p.int("code", code)
	p.text("name", traffic.RequestName(e.Request))
	p.mark('}')
	p.key("latencyMs")
	p.out = strconv.AppendFloat(p.out, float64(e.Latency())/1e6, 'f', -1, 64)
}

func (p *Printer) replication(e *capture.Event) {
	p.int("code", -1)
	p.text("name", e.HA.Name())
	p.int("opaque", 0)
	p.bool("response", false)
	p.open("extFields", '{')
	for _, each := range replicationFields(e.HA) {
		p.member(each.Key).quote(each.Value)
	}
	p.mark('}')
	p.int("bodySize", int64(len(e.HA.Data)))
	if len(e.HA.Data) == 0 {
		p.format("none").value(fastjson.Value{}, false)
	} else {
		p.list(traffic.Messages(e))
	}
}

func replicationFields(f *ha.Frame) (fields protocol.Fields) {
	add := func(key string, n int64) { fields = fields.With(key, strconv.FormatInt(n, 10)) }
	if f.Kind == ha.Hello {
		add("brokerId", f.BrokerID)
		return fields.With("fromLastFile", strconv.FormatBool(f.FromLastFile)).With("asyncLearner", strconv.FormatBool(f.AsyncLearner))
	}
	add("offset", f.Offset)
	if f.Stream == ha.Controller && f.Kind != ha.Report {
		add("epoch", int64(f.Epoch.Number))
	}
	if f.Stream == ha.Controller && f.Kind == ha.Transfer {
		add("epochStart", f.Epoch.Start)
		add("confirmed", f.Confirmed)
	}
	if f.Kind == ha.Handshake {
		var list []byte
		for _, epoch := range f.Epochs {
			list = strconv.AppendInt(append(strconv.AppendInt(append(list, ','), int64(epoch.Number), 10), '@'), epoch.Start, 10)
		}
		fields = fields.With("epochs", string(list[min(1, len(list)):]))
	}
	return fields
}

func (p *Printer) body(e *capture.Event) {
	f := e.Frame
	p.int("bodySize", int64(len(f.Body)))
	if push := traffic.Push(e); push != nil {
		p.push(push)
		return
	}
	if traffic.HasRecords(f) || traffic.IsBatch(f) {
		p.list(traffic.Messages(e))
		return
	}
	for m := range traffic.Messages(e) {
		p.message(m)
		return
	}
	if tree, ok := p.tree(e); ok && p.fitsAsTree(f.Body) {
		p.format("json").value(tree, false)
	} else {
		p.payload(p.shownBody(e))
	}
}

func (p *Printer) fitsAsTree(text []byte) bool { return p.Clip == 0 || len(text) <= 32*p.Clip }

// isFull reports whether a list that began at start in the output has no room for its nth item.
func (p *Printer) isFull(n, start int) bool {
	return n > maxListed || p.Clip > 0 && len(p.out)-start > 32*p.Clip
}

// tree returns the JSON that a frame's body is, or that a compressed registration stands for.
func (p *Printer) tree(e *capture.Event) (fastjson.Value, bool) {
	text := p.shownBody(e)
	if len(text) == 0 || len(text) > traffic.MaxParsed || traffic.IsSend(e.Frame) {
		return fastjson.Value{}, false
	}
	if traffic.IsRequest(e, protocol.RegisterBroker) && text[0] != '{' {
		if r := p.registration(text); r != nil {
			text = fastjson.Marshal(r)
		}
	}
	if text[0] != '{' && text[0] != '[' {
		return fastjson.Value{}, false
	}
	tree, err := fastjson.Parse(text)
	return tree, err == nil
}

// list writes a body that is a list of messages.
func (p *Printer) list(all iter.Seq[traffic.Message]) {
	p.format("messages").mark('[')
	start, n := len(p.out), 0
	for m := range all {
		if n++; p.isFull(n, start) {
			p.mark(']')
			p.bool("clipped", true)
			return
		}
		p.comma()
		if p.mark('{'); m.Err != nil {
			p.text("error", m.Err.Error())
			p.payload(m.Body)
		} else {
			p.record(m)
			p.message(m)
		}
		p.mark('}')
	}
	p.mark(']')
}

func (p *Printer) record(m traffic.Message) {
	if m.Record == nil {
		p.int("flag", int64(m.Flag))
		return
	}
	r := m.Record.Record()
	p.text("topic", r.Topic)
	p.int("queueId", int64(r.Queue))
	p.int("queueOffset", r.QueueOffset)
	p.int("commitLogOffset", r.LogOffset)
	p.key("offsetMsgId").quote(message.OffsetID{Host: r.StoreHost, LogOffset: r.LogOffset}.AppendTo(p.scratch[:0]))
	p.int("flag", int64(r.Flag))
	p.int("sysFlag", int64(r.SysFlag))
	p.int("bornTimestamp", r.BornTime)
	p.address("bornHost", r.BornHost)
	p.int("storeTimestamp", r.StoreTime)
	p.address("storeHost", r.StoreHost)
	p.int("reconsumeTimes", int64(r.ReconsumeTimes))
	p.int("preparedTransactionOffset", r.PreparedOffset)
	if err := m.Record.Verify(); err != nil {
		p.text("error", err.Error())
	}
}

func (p *Printer) message(m traffic.Message) {
	p.open("properties", '{')
	for name, value := range m.Properties.All() {
		p.member(name).quote(p.Value(name, value))
	}
	p.mark('}')
	data := m.Body
	if codec := inflate.Codec(m.SysFlag); codec != "" {
		data = p.inflated(codec, data)
	}
	if m.SysFlag&message.NeedUnwrap != 0 { // a batch that was stored as one record
		p.list(traffic.Items(data))
	} else {
		p.payload(data)
	}
}

// inflated writes how a payload is compressed, and returns as much of it as can be decompressed.
func (p *Printer) inflated(codec string, data []byte) []byte {
	p.text("compression", codec)
	inflated, err := p.codecs.Inflate(codec, data, p.budget)
	if p.budget -= len(inflated); err != nil {
		p.text("inflateError", err.Error())
	}
	if err == nil || len(inflated) > 0 {
		return inflated
	}
	return data
}

// payload writes a body as text if it is UTF-8, and otherwise in base64.
func (p *Printer) payload(data []byte) {
	switch data = p.mask(data); {
	case len(data) == 0:
		p.format("none").value(fastjson.Value{}, false)
	case utf8.Valid(data):
		p.format("text").quote(data)
	default:
		if p.Clip > 0 && len(data) > p.Clip {
			p.bool("clipped", true)
			data = data[:p.Clip]
		}
		p.format("base64")
		p.out = append(base64.StdEncoding.AppendEncode(append(p.out, '"'), data), '"')
	}
}

// value writes a tree as standard JSON, in which a key that was a number or an object is its text.
func (p *Printer) value(v fastjson.Value, secret bool) {
	switch {
	case v.Kind == fastjson.Object:
		p.mark('{')
		for _, m := range v.Members {
			key := m.Key.Text
			if m.Key.Kind == fastjson.Object || m.Key.Kind == fastjson.Array {
				key = m.Key.String()
			}
			p.member(p.mask([]byte(key))).value(m.Value, !p.Secrets && display.Secret(key))
		}
		p.mark('}')
	case v.Kind == fastjson.Array:
		p.mark('[')
		for _, item := range v.Items {
			p.comma()
			p.value(item, secret)
		}
		p.mark(']')
	case v.Kind == fastjson.Null:
		p.out = append(p.out, "null"...)
	case secret && v.Kind != fastjson.Bool:
		p.quote([]byte(display.Masked))
	case v.Kind != fastjson.String && json.Valid([]byte(v.Text)):
		p.out = append(p.out, v.Text...)
	default:
		p.quote(p.mask([]byte(v.Text)))
	}
}

func (p *Printer) comma() {
	if last := p.out[len(p.out)-1]; last != '{' && last != '[' {
		p.out = append(p.out, ',')
	}
}

// key starts a member whose name is our own, and member one whose name is the capture's.
func (p *Printer) key(name string) *Printer {
	p.comma()
	p.out = append(p.out, '"')
	p.out = append(p.out, name...)
	p.out = append(p.out, '"', ':')
	return p
}

func (p *Printer) member(name []byte) *Printer {
	p.comma()
	p.quote(name)
	p.out = append(p.out, ':')
	return p
}

func (p *Printer) format(name string) *Printer {
	p.text("bodyFormat", name)
	return p.key("body")
}

func (p *Printer) open(name string, bracket byte) { p.key(name).mark(bracket) }
func (p *Printer) mark(bracket byte)              { p.out = append(p.out, bracket) }
func (p *Printer) text(name, value string)        { p.key(name).quote([]byte(value)) }

func (p *Printer) int(name string, n int64) {
	p.key(name)
	p.extend(strconv.AppendInt(p.out, n, 10))
}

func (p *Printer) bool(name string, b bool) {
	p.key(name)
	p.extend(strconv.AppendBool(p.out, b))
}

func (p *Printer) address(name string, a netip.AddrPort) {
	if !a.IsValid() {
		p.text(name, a.String())
		return
	}
	p.key(name).quote(a.AppendTo(p.scratch[:0]))
}

func (p *Printer) quote(text []byte) { p.extend(display.AppendQuoted(p.out, text, p.Clip)) }

// extend takes the result of an append to out. Unless that has moved, it stores only
// the length, since each store of a pointer costs a write barrier while garbage is collected.
func (p *Printer) extend(longer []byte) {
	if cap(longer) == cap(p.out) {
		p.out = p.out[:len(longer)]
	} else {
		p.out = longer
	}
}
