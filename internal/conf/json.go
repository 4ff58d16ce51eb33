package conf

// The reader of rmq-proxy.json. Besides JSON it takes what some Java release takes, and
// what people therefore have in their files: comments, single quotes or none around a
// key, and a comma too many or too few.

import (
	"errors"
	"fmt"
	"strings"

	"github.com/goddard-mq/goddard/protocol/fastjson"
)

// A jsonScanner is a position in a text. Its errors never repeat the text, which may hold a password.
type jsonScanner struct {
	rest string
	line int
}

// parseJSON returns the members of a file's one object, but for those that are null.
// A value that is an object or an array is given as its text. A blank file has no members.
func parseJSON(data []byte) ([]entry, error) {
	text, err := decode(data)
	if err != nil {
		return nil, err
	}
	s := &jsonScanner{rest: string(text), line: 1}
	if strings.ContainsRune(s.rest, 0) {
		return nil, errBinary
	}
	entries, err := s.object()
	if err != nil {
		return nil, fmt.Errorf("line %d: %w", s.line, err)
	}
	return entries, nil
}

func (s *jsonScanner) object() (entries []entry, err error) {
	if s.atEnd() {
		return nil, nil
	}
	if !s.take("{") {
		return nil, errors.New(`expected a JSON object, such as {"grpcServerPort": 8081}`)
	}
	for !s.take("}") {
		if s.atEnd() {
			return nil, errors.New("the file ends before its closing }")
		}
		if s.take(",") {
			continue
		}
		e, null, err := s.member()
		if err != nil {
			return nil, err
		}
		if !null {
			entries = append(entries, e)
		}
	}
	if !s.atEnd() {
		return nil, errors.New("there is more text after the closing }")
	}
	return entries, nil
}

func (s *jsonScanner) member() (e entry, null bool, err error) {
	e.first = s.line
	e.key = s.token()
	if key, err := fastjson.Parse([]byte(e.key)); err == nil && key.Kind == fastjson.String {
		e.key = key.Text
	} else if e.key == "" || !madeOf(e.key, "_-") {
		return e, false, errors.New(`expected a key in straight quotes, such as "grpcServerPort"`)
	}
	if !s.take(":") {
		return e, false, errors.New("expected a colon after the key")
	}
	value, err := fastjson.Parse([]byte(s.value()))
	if err != nil {
		s.line = e.first
		return e, false, fmt.Errorf("the value of %s is not JSON: text needs straight quotes at both ends", quote(e.key))
	}
	e.value, e.last = value.Text, s.line
	if value.Kind == fastjson.Object || value.Kind == fastjson.Array {
		e.value = value.String()
	}
	return e, value.Kind == fastjson.Null, nil
}

// value returns the text of the next value, without its comments.
func (s *jsonScanner) value() string {
	var text strings.Builder
	for depth := 0; ; {
		token := s.token()
		text.WriteString(token + " ")
		switch token {
		case "{", "[":
			depth++
		case "}", "]":
			depth--
		}
		if depth <= 0 || token == "" {
			return text.String()
		}
	}
}

// token returns a quoted string, a mark of punctuation or a bare word, or "" at the end.
func (s *jsonScanner) token() string {
	const punctuation = "{}[]:,"
	if s.atEnd() {
		return ""
	}
	n, first := 1, s.rest[0]
	switch {
	case first == '"' || first == '\'':
		for ; n < len(s.rest) && s.rest[n] != first; n++ {
			if s.rest[n] == '\\' {
				n++
			}
		}
		n++
	case strings.IndexByte(punctuation, first) < 0:
		for n < len(s.rest) && strings.IndexByte(punctuation+blanks+"\r\n\"'/#", s.rest[n]) < 0 {
			n++
		}
	}
	return s.advance(min(n, len(s.rest)))
}

func (s *jsonScanner) take(mark string) bool {
	if s.atEnd() || !strings.HasPrefix(s.rest, mark) {
		return false
	}
	s.advance(len(mark))
	return true
}

// atEnd passes over white space and comments, and reports whether nothing follows them.
func (s *jsonScanner) atEnd() bool {
	for {
		// Text that is pasted from a web page brings no-break and full-width spaces.
		s.advance(len(s.rest) - len(strings.TrimLeft(s.rest, blanks+"\r\n\u00a0\u3000")))
		var end int
		switch {
		case strings.HasPrefix(s.rest, "//"), strings.HasPrefix(s.rest, "#"):
			end = strings.IndexAny(s.rest, "\r\n")
			if end < 0 {
				end = len(s.rest)
			}
		case strings.HasPrefix(s.rest, "/*"):
			comment, _, closed := strings.Cut(s.rest[len("/*"):], "*/")
			if !closed {
				return false
			}
			end = len("/*") + len(comment) + len("*/")
		default:
			return s.rest == ""
		}
		s.advance(end)
	}
}

func (s *jsonScanner) advance(n int) string {
	passed := s.rest[:n]
	s.rest = s.rest[n:]
	s.line += strings.Count(passed, "\n")
	return passed
}
