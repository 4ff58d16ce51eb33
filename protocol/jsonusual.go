package protocol

// Short cuts for the members that every JSON header has, spelled as Java spells them.
// Whatever they pass over is left to the scanner's general rules, with the same result.

import "math"

// usualMember reads a whole member, or reports false and has read nothing.
func (s *scanner) usualMember(f *Frame) bool {
	if len(s.in)-s.at < 2 {
		return false
	}
	switch s.in[s.at+1] {
	case 'c':
		return usualNumber(s, `"code":`, &f.Code)
	case 'f':
		return usualNumber(s, `"flag":`, &f.Flag)
	case 'o':
		return usualNumber(s, `"opaque":`, &f.Opaque)
	case 'v':
		return usualNumber(s, `"version":`, &f.Version)
	case 's':
		return s.skip(`"serializeTypeCurrentRPC":"JSON"`)
	case 'l':
		if s.skip(`"language":"JAVA"`) {
			f.Language = Java
			return true
		}
	case 'e':
		if s.skip(`"extFields":`) {
			s.fields(f)
			return true
		}
	}
	return false
}

func (s *scanner) skip(text string) bool {
	rest := s.in[s.at:]
	if len(rest) < len(text) || string(rest[:len(text)]) != text {
		return false
	}
	s.at += len(text)
	return true
}

// usualNumber reads a member whose value is plain digits.
func usualNumber[T ~int32](s *scanner, name string, into *T) bool {
	start := s.at
	if !s.skip(name) {
		return false
	}
	in, at, n := s.in, s.at, int64(0)
	for ; at < len(in) && in[at]-'0' <= 9 && n <= math.MaxInt32; at++ {
		n = n*10 + int64(in[at]-'0')
	}
	if at == s.at || at == len(in) || in[at] != ',' && in[at] != '}' || n > math.MaxInt32 {
		s.at = start
		return false
	}
	*into, s.at = T(n), at
	return true
}
