package conf

import (
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// javaType is the parameter type of a key's setter, which decides what Java
// makes of a sloppy value.
type javaType string

const (
	javaInt    javaType = "int"
	javaLong   javaType = "long"
	javaBool   javaType = "boolean"
	javaString javaType = "String"
)

// A value ties a key to a typed field.
type value struct {
	java    javaType
	form    string   // completes "expected ..."
	choices []string // of an enumeration
	free    bool     // free text, in which '#' starts no comment
	percent bool     // a % may follow the number
	secret  bool     // never printed, logged or read back
	set     func(string) bool
	get     func() string
	invalid error // what a bad value wraps, if it has an exit code of its own
}

// clean drops padding and, except from free text, a trailing comment, quotes and a percent sign.
func (v value) clean(s string) string {
	switch {
	case v.free:
		return strings.TrimSpace(s)
	case v.percent:
		return strings.TrimSpace(strings.TrimSuffix(bare(s), "%"))
	}
	return bare(s)
}

func bare(s string) string { return unquoted(withoutComment(s)) }

func withoutComment(s string) string {
	s, _, _ = strings.Cut(s, "#")
	return strings.TrimSpace(s)
}

// unquoted drops one pair of quotes, straight or as a word processor curls them.
func unquoted(s string) string {
	for _, pair := range [][2]string{{`"`, `"`}, {"'", "'"}, {"“", "”"}, {"‘", "’"}} {
		inner, opens := strings.CutPrefix(s, pair[0])
		inner, closes := strings.CutSuffix(inner, pair[1])
		if opens && closes {
			return strings.TrimSpace(inner)
		}
	}
	return s
}

func boolean(p *bool) value {
	return value{
		java: javaBool, form: "true or false",
		get: func() string { return strconv.FormatBool(*p) },
		set: func(s string) bool {
			*p = strings.EqualFold(s, "true")
			return *p || strings.EqualFold(s, "false")
		},
	}
}

// number reads a count of unit, from lo to hi. Bounds beyond 32 bits mean that
// Java's setter takes a long.
func number[T ~int | ~int64](p *T, unit T, of string, lo, hi int64) value {
	java := javaInt
	if hi > math.MaxInt32 {
		java = javaLong
	}
	form := fmt.Sprintf("a whole number%s from %d to %d", of, lo, hi)
	return value{
		java: java, form: form,
		get: func() string { return strconv.FormatInt(int64(*p/unit), 10) },
		set: func(s string) bool {
			n, err := strconv.ParseInt(s, 10, 64)
			*p = T(n) * unit
			return err == nil && lo <= n && n <= hi
		},
	}
}

func integer(p *int, lo, hi int64) value { return number(p, 1, "", lo, hi) }
func count(p *int) value                 { return integer(p, 1, math.MaxInt32) }
func port(p *int) value                  { return integer(p, 0, math.MaxUint16) }
func long(p *int64) value                { return number(p, 1, "", 0, math.MaxInt64) }

func percentage(p *int, most int64) value {
	v := number(p, 1, " of percent", 0, most)
	v.percent = true
	return v
}

func size[T int | int64](p *T, lo int64) value {
	return number(p, 1, " of bytes", lo, math.MaxInt32)
}

func millis(p *time.Duration, lo int64) value {
	return number(p, time.Millisecond, " of milliseconds", lo, math.MaxInt32)
}

func longMillis(p *time.Duration, lo int64) value {
	return number(p, time.Millisecond, " of milliseconds", lo, int64(math.MaxInt64/time.Millisecond))
}

func seconds(p *time.Duration) value {
	return number(p, time.Second, " of seconds", 0, math.MaxInt32)
}

// hours saturates at 292 years: people write the largest int to mean "for ever".
func hours(p *time.Duration) value {
	const most = int64(math.MaxInt64 / time.Hour)
	v := number(p, time.Hour, " of hours", 0, math.MaxInt32)
	set := v.set
	v.set = func(s string) bool {
		if n, err := strconv.ParseInt(s, 10, 32); err == nil && n > most {
			s = strconv.FormatInt(most, 10)
		}
		return set(s)
	}
	return v
}

func choice[T ~string](p *T, choices ...string) value {
	return value{
		java: javaString, form: strings.Join(choices, " or "), choices: choices,
		get: func() string { return string(*p) },
		set: func(s string) bool {
			i := slices.IndexFunc(choices, func(c string) bool { return strings.EqualFold(c, s) })
			if i >= 0 {
				*p = T(choices[i])
			}
			return i >= 0
		},
	}
}

func checked(p *string, form string, ok func(string) bool) value {
	return value{
		java: javaString, form: form,
		get: func() string { return *p },
		set: func(s string) bool {
			*p = s
			return !strings.ContainsFunc(s, unicode.IsControl) && ok(s)
		},
	}
}

func optionalText(p *string) value {
	v := checked(p, `text without control characters (write a backslash as \\)`, func(string) bool { return true })
	v.free = true
	return v
}

func text(p *string) value {
	v := checked(p, `text that is not empty, without control characters (write a backslash as \\)`,
		func(s string) bool { return s != "" })
	v.free = true
	return v
}

func topicName(p *string) value {
	return checked(p, "a topic name: up to 127 letters, digits and _ - % |", func(s string) bool {
		return s != "" && len(s) <= 127 && madeOf(s, "_-%|")
	})
}

func madeOf(s, punctuation string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool {
		alphanumeric := r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r))
		return !alphanumeric && !strings.ContainsRune(punctuation, r)
	})
}

