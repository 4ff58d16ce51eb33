// Package rpc reads what the calls of RocketMQ's gRPC service carry: their headers and
// their messages. It also reads those of a connection whose start the capture lacks.
package rpc

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/goddard-mq/goddard/internal/inflate"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

const (
	// PrefixSize is the flag and the length before each message.
	PrefixSize = 5
	// MaxBody limits the messages of one request or reply, both as they are sent and decompressed.
	MaxBody = 16 << 20
	// maxFields limits their fields, since a field of two bytes may take fieldWeight once it is decoded.
	maxFields, fieldWeight = 1 << 17, 128
)

var errTooManyFields = fmt.Errorf("it has more than the %d fields that there is room for", maxFields)

// Body is the messages of a request or a reply.
type Body struct {
	Messages []proto.Message
	// Size counts the messages' bytes as they were sent.
	Size        int
	Compression string
	// Err says why a message could not be read. Messages has those before it.
	Err error
	// Weight is about how much memory it holds.
	Weight int
}

// Size returns the size, with its prefix, of the message that b starts with, or 0 if b is too short to tell.
func Size(b []byte) int64 {
	if len(b) < PrefixSize {
		return 0
	}
	return PrefixSize + int64(binary.BigEndian.Uint32(b[1:]))
}

// StartsMessage reports whether b looks like the start of one of the service's messages.
func StartsMessage(b []byte) bool {
	size := Size(b)
	switch {
	case size == 0 || size > MaxBody || b[0] > 1:
		return false
	case len(b) == PrefixSize:
		return true
	case b[0] == 1:
		return Sniff(b[PrefixSize:]) != ""
	}
	number, kind, n := protowire.ConsumeTag(b[PrefixSize:])
	return size > PrefixSize && n == 1 && number <= 9 && (kind == protowire.BytesType || kind == protowire.VarintType)
}

// Sniff returns the codec that compressed data begins as, or "".
func Sniff(data []byte) string {
	for codec, magic := range map[string]string{"gzip": "\x1f\x8b", "zlib": "\x78", "lz4": "\x04\x22\x4d\x18", "zstd": "\x28\xb5\x2f\xfd"} {
		if bytes.HasPrefix(data, []byte(magic)) {
			return codec
		}
	}
	return ""
}

// A Decoder keeps its decompressors from one body to the next. The zero value works.
type Decoder struct{ codecs inflate.Inflater }

// Raw is the messages of a body before it is known what they are.
type Raw struct {
	body     Body
	messages [][]byte
}

// Open cuts whole messages, each after its prefix, apart and decompresses them. The result may point into b.
func (d *Decoder) Open(b []byte) (r Raw) {
	room := MaxBody
	for len(b) > 0 && r.body.Err == nil {
		size := Size(b)
		compressed, data := b[0] != 0, b[PrefixSize:size]
		b = b[size:]
		r.body.Size += len(data)
		if len(r.messages) == maxFields {
			r.body.Err = errTooManyFields
		} else if compressed {
			data, r.body.Err = d.decompress(data, room, &r.body.Compression)
		}
		if r.body.Err == nil {
			room = max(room-len(data), 0)
			r.messages = append(r.messages, data)
		}
	}
	return r
}

// decompress goes by content, since the header that names the codec may be unknown.
func (d *Decoder) decompress(data []byte, room int, codec *string) ([]byte, error) {
	if *codec = Sniff(data); *codec == "" {
		return nil, errors.New("it is compressed, and with none of gzip, deflate, LZ4 and zstd")
	}
	data, err := d.codecs.Inflate(*codec, data, room)
	return bytes.Clone(data), err
}

// Method returns the description of one of the service's calls, or nil.
func Method(name string) protoreflect.MethodDescriptor {
	return messaging.Methods().ByName(protoreflect.Name(name))
}

func typeOf(method string, fromClient bool) protoreflect.MessageDescriptor {
	switch m := Method(method); {
	case m != nil && fromClient:
		return m.Input()
	case m != nil:
		return m.Output()
	case fromClient:
		return nil
	}
	return Method("Heartbeat").Output() // every reply begins as this one does, with its status
}

// Decode reads the messages as those of a call, whose method may be "" for a reply.
func (r *Raw) Decode(method string, fromClient bool) Body {
	body, descriptor := r.body, typeOf(method, fromClient)
	if descriptor == nil {
		body.Err = errors.New("no RocketMQ server has this call")
		return body
	}
	kind, _ := protoregistry.GlobalTypes.FindMessageByName(descriptor.FullName()) // the stubs have registered it
	var s survey
	for _, data := range r.messages {
		s.fields++
		s.message(data, descriptor, true)
		m := kind.New().Interface()
		if s.fields > maxFields {
			body.Err = errTooManyFields
			break
		}
		if err := proto.Unmarshal(data, m); err != nil {
			body.Err = fmt.Errorf("it is not a valid %s", descriptor.Name())
			break
		}
		body.Messages = append(body.Messages, m)
		body.Weight += len(data)
	}
	body.Weight += min(s.fields, maxFields) * fieldWeight
	return body
}

// A survey is what the fields of encoded messages show, before any memory is spent on them.
type survey struct {
	fields  int
	top     uint32 // a bit for each field number that the outermost messages have
	strange bool   // some field is malformed, or is not one of its message
}

// message needs no limit on depth, since none of the service's types contains itself.
func (s *survey) message(b []byte, d protoreflect.MessageDescriptor, top bool) {
	for len(b) > 0 && s.fields <= maxFields {
		number, kind, n := protowire.ConsumeTag(b)
		size := -1
		if n > 0 {
			size = protowire.ConsumeFieldValue(number, kind, b[n:])
		}
		if size < 0 {
			s.strange = true
			return
		}
		value, f := b[n:n+size], d.Fields().ByNumber(number)
		b = b[n+size:]
		s.fields++
		switch {
		case f == nil:
			s.strange = true
			continue
		case kind == protowire.BytesType && f.Message() != nil:
			inner, _ := protowire.ConsumeBytes(value)
			s.message(inner, f.Message(), false)
		case kind == protowire.BytesType && f.IsList() && f.Kind() == protoreflect.EnumKind: // packed
			s.fields += size
		case kind != wireType(f):
			s.strange = true
		}
		if top {
			s.top |= 1 << number
		}
	}
}

func wireType(f protoreflect.FieldDescriptor) protowire.Type {
	switch f.Kind() {
	case protoreflect.MessageKind, protoreflect.StringKind, protoreflect.BytesKind:
		return protowire.BytesType
	case protoreflect.FloatKind:
		return protowire.Fixed32Type
	}
	return protowire.VarintType
}
