// Package protocol owns RocketMQ's remoting frame, its two header codecs and
// its request and response codes. It does no I/O.
//
// A frame is a 4-byte length of the rest, one byte that names the header's
// codec, a 3-byte header length, the header and the body. Package header reads
// a frame's fields into types, package body has the JSON bodies, and package
// remoting moves frames over connections.
package protocol

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
)

// Limits on what a peer may send.
const (
	// MaxFrame is Java's default limit on a frame, its length word included.
	MaxFrame = 16 << 20
	// MaxFields limits a header's extension fields. Java's largest has about 20.
	MaxFields = 1024
	// MaxDepth limits the nesting of a JSON header. Java's has two levels.
	MaxDepth = 16
)

// PrefixSize is the number of bytes before a frame's header.
const PrefixSize = 8

// ErrMalformed is wrapped by every error of Size and Decode.
var ErrMalformed = errors.New("malformed frame")

// Codec is the encoding of a frame's header.
type Codec uint8

// The header codecs.
const (
	JSON   Codec = 0
	Binary Codec = 1 // Java calls it ROCKETMQ
)

// String returns Java's name of the codec.
func (c Codec) String() string {
	if c == Binary {
		return "ROCKETMQ"
	}
	return "JSON"
}

// Bits of Frame.Flag.
const (
	FlagResponse = 1
	FlagOneWay   = 2
)

// Frame is a request or a response.
//
// A decoded frame points into the bytes that it was decoded from, and decoding
// into it again reuses its memory. Clone one that must outlive either.
type Frame struct {
	Codec    Codec
	Code     Code
	Language Language
	Version  Version
	Opaque   int32 // pairs a response with its request
	Flag     int32
	Remark   []byte // nil when absent
	Fields   Fields // nil when absent; Java's JSON tells that from empty
	Body     []byte
	// Arrived is no part of the bytes. A connection may note here when it read them.
	Arrived int64

	spare   Fields // the memory of Fields, kept while that is nil
	scratch []byte // strings whose escapes were undone
}

// NewRequest returns a request in Goddard's name. The connection sets the opaque.
func NewRequest(code Code, fields Fields, body []byte) *Frame {
	return &Frame{Code: code, Version: Current, Fields: fields, Body: body}
}

// NewResponse returns a response in Goddard's name. The connection sets the opaque.
func NewResponse(code Code, fields Fields, body []byte) *Frame {
	return &Frame{Code: code, Version: Current, Flag: FlagResponse, Fields: fields, Body: body}
}

// IsResponse reports whether the frame answers a request.
func (f *Frame) IsResponse() bool { return f.Flag&FlagResponse != 0 }

// IsOneWay reports whether the frame is a request that wants no answer.
func (f *Frame) IsOneWay() bool { return f.Flag&FlagOneWay != 0 }

// Name returns Java's name of the frame's code.
func (f *Frame) Name() string {
	if f.IsResponse() {
		return f.Code.ResponseName()
	}
	return f.Code.RequestName()
}

// Clone returns a copy that shares no memory with f.
func (f *Frame) Clone() *Frame {
	return &Frame{
		Codec: f.Codec, Code: f.Code, Language: f.Language, Version: f.Version, Opaque: f.Opaque, Flag: f.Flag,
		Remark: bytes.Clone(f.Remark), Fields: f.Fields.Clone(), Body: bytes.Clone(f.Body), Arrived: f.Arrived,
	}
}

// Size returns the whole size of the frame that b starts with, or 0 if b is too
// short to tell. It fails as soon as the bytes cannot start a frame of at most
// limit bytes.
func Size(b []byte, limit int) (int, error) {
	if len(b) < 4 {
		return 0, nil
	}
	size := int64(binary.BigEndian.Uint32(b)) + 4
	switch {
	case size > int64(limit):
		return 0, fmt.Errorf("%w: it announces %d bytes, and the limit is %d", ErrMalformed, size, limit)
	case size < PrefixSize:
		return 0, fmt.Errorf("%w: %d bytes leave no room for a header", ErrMalformed, size)
	case len(b) < PrefixSize:
		return int(size), nil
	case Codec(b[4]) != JSON && Codec(b[4]) != Binary:
		return 0, fmt.Errorf("%w: unknown header codec %d", ErrMalformed, b[4])
	case int64(headerSize(b)) > size-PrefixSize:
		return 0, fmt.Errorf("%w: a header of %d bytes in a frame of %d", ErrMalformed, headerSize(b), size)
	}
	return int(size), nil
}

func headerSize(b []byte) int { return int(binary.BigEndian.Uint32(b[4:]) & 0xFFFFFF) }

// Decode reads one whole frame, length word included. It does not change b, and
// allocates nothing once f has been used for a frame like this one.
func (f *Frame) Decode(b []byte) error {
	size, err := Size(b, len(b))
	if err != nil {
		return err
	}
	if size == 0 || size != len(b) {
		return fmt.Errorf("%w: %d bytes are not one whole frame", ErrMalformed, len(b))
	}
	*f = Frame{Codec: Codec(b[4]), spare: f.spare, scratch: f.scratch[:0]}
	end := PrefixSize + headerSize(b)
	if end < size {
		f.Body = b[end:size:size]
	}
	if f.Codec == Binary {
		err = f.decodeBinary(b[PrefixSize:end])
	} else {
		err = f.decodeJSON(b[PrefixSize:end])
	}
	if f.Fields != nil {
		f.spare = f.Fields
	}
	if err != nil {
		return fmt.Errorf("%w: %s header: %w", ErrMalformed, f.Codec, err)
	}
	return nil
}

// AppendTo encodes the frame at the end of dst.
func (f *Frame) AppendTo(dst []byte) []byte { return append(f.AppendHead(dst), f.Body...) }

// AppendHead encodes all of the frame but the bytes of its body.
func (f *Frame) AppendHead(dst []byte) []byte { return f.AppendHeadFor(dst, len(f.Body)) }

// AppendHeadFor is AppendHead for a body of some size that lies elsewhere.
func (f *Frame) AppendHeadFor(dst []byte, bodySize int) []byte {
	start := len(dst)
	dst = append(dst, make([]byte, PrefixSize)...)
	if f.Codec == Binary {
		dst = f.appendBinary(dst)
	} else {
		dst = f.appendJSON(dst)
	}
	header := len(dst) - start - PrefixSize
	binary.BigEndian.PutUint32(dst[start:], uint32(4+header+bodySize))
	binary.BigEndian.PutUint32(dst[start+4:], uint32(f.Codec)<<24|uint32(header)&0xFFFFFF)
	return dst
}

var errTooManyFields = fmt.Errorf("more than %d fields", MaxFields)

// startFields makes Fields empty but present.
func (f *Frame) startFields() {
	if f.spare == nil {
		f.spare = make(Fields, 0, 16)
	}
	f.Fields = f.spare[:0]
}