func unbracket(s string) string {
	if strings.HasPrefix(s, "[") && strings.HasSuffix(s, "]") {
		return s[1 : len(s)-1]
	}
	return s
}

func isHost(s string) bool {
	if _, err := netip.ParseAddr(s); err == nil {
		return true
	}
	// Digits and dots alone are a mistyped address, not a name.
	return madeOf(s, ".-_") && strings.Trim(s, "0123456789.") != ""
}

// host drops an IPv6 address's brackets, so that the field suits net.JoinHostPort.
// An empty value keeps the default.
func host(p *string) value {
	return value{
		java: javaString, form: "an IP address or a host name, without a port",
		get: func() string { return *p },
		set: func(s string) bool {
			if s == "" {
				return true
			}
			*p = unbracket(s)
			return isHost(*p)
		},
	}
}

func items(s string) []string {
	var list []string
	for item := range strings.SplitSeq(s, ";") {
		item = strings.TrimSpace(item)
		if item != "" && !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

func list(p *[]string, form string, ok func(string) bool) value {
	return value{
		java: javaString, form: form,
		get: func() string { return strings.Join(*p, ";") },
		set: func(s string) bool {
			*p = items(s)
			return !slices.ContainsFunc(*p, func(item string) bool { return !ok(item) })
		},
	}
}

// addresses splits each at its last colon, as Java does, so an IPv6 address may
// come without brackets. The field holds what net.Dial takes.
func addresses(p *[]string) value {
	return value{
		java: javaString, form: "host:port, several separated by ';', as in 10.0.0.1:9876;10.0.0.2:9876",
		invalid: ErrNamesrvAddr,
		get:     func() string { return strings.Join(*p, ";") },
		set: func(s string) bool {
			*p = items(s)
			for i, addr := range *p {
				colon := strings.LastIndexByte(addr, ':')
				if colon < 0 {
					return false
				}
				name, digits := unbracket(addr[:colon]), addr[colon+1:]
				if n, err := strconv.ParseUint(digits, 10, 16); err != nil || n == 0 || !isHost(name) {
					return false
				}
				(*p)[i] = net.JoinHostPort(name, digits)
			}
			return true
		},
	}
}

func hoursOfDay(p *string) value {
	return checked(p, "hours of the day from 00 to 23, separated by ';'", func(s string) bool {
		return !slices.ContainsFunc(items(s), func(item string) bool {
			n, err := strconv.ParseUint(item, 10, 8)
			return err != nil || n > 23
		})
	})
}

func delayLevels(p *[]time.Duration) value {
	const suffixes = "dhms"
	units := []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second}
	return value{
		java: javaString, form: "delays separated by spaces, each a whole number followed by s, m, h or d",
		get: func() string {
			levels := make([]string, len(*p))
			for i, d := range *p {
				levels[i] = "0s"
				if u := slices.IndexFunc(units, func(u time.Duration) bool { return d >= u && d%u == 0 }); u >= 0 {
					levels[i] = fmt.Sprintf("%d%c", d/units[u], suffixes[u])
				}
			}
			return strings.Join(levels, " ")
		},
		set: func(s string) bool {
			*p = nil
			for _, level := range strings.Fields(s) {
				u := strings.IndexByte(suffixes, level[len(level)-1])
				n, err := strconv.ParseUint(level[:len(level)-1], 10, 63)
				if u < 0 || err != nil || time.Duration(n) > math.MaxInt64/units[u] {
					return false
				}
				*p = append(*p, time.Duration(n)*units[u])
			}
			return len(*p) > 0
		},
	}
}
