package inspect

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/rpc"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/traffic"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

// call writes a part of a gRPC call, under a frame's keys where they have a like meaning.
func (p *Printer) call(e *capture.Event) {
	c, code := e.Call, int64(-1)
	if status := c.Status(); c.Reply && status != nil {
		code = int64(status.GetCode())
	}
	p.int("code", code)
	p.text("name", c.Name())
	p.int("opaque", int64(c.Stream))
	p.bool("response", c.Reply)
	p.bool("oneway", c.OneWay)
	p.request(e)
	for _, each := range [...][2]string{
		{"method", c.Method}, {"topic", traffic.CallTopic(e)}, {"group", traffic.CallGroup(e)}, {"client", c.Client}, {"user", traffic.CallUser(c)},
		{"incomplete", string(e.Why)}, {"remark", traffic.CallRemark(c)}, {"compression", c.Compression},
	} {
		if each[1] != "" {
			p.key(each[0]).quote(p.mask([]byte(each[1])))
		}
	}
	if c.Inferred {
		p.bool("inferred", true)
	}
	if status := c.GRPCStatus(); status >= 0 {
		p.int("grpcStatus", int64(status))
	}
	if c.Headers.Unknown > 0 {
		p.int("unknownFields", int64(c.Headers.Unknown))
	}
	p.open("extFields", '{')
	for _, f := range c.Headers.Fields {
		p.member([]byte(f.Name)).quote(p.Value([]byte(f.Name), []byte(f.Value)))
	}
	p.mark('}')
	if c.Err != nil {
		p.text("error", c.Err.Error())
	}
	p.int("bodySize", int64(c.Size))
	if len(c.Messages) == 0 {
		p.format("none").value(fastjson.Value{}, false)
		return
	}
	p.format("protobuf")
	p.protoList(len(c.Messages), func(i int) { p.protoMessage(c.Messages[i].ProtoReflect()) })
}

func (p *Printer) protoList(n int, item func(int)) {
	p.mark('[')
	start := len(p.out)
	for i := range n {
		if p.isFull(i+1, start) {
			p.mark(']')
			p.bool("clipped", true)
			return
		}
		p.comma()
		item(i)
	}
	p.mark(']')
}

// protoMessage writes a message much as protobuf's own JSON does, but with its secrets
// masked, its 64-bit numbers as numbers, and a message's payload as it is in a frame.
func (p *Printer) protoMessage(m protoreflect.Message) {
	switch known := m.Interface().(type) {
	case *timestamppb.Timestamp:
		p.quote(known.AsTime().AppendFormat(p.scratch[:0], time.RFC3339Nano))
		return
	case *durationpb.Duration:
		p.quote(append(strconv.AppendFloat(p.scratch[:0], known.AsDuration().Seconds(), 'f', -1, 64), 's'))
		return
	}
	p.mark('{')
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		switch f := fields.Get(i); {
		case !m.Has(f):
		case f.Kind() == protoreflect.BytesKind: // only a message's payload is
			p.protoPayload(m.Interface().(*messaging.Message))
		case f.IsMap():
			p.key(f.JSONName()).protoMap(m.Get(f).Map())
		case f.IsList():
			list := m.Get(f).List()
			p.key(f.JSONName()).protoList(list.Len(), func(i int) { p.protoValue(f, list.Get(i)) })
		default:
			p.key(f.JSONName()).protoValue(f, m.Get(f))
		}
	}
	if n := len(m.GetUnknown()); n > 0 {
		p.int("unknownBytes", int64(n))
	}
	p.mark('}')
}

func (p *Printer) protoPayload(m *messaging.Message) {
	data := m.GetBody()
	if m.GetSystemProperties().GetBodyEncoding() == messaging.Encoding_GZIP { // which stands for any codec
		data = p.inflated(cmp.Or(rpc.Sniff(data), "gzip"), data)
	}
	p.payload(data)
}

func (p *Printer) protoMap(m protoreflect.Map) {
	var pairs [][2]string
	for key, value := range m.Range {
		pairs = append(pairs, [2]string{key.String(), value.String()})
	}
	slices.SortFunc(pairs, func(a, b [2]string) int { return cmp.Compare(a[0], b[0]) })
	p.mark('{')
	for _, pair := range pairs {
		p.member(p.mask([]byte(pair[0]))).quote(p.Value([]byte(pair[0]), []byte(pair[1])))
	}
	p.mark('}')
}

func (p *Printer) protoValue(f protoreflect.FieldDescriptor, v protoreflect.Value) {
	switch f.Kind() {
	case protoreflect.MessageKind:
		p.protoMessage(v.Message())
	case protoreflect.StringKind:
		p.quote(p.mask([]byte(v.String())))
	case protoreflect.BoolKind:
		p.out = strconv.AppendBool(p.out, v.Bool())
	case protoreflect.EnumKind:
		if named := f.Enum().Values().ByNumber(v.Enum()); named != nil {
			p.quote([]byte(named.Name()))
		} else {
			p.out = strconv.AppendInt(p.out, int64(v.Enum()), 10)
		}
	case protoreflect.FloatKind:
		if x := v.Float(); math.IsNaN(x) || math.IsInf(x, 0) {
			p.quote(strconv.AppendFloat(p.scratch[:0], x, 'g', -1, 32))
		} else {
			p.out = strconv.AppendFloat(p.out, x, 'g', -1, 32)
		}
	default:
		p.out = strconv.AppendInt(p.out, v.Int(), 10)
	}
}
