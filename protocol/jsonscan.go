package protocol

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/bits"
	"unicode/utf16"
	"unicode/utf8"
)

// scanner reads a JSON header in place. It remembers its first error and then
// stands at the end of the input, so that loops stop and it is asked once.
//
// Like Java it takes a number in quotes, a field's value of any type as text,
// raw control characters in a string, and a comma before a closing brace.
type scanner struct {
	in      []byte
	at      int
	scratch []byte
	err     error
}

func (f *Frame) decodeJSON(h []byte) error {
	s := scanner{in: h, scratch: f.scratch}
	for more := s.open(); more; more = s.next() {
		if s.usualMember(f) {
			continue
		}
		name := s.name()
		if !s.member(f, name) && !s.member(f, respell(name)) {
			s.text(1)
		}
	}
	if s.peek(); s.at < len(h) {
		s.fail("text after the closing brace")
	}
	f.scratch = s.scratch
	return s.err
}

// member reads the value of a header's member, and reports whether it knows the name.
func (s *scanner) member(f *Frame, name []byte) bool {
	switch string(name) {
	case "code":
		f.Code = Code(s.int32(name))
	case "extFields":
		s.fields(f)
	case "flag":
		f.Flag = s.int32(name)
	case "language":
		f.Language = LanguageNamed(s.text(1))
	case "opaque":
		f.Opaque = s.int32(name)
	case "remark":
		f.Remark = s.text(1)
	case "version":
		f.Version = Version(s.int32(name))
	case "serializeTypeCurrentRPC": // in every frame from Java, and of no use
		s.text(1)
	default:
		return false
	}
	return true
}

// respell returns the member that a name in another case stands for, or nil. Java
// took ExtFields for extFields up to 5.3.3. The keys inside it were always exact.
func respell(name []byte) []byte {
	for _, known := range [...]string{"code", "extFields", "flag", "language", "opaque", "remark", "version"} {
		if len(name) == len(known) && bytes.EqualFold(name, []byte(known)) {
			return []byte(known)
		}
	}
	return nil
}

func (s *scanner) fields(f *Frame) {
	if s.peek() != '{' {
		if f.Fields = nil; s.text(1) != nil {
			s.fail("extFields is not an object")
		}
		return
	}
	f.startFields()
	for more := s.open(); more; more = s.next() {
		if !s.plainFields(f) {
			return
		}
		key := s.name()
		value := s.text(2)
		if value == nil {
			continue
		}
		if len(f.Fields) == MaxFields {
			s.fail(errTooManyFields.Error())
			return
		}
		f.Fields = append(f.Fields, Field{key, value})
	}
}

// plainFields takes a run of members of the form "k":"v", each with its comma and with no
// space or escape. Most of a header is such. It reports whether the object goes on.
func (s *scanner) plainFields(f *Frame) bool {
	in, at, fields := s.in, s.at, f.Fields
	for at+2 < len(in) && in[at] == '"' && len(fields) < MaxFields {
		keyEnd := at + 2
		if in[keyEnd] != '"' || in[at+1] == '"' || in[at+1] == '\\' {
			keyEnd = special(in, at+1)
		}
		if keyEnd+3 > len(in) || string(in[keyEnd:keyEnd+3]) != `":"` {
			break
		}
		end := special(in, keyEnd+3)
		if end+2 > len(in) || string(in[end:end+2]) != `",` {
			break
		}
		fields, at = append(fields, Field{in[at+1 : keyEnd : keyEnd], in[keyEnd+3 : end : end]}), end+2
	}
	if at == s.at {
		return true
	}
	s.at, f.Fields = at, fields
	return !s.take('}')
}

func (s *scanner) fail(what string) {
	if s.err == nil {
		s.err = fmt.Errorf("%s at byte %d", what, s.at)
	}
	s.at = len(s.in)
}

// peek skips white space and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.at < len(s.in); s.at++ {
		if c := s.in[s.at]; c > ' ' || (c != ' ' && c != '\n' && c != '\r' && c != '\t') {
			return c
		}
	}
	return 0
}

func (s *scanner) take(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.at++
	return true
}

// open enters an object and reports whether it has a member.
func (s *scanner) open() bool {
	if !s.take('{') {
		s.fail("expected {")
		return false
	}
	return !s.take('}')
}

// next reports whether the object has another member.
func (s *scanner) next() bool {
	if s.take(',') {
		return !s.take('}')
	}
	if !s.take('}') {
		s.fail("expected a comma or }")
	}
	return false
}

// name reads a member's name and the colon after it.
func (s *scanner) name() []byte {
	if s.peek() != '"' {
		s.fail("expected a name in quotes")
		return nil
	}
	name := s.string()
	if !s.take(':') {
		s.fail("expected a colon")
	}
	return name
}

func (s *scanner) int32(name []byte) int32 {
	text := s.text(1)
	if text == nil {
		return 0
	}
	n, ok := ParseInt(text)
	if !ok || n != int64(int32(n)) {
		s.fail(string(name) + " is not a 32-bit integer")
	}
	return int32(n)
}

