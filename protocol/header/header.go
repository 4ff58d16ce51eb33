// Package header reads a frame's extension fields into types, and writes them
// back. Each type names its fields once, for both directions.
//
// Unknown fields are ignored. A field that either Java version can do without
// keeps the value that it had, so a caller may preset a default. An ill-typed
// field, or a missing one without which the header means nothing, is an error
// that names it.
package header

import (
	"bytes"
	"strconv"

	"github.com/goddard-mq/goddard/protocol"
)

// Header is a pointer to one of this package's types.
type Header interface{ bind(*binder) }

// Decode fills h from fields. Its error is a *protocol.Error.
func Decode(fields protocol.Fields, h Header) error {
	b := binder{fields: fields, reading: true}
	h.bind(&b)
	return b.err
}

// Encode returns the fields of h.
func Encode(h Header) protocol.Fields {
	b := binder{fields: make(protocol.Fields, 0, 8), text: make([]byte, 0, 192)}
	h.bind(&b)
	return b.fields
}

// Scalar is what a field can hold.
type Scalar interface {
	string | bool | int32 | int64
}

// Optional is a field whose absence means something.
type Optional[T Scalar] struct {
	Value T
	Set   bool
}

// Some returns a field that is present.
func Some[T Scalar](value T) Optional[T] { return Optional[T]{value, true} }

// Or returns the field's value, or fallback if it is absent.
func (o Optional[T]) Or(fallback T) T {
	if o.Set {
		return o.Value
	}
	return fallback
}

// binder moves values between a header and its fields, and keeps the first error.
type binder struct {
	fields  protocol.Fields
	text    []byte // the keys and values that have been written
	reading bool
	err     error
}

// need binds a field that must be present.
func need[T Scalar](b *binder, key string, p *T) {
	if !b.reading {
		write(b, key, p)
	} else if !read(b, key, p) && b.err == nil {
		b.err = missing(key)
	}
}

// may binds a field that can be left out. Empty text is not written.
func may[T Scalar](b *binder, key string, p *T) {
	if b.reading {
		read(b, key, p)
	} else if text, ok := any(p).(*string); !ok || *text != "" {
		write(b, key, p)
	}
}

// opt binds a field and whether it is present.
func opt[T Scalar](b *binder, key string, p *Optional[T]) {
	if b.reading {
		p.Set = read(b, key, &p.Value)
	} else if p.Set {
		write(b, key, &p.Value)
	}
}

func read[T Scalar](b *binder, key string, p *T) (found bool) {
	text, found := b.fields.Lookup(key)
	if !found {
		return false
	}
	switch p := any(p).(type) {
	case *string:
		*p = string(text)
	case *bool:
		*p = b.boolean(key, text)
	case *int32:
		*p = b.int32(key, text)
	case *int64:
		*p = b.int64(key, text)
	}
	return true
}

func write[T Scalar](b *binder, key string, p *T) {
	text, start := b.text, len(b.text)
	text = append(text, key...)
	switch p := any(p).(type) {
	case *string:
		text = append(text, *p...)
	case *bool:
		text = strconv.AppendBool(text, *p)
	case *int32:
		text = strconv.AppendInt(text, int64(*p), 10)
	case *int64:
		text = strconv.AppendInt(text, *p, 10)
	}
	b.text = text
	value := start + len(key)
	b.fields = append(b.fields, protocol.Field{Key: text[start:value:value], Value: text[value:len(text):len(text)]})
}

func (b *binder) int64(key string, text []byte) int64 {
	n, ok := protocol.ParseInt(text)
	if !ok {
		b.illTyped(key, text, "a 64-bit whole number")
	}
	return n
}

func (b *binder) int32(key string, text []byte) int32 {
	n, ok := protocol.ParseInt(text)
	if !ok || int64(int32(n)) != n {
		b.illTyped(key, text, "a 32-bit whole number")
	}
	return int32(n)
}

// boolean also takes 1 and 0, which C++ clients up to 2.2.0 write. Java reads
// their 1 as false, and so stores a whole batch as the body of one message.
func (b *binder) boolean(key string, text []byte) bool {
	switch {
	case string(text) == "false", string(text) == "0":
		return false
	case string(text) == "1", bytes.EqualFold(text, []byte("true")):
		return true
	case !bytes.EqualFold(text, []byte("false")):
		b.illTyped(key, text, "true or false")
	}
	return false
}

// Java fails on such a header with an exception, which is SystemError.
func (b *binder) illTyped(key string, text []byte, want string) {
	if b.err == nil {
		b.err = protocol.Errorf(protocol.SystemError, "header field %s is %.64q, which is not %s", key, text, want)
	}
}

func missing(key string) error {
	return protocol.Errorf(protocol.SystemError, "header field %s is missing", key)
}
