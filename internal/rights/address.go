package rights

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// A span matches the addresses of one family whose every part is within its bounds.
// IPv4 has four parts, and IPv6 eight.
type span struct {
	parts  int // 0 matches every address
	lo, hi [8]uint16
}

func partsOf(addr netip.Addr) (parts [8]uint16, n int) {
	raw := addr.As16()
	if addr.Is4() {
		for i, b := range raw[12:] {
			parts[i] = uint16(b)
		}
		return parts, 4
	}
	for i := range parts {
		parts[i] = uint16(raw[2*i])<<8 | uint16(raw[2*i+1])
	}
	return parts, 8
}

// A WhiteList is a set of addresses, in the notation of ACL 1.0.
type WhiteList []span

// Has reports whether an address is in the set.
func (w WhiteList) Has(addr netip.Addr) bool {
	if len(w) == 0 {
		return false
	}
	parts, n := partsOf(addr)
	return slices.ContainsFunc(w, func(s span) bool {
		for i := range s.parts {
			if parts[i] < s.lo[i] || parts[i] > s.hi[i] {
				return false
			}
		}
		return s.parts == n || s.parts == 0
	})
}

// ParseWhiteList reads one of 10.0.0.1, 10.0.0.1,10.0.0.2, 10.0.0.{1,2}, 10.0.1-9.*
// and *, or the like in IPv6. Blank text matches nothing.
func ParseWhiteList(text string) (list WhiteList, err error) {
	var prefix string
	items := strings.TrimSpace(text)
	switch items {
	case "":
		return nil, nil
	case "*", "*.*.*.*", "*:*:*:*:*:*:*:*":
		return WhiteList{{}}, nil
	}
	if before, inner, ok := strings.Cut(items, "{"); ok && strings.HasSuffix(inner, "}") {
		prefix, items = before, strings.TrimSuffix(inner, "}")
	}
	several := prefix != "" || strings.Contains(items, ",")
	for item := range strings.SplitSeq(items, ",") {
		if item == "" {
			continue
		}
		// Java has no ranges in a list, and would not start on a file with one.
		s, ok := parseSpan(prefix + item)
		if !ok || (several && s.lo != s.hi) {
			return nil, fmt.Errorf("%.100q is not an address, a list such as 10.0.0.{1,2} or a range such as 10.0.1-9.*", text)
		}
		list = append(list, s)
	}
	return list, nil
}

func parseSpan(text string) (s span, ok bool) {
	separator, base, bits := ".", 10, 8
	if strings.Contains(text, ":") {
		separator, base, bits = ":", 16, 16
	}
	words := strings.Split(text, separator)
	plain := slices.Clone(words)
	for i, word := range words {
		if strings.ContainsAny(word, "*-") {
			plain[i] = "0"
		}
	}
	addr, err := netip.ParseAddr(strings.Join(plain, separator))
	if err != nil || addr.Zone() != "" || plain[0] != words[0] {
		return s, false
	}
	if slices.Equal(plain, words) {
		addr = addr.Unmap()
	}
	s.lo, s.parts = partsOf(addr)
	s.hi = s.lo
	for i, word := range words {
		if word == plain[i] {
			continue
		}
		// Counted from the end, which is right for what follows a "::".
		at := s.parts - (len(words) - i)
		if at < 0 || slices.Contains(words[i:], "") || (base == 16 && strings.Contains(text, ".")) {
			return s, false
		}
		if word == "*" {
			s.hi[at] = 1<<bits - 1
			continue
		}
		from, to, _ := strings.Cut(word, "-")
		lo, loErr := strconv.ParseUint(from, base, bits)
		hi, hiErr := strconv.ParseUint(to, base, bits)
		if loErr != nil || hiErr != nil || lo > hi {
			return s, false
		}
		s.lo[at], s.hi[at] = uint16(lo), uint16(hi)
	}
	return s, true
}
