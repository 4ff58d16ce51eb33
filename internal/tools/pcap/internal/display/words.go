package display

import (
	"fmt"
	"strconv"
	"time"
)

// MaxWord limits the bytes of a value that are shown among others.
const MaxWord = 160

// AppendWord adds text, in quotes unless it is plainly one word.
func AppendWord(dst, text []byte) []byte {
	for _, c := range text {
		if c <= ' ' || c >= 0x7f || c == '"' || c == '\\' {
			return AppendQuoted(dst, text, MaxWord)
		}
	}
	if len(text) == 0 || len(text) > MaxWord {
		return AppendQuoted(dst, text, MaxWord)
	}
	return append(dst, text...)
}

// Word is AppendWord for a name or a remark, with its secrets masked.
func Word(text string) string { return string(AppendWord(nil, Mask([]byte(text)))) }

// AppendDuration adds about three digits and a unit.
func AppendDuration(dst []byte, d time.Duration) []byte {
	unit, name := time.Second, "s"
	switch {
	case d < time.Millisecond:
		return append(strconv.AppendInt(dst, d.Microseconds(), 10), "µs"...)
	case d < time.Second:
		unit, name = time.Millisecond, "ms"
	}
	dst = strconv.AppendInt(dst, int64(d/unit), 10)
	if d < 100*unit {
		dst = append(dst, '.', '0'+byte(d%unit*10/unit))
	}
	if d < 10*unit {
		dst = append(dst, '0'+byte(d%(unit/10)*100/unit))
	}
	return append(dst, name...)
}

// Duration is AppendDuration as a string.
func Duration(d time.Duration) string { return string(AppendDuration(nil, d)) }

// Plural returns a count with its noun.
func Plural[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
