package protocol

import (
	"iter"
	"math"
)

// Field is one extension field of a header. Numbers and booleans travel as text.
type Field struct{ Key, Value []byte }

// Fields are a header's extension fields in wire order. Unknown ones are kept,
// since a signature covers them.
type Fields []Field

// Lookup returns a field's value. Of two with one key the later counts, as in
// Java's map.
func (fs Fields) Lookup(key string) ([]byte, bool) {
	for i := len(fs) - 1; i >= 0; i-- {
		if string(fs[i].Key) == key {
			return fs[i].Value, true
		}
	}
	return nil, false
}

// Get returns a copy of a field's value, or "".
func (fs Fields) Get(key string) string {
	value, _ := fs.Lookup(key)
	return string(value)
}

// With returns the fields with key set to value. Like append, it may change fs.
func (fs Fields) With(key, value string) Fields {
	for i := len(fs) - 1; i >= 0; i-- {
		if string(fs[i].Key) == key {
			fs[i].Value = []byte(value)
			return fs
		}
	}
	return append(fs, Field{[]byte(key), []byte(value)})
}

// All yields copies of each key and value.
func (fs Fields) All() iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		for _, f := range fs {
			if !yield(string(f.Key), string(f.Value)) {
				return
			}
		}
	}
}

// Clone returns a copy that shares no memory with fs.
func (fs Fields) Clone() Fields {
	if fs == nil {
		return nil
	}
	size := 0
	for _, f := range fs {
		size += len(f.Key) + len(f.Value)
	}
	text := make([]byte, 0, size)
	keep := func(b []byte) []byte {
		text = append(text, b...)
		return text[len(text)-len(b) : len(text) : len(text)]
	}
	clone := make(Fields, len(fs))
	for i, f := range fs {
		clone[i] = Field{keep(f.Key), keep(f.Value)}
	}
	return clone
}

// ParseInt reads a whole decimal number as Java's Long.parseLong does, without
// allocating.
func ParseInt(text []byte) (int64, bool) {
	negative := len(text) > 0 && text[0] == '-'
	if negative || (len(text) > 0 && text[0] == '+') {
		text = text[1:]
	}
	var n uint64
	for _, c := range text {
		if c -= '0'; c > 9 || n > math.MaxInt64/10 {
			return 0, false
		}
		n = n*10 + uint64(c)
	}
	switch {
	case len(text) == 0:
		return 0, false
	case negative:
		return -int64(n), n <= 1<<63
	}
	return int64(n), n <= math.MaxInt64
}
