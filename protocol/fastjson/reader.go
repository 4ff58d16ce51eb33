package fastjson

import (
	"bytes"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// MaxDepth limits how deeply arrays, objects and references may nest.
const MaxDepth = 64

// A text may cost baseBudget bytes and a multiple of its own length, counting the
// memory that it fills and the bytes that its references read again. Without this,
// a few nested references, or a long list of {}, could take gigabytes.
const (
	baseBudget     = 4 << 20
	typedExpansion = 8
	treeExpansion  = 40 // a Value is 36 times the size of "0,"
)

// reader is a position in a text.
type reader struct {
	data   []byte
	pos    int
	depth  int
	budget int64
	// children holds the contents of the containers that references have passed
	// through, by the container's offset.
	children map[int]map[string]span
}

func newReader(data []byte, expansion int64) *reader {
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	return &reader{data: data, budget: baseBudget + expansion*int64(len(data))}
}

// finish returns err, or else complains of anything after the value.
func (r *reader) finish(err error) error {
	if r.peek(); err == nil && r.pos < len(r.data) {
		return r.unexpected("the end of the text")
	}
	return err
}

func (r *reader) spend(cost int) error {
	if r.budget -= int64(cost); r.budget < 0 {
		return r.errorf("the text expands to far more than its %d bytes", len(r.data))
	}
	return nil
}

// peek skips space and returns the next byte, or 0 at the end.
func (r *reader) peek() byte {
	for ; r.pos < len(r.data); r.pos++ {
		if c := r.data[r.pos]; c != ' ' && c != '\t' && c != '\n' && c != '\r' {
			return c
		}
	}
	return 0
}

// take consumes word if it comes next.
func (r *reader) take(word string) bool {
	r.peek()
	if rest := r.data[r.pos:]; len(rest) < len(word) || string(rest[:len(word)]) != word {
		return false
	}
	r.pos += len(word)
	return true
}

func (r *reader) colon() error {
	if r.peek() != ':' {
		return r.unexpected("a colon")
	}
	r.pos++
	return nil
}

// descend counts one level of nesting, which the caller takes back.
func (r *reader) descend() error {
	if r.depth++; r.depth > MaxDepth {
		return r.errorf("nested more than %d deep, or a reference contains itself", MaxDepth)
	}
	return nil
}

// sequence reads the container whose opening bracket is next, calling element at
// the start of each item or member.
func (r *reader) sequence(closer byte, element func() error) error {
	if err := r.descend(); err != nil {
		return err
	}
	for r.pos++; r.peek() != closer; {
		if err := element(); err != nil {
			return err
		}
		if c := r.peek(); c == ',' {
			r.pos++
		} else if c != closer {
			return r.unexpected("a comma or " + string(closer))
		}
	}
	r.pos++
	r.depth--
	return nil
}

// skip passes over one value, and follows no reference.
func (r *reader) skip() error {
	switch r.peek() {
	case '[':
		return r.sequence(']', r.skip)
	case '{':
		return r.sequence('}', func() error {
			if _, err := r.key(); err != nil {
				return err
			}
			return r.skip()
		})
	}
	_, _, err := r.scalar()
	return err
}

// key reads a member's key and its colon. A key that is a container has no text.
func (r *reader) key() (text []byte, err error) {
	if c := r.peek(); c == '{' || c == '[' {
		err = r.skip()
	} else {
		_, text, err = r.scalar()
	}
	if err != nil {
		return nil, err
	}
	return text, r.colon()
}

// scalar reads a value that is not a container. The text may point into the input.
func (r *reader) scalar() (Kind, []byte, error) {
	c := r.peek()
	start := r.pos
	switch {
	case c == '"' || c == '\'':
		text, err := r.quoted(c)
		return String, text, err
	case c == '-' || isDigit(c):
		err := r.number()
		return Number, r.data[start:r.pos], err
	case r.take("true") || r.take("false"):
		return Bool, r.data[start:r.pos], nil
	case r.take("null"):
		return Null, nil, nil
	}
	return Null, nil, r.unexpected("a value")
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func (r *reader) number() error {
	either := func(a, b byte) bool {
		ok := r.pos < len(r.data) && (r.data[r.pos] == a || r.data[r.pos] == b)
		if ok {
			r.pos++
		}
		return ok
	}
	digits := func() bool {
		start := r.pos
		for r.pos < len(r.data) && isDigit(r.data[r.pos]) {
			r.pos++
		}
		return r.pos > start
	}
	either('-', '-')
	ok := digits()
	if ok && either('.', '.') {
		ok = digits()
	}
	if ok && either('e', 'E') {
		either('+', '-')
		ok = digits()
	}
	if !ok {
		return r.unexpected("a digit")
	}
	return nil
}

// quoted reads a string. Bytes that are not UTF-8 become U+FFFD, as in Java.
func (r *reader) quoted(quote byte) ([]byte, error) {
	var text []byte // nil until an escape needs a copy
	r.pos++
	for start := r.pos; r.pos < len(r.data); {
		switch r.data[r.pos] {
		case quote:
			if text == nil {
				text = r.data[start:r.pos]
			} else {
				text = append(text, r.data[start:r.pos]...)
			}
			r.pos++
			if !utf8.Valid(text) {
				text = bytes.ToValidUTF8(text, []byte("\uFFFD"))
			}
			return text, nil
		case '\\':
			text = append(text, r.data[start:r.pos]...)
			c, size := unescape(r.data[r.pos:])
			text = utf8.AppendRune(text, c)
			r.pos += size
			start = r.pos
		default:
			r.pos++
		}
	}
	return nil, r.unexpected("a closing quote")
}

// unescape reads the escape that b starts with. A backslash that starts none stands
// for itself: the Go client pastes tags into its heartbeat as they are.
func unescape(b []byte) (c rune, size int) {
	if unit, ok := codeUnit(b); ok {
		if low, ok := codeUnit(b[6:]); ok {
			if pair := utf16.DecodeRune(unit, low); pair != utf8.RuneError {
				return pair, 12
			}
		}
		return unit, 6
	}
	if len(b) > 1 {
		if i := bytes.IndexByte([]byte(`"'\/bfnrt`), b[1]); i >= 0 {
			return rune("\"'\\/\b\f\n\r\t"[i]), 2
		}
	}
	return '\\', 1
}

func codeUnit(b []byte) (rune, bool) {
	if len(b) < 6 || b[0] != '\\' || b[1] != 'u' {
		return 0, false
	}
	n, err := strconv.ParseUint(string(b[2:6]), 16, 16)
	return rune(n), err == nil
}