// text reads any value, inside depth objects or arrays: a string without its
// quotes and escapes, null as nil, and anything else as it was written.
func (s *scanner) text(depth int) []byte {
	first := s.peek()
	if first == '"' {
		return s.string()
	}
	start := s.at
	switch {
	case first != '{' && first != '[':
		s.literal()
	case depth >= MaxDepth:
		s.fail(fmt.Sprintf("nested more than %d deep", MaxDepth))
	case first == '{':
		for more := s.open(); more; more = s.next() {
			s.name()
			s.text(depth + 1)
		}
	default:
		s.array(depth + 1)
	}
	if text := s.in[start:s.at:s.at]; s.err == nil && string(text) != "null" {
		return text
	}
	return nil
}

func (s *scanner) array(depth int) {
	s.at++
	for s.err == nil && !s.take(']') {
		if s.text(depth); !s.take(',') && s.peek() != ']' {
			s.fail("expected a comma or ]")
		}
	}
}

// literal passes over a number, true, false or null.
func (s *scanner) literal() {
	rest := s.in[s.at:]
	n := 0
	for n < len(rest) && (rest[n]-'0' <= 9 || rest[n] == '-' || (n > 0 && isFraction(rest[n]))) {
		n++
	}
	if n > 0 {
		s.at += n
		return
	}
	for _, word := range [...]string{"true", "false", "null"} {
		if len(rest) >= len(word) && string(rest[:len(word)]) == word {
			s.at += len(word)
			return
		}
	}
	s.fail("expected a value")
}

func isFraction(c byte) bool { return c == '.' || c == 'e' || c == 'E' || c == '+' }

// string reads the string whose opening quote is at s.at. One without escapes
// points into the input.
func (s *scanner) string() []byte {
	start := s.at + 1
	end := special(s.in, start)
	if end < len(s.in) && s.in[end] == '"' {
		s.at = end + 1
		return s.in[start:end:end]
	}
	out, from := s.scratch, len(s.scratch)
	for ; end < len(s.in); end = special(s.in, start) {
		out = append(out, s.in[start:end]...)
		if s.at = end + 1; s.in[end] == '"' {
			s.scratch = out
			return out[from:len(out):len(out)]
		}
		if rest := s.in[s.at:]; len(rest) >= 5 && string(rest[:4]) == "u000" && rest[4]-'0' <= 9 { // as between properties
			out, s.at = append(out, rest[4]-'0'), s.at+5
		} else {
			out = utf8.AppendRune(out, s.escape())
		}
		start = s.at
	}
	s.fail("a string has no end")
	return nil
}

// The lowest and the highest bit of each byte of a word.
const ones, highs = 0x0101010101010101, 0x8080808080808080

// special finds the next quote or backslash, or the end, eight bytes at a step.
func special(in []byte, at int) int {
	for ; at+8 <= len(in); at += 8 {
		word := binary.LittleEndian.Uint64(in[at:])
		quote, slash := word^(ones*'"'), word^(ones*'\\')
		if found := ((quote-ones)&^quote | (slash-ones)&^slash) & highs; found != 0 {
			return at + bits.TrailingZeros64(found)/8
		}
	}
	for at < len(in) && in[at] != '"' && in[at] != '\\' {
		at++
	}
	return at
}

// escape reads what follows a backslash.
func (s *scanner) escape() rune {
	if s.at == len(s.in) {
		return 0
	}
	c := s.in[s.at]
	s.at++
	switch c {
	case 'u':
		return s.unicode()
	case '"', '\\', '/', '\'':
		return rune(c)
	case 'b':
		return '\b'
	case 'f':
		return '\f'
	case 'n':
		return '\n'
	case 'r':
		return '\r'
	case 't':
		return '\t'
	}
	s.fail("unknown escape")
	return 0
}

// unicode reads the digits of \uXXXX, and a second escape if the two are a
// surrogate pair.
func (s *scanner) unicode() rune {
	r := hex4(s.in[s.at:])
	if r < 0 {
		s.fail(`expected four hexadecimal digits after \u`)
		return 0
	}
	s.at += 4
	if rest := s.in[s.at:]; utf16.IsSurrogate(r) && len(rest) > 2 && rest[0] == '\\' && rest[1] == 'u' {
		if pair := utf16.DecodeRune(r, hex4(rest[2:])); pair != utf8.RuneError {
			s.at += 6
			return pair
		}
	}
	return r
}

// hex4 reads four hexadecimal digits, or returns -1.
func hex4(b []byte) (r rune) {
	if len(b) < 4 {
		return -1
	}
	for _, c := range b[:4] {
		switch {
		case c-'0' <= 9:
			r = r<<4 | rune(c-'0')
		case (c|0x20)-'a' <= 5:
			r = r<<4 | rune((c|0x20)-'a'+10)
		default:
			return -1
		}
	}
	return r
}
