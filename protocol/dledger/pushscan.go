package dledger

// A quick way to read the pushes that members really write.

import (
	"bytes"
	"math"
	"slices"
)

// maxDigits keeps a number from overflowing.
const maxDigits = 18

// A scanner reads JSON that has no space, no escape, no null and only the members that Goddard
// or Java writes, in any order. It decodes each body from where it lies, into its entry.
//
// It decides nothing that [parsePush] would decide otherwise, and words no error: it gives up
// on whatever is unusual or wrong, and then has no text left.
type scanner struct {
	rest   []byte
	gaveUp bool
}

// scanPush returns what parsePush would, or nil.
func scanPush(data []byte) *Push {
	s, p := scanner{rest: data}, &Push{Type: Append, CommitIndex: -1}
	p.SetDefaults()
	for s.expect('{'); !s.gaveUp; s.expect(',') {
		s.member(p)
		if s.take('}') {
			break
		}
	}
	if s.gaveUp || len(s.rest) > 0 {
		return nil
	}
	// A follower limits the pushes that it holds by the length of their entries.
	if cap(p.Entries) > 2*len(p.Entries)+1024 {
		p.Entries = slices.Clone(p.Entries)
	}
	return p
}

func (s *scanner) member(p *Push) {
	switch string(s.key()) {
	case "group":
		p.Group = string(s.text())
	case "localId":
		p.From = string(s.text())
	case "remoteId":
		p.To = string(s.text())
	case "leaderId":
		p.Leader = string(s.text())
	case "term":
		p.Term = s.int64()
	case "code":
		p.Code = Code(s.int32())
	case "type":
		p.Type = PushType(s.text())
	case "commitIndex":
		p.CommitIndex = s.int64()
	case "entry":
		s.require(p.Entries == nil)
		p.Entries = s.entry(nil)
	case "batchEntry":
		s.require(p.Entries == nil)
		p.Entries = s.batch()
		p.Batch = p.Entries != nil
	case "batch":
		s.require(s.takeWord("true") || s.takeWord("false"))
	case "count", "firstEntryIndex", "lastEntryIndex", "totalSize":
		s.int64()
	default:
		s.require(false)
	}
}

// batch returns nil for an empty list.
func (s *scanner) batch() (entries Entries) {
	if s.expect('['); s.take(']') {
		return nil
	}
	for ; !s.gaveUp; s.expect(',') {
		entries = s.entry(entries)
		if s.take(']') {
			break
		}
	}
	return entries
}

// entry adds the next one to dst.
func (s *scanner) entry(dst Entries) Entries {
	if dst == nil { // this is room for all of them, since a header is shorter than its text
		dst = make(Entries, 0, len(s.rest)/4*3+HeaderSize)
	}
	var fields entryFields
	var body []byte
	for s.expect('{'); !s.gaveUp; s.expect(',') {
		switch string(s.key()) {
		case "body":
			s.require(body == nil) // or nothing would look for escapes in the first
			body = s.quoted()
		case "magic":
			fields.Magic = s.int32()
		case "size":
			fields.Size = s.int32()
		case "index":
			fields.Index = s.int64()
		case "term":
			fields.Term = s.int64()
		case "pos":
			fields.Pos = s.int64()
		case "channel":
			fields.Channel = s.int32()
		case "chainCrc":
			fields.ChainCRC = s.int32()
		case "bodyCrc":
			fields.BodyCRC = s.int32()
		default:
			s.require(false)
		}
		if s.take('}') {
			break
		}
	}
	start := len(dst)
	dst, ok := appendUnbase64(append(dst, make([]byte, HeaderSize)...), body) // an escape is not base64
	s.require(ok && fields.fill(Entry(dst[start:])) == nil)
	return dst
}

func (s *scanner) require(holds bool) {
	if !holds {
		s.rest, s.gaveUp = nil, true
	}
}

func (s *scanner) take(c byte) bool {
	if len(s.rest) == 0 || s.rest[0] != c {
		return false
	}
	s.rest = s.rest[1:]
	return true
}

func (s *scanner) takeWord(word string) (found bool) {
	s.rest, found = bytes.CutPrefix(s.rest, []byte(word))
	return found
}

func (s *scanner) expect(c byte) { s.require(s.take(c)) }

// quoted returns all between two quotes. The caller must give up if that has an escape.
func (s *scanner) quoted() []byte {
	s.expect('"')
	end := bytes.IndexByte(s.rest, '"')
	if end < 0 {
		s.require(false)
		return nil
	}
	text := s.rest[:end]
	s.rest = s.rest[end+1:]
	return text
}

func (s *scanner) key() []byte {
	name := s.quoted()
	s.expect(':')
	return name
}

// text returns a string of ASCII.
func (s *scanner) text() []byte {
	text := s.quoted()
	s.require(!slices.ContainsFunc(text, func(c byte) bool { return c == '\\' || c > '~' }))
	return text
}

func (s *scanner) int64() (n int64) {
	isNegative, digits := s.take('-'), 0
	for _, c := range s.rest {
		if c < '0' || c > '9' {
			break
		}
		n, digits = 10*n+int64(c-'0'), digits+1
	}
	s.rest = s.rest[digits:]
	s.require(digits > 0 && digits <= maxDigits)
	if isNegative {
		return -n
	}
	return n
}

func (s *scanner) int32() int32 {
	n := s.int64()
	s.require(n >= math.MinInt32 && n <= math.MaxInt32)
	return int32(n)
}
