// Package display makes text from a capture safe to show: it escapes what a terminal
// would not print, and masks secrets.
package display

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// AppendQuoted adds a JSON string, of at most clip bytes of text if that is not
// 0. It escapes more than JSON must: whatever a terminal would not print.
func AppendQuoted(dst, text []byte, clip int) []byte {
	clipped := clip > 0 && len(text) > clip
	if clipped {
		for cut := clip - utf8.UTFMax; clip > max(cut, 0) && !utf8.RuneStart(text[clip]); {
			clip--
		}
		text = text[:clip]
	}
	dst = append(dst, '"')
	for len(text) > 0 {
		if len(text) >= wordSize && text[0] < utf8.RuneSelf {
			dst, text = appendASCII(dst, text)
		}
		for len(text) > 0 && isPlain(text[0]) {
			dst, text = append(dst, text[0]), text[1:]
		}
		if len(text) > 0 {
			r, size := utf8.DecodeRune(text)
			dst, text = appendEscaped(dst, r), text[size:]
		}
	}
	if clipped {
		dst = append(dst, "…"...)
	}
	return append(dst, '"')
}

func isPlain(c byte) bool { return c-' ' < 0x7f-' ' && c != '"' && c != '\\' }

func appendEscaped(dst []byte, r rune) []byte {
	const hex = "0123456789abcdef"
	switch {
	case r == '"' || r == '\\':
		return append(dst, '\\', byte(r))
	case r == '\n':
		return append(dst, '\\', 'n')
	case r < ' ':
		return append(dst, '\\', 'u', '0', '0', hex[r>>4], hex[r&15])
	case strconv.IsPrint(r):
		return utf8.AppendRune(dst, r)
	}
	var units [2]uint16
	for _, u := range utf16.AppendRune(units[:0], r) {
		dst = append(dst, '\\', 'u', hex[u>>12], hex[u>>8&15], hex[u>>4&15], hex[u&15])
	}
	return dst
}

// A word is eight bytes of text, the first in its lowest bits.
const (
	wordSize = 8
	eachByte = 0x0101010101010101
	highBits = 0x80 * eachByte
)

// appendASCII adds the whole words at the start of text that are printable ASCII, with a
// backslash before each quote and backslash. It returns the rest.
//
// In a word of ASCII no byte has its high bit set, so adding less than 0x81 to each byte
// carries nothing into the next. The sums' high bits then compare all eight at once.
func appendASCII(dst, text []byte) (out, rest []byte) {
	const window = 3 * wordSize // room for a word of nothing but escapes, and for the last store to overshoot
	at := len(dst)
	dst = slices.Grow(dst, 2*len(text)+window)
	dst = dst[:cap(dst)]
	read := 0
	for ; read <= len(text)-wordSize; read += wordSize {
		word := binary.LittleEndian.Uint64(text[read : read+wordSize])
		fromSpace, fromDelete := word+(0x80-' ')*eachByte, word+(0x80-0x7f)*eachByte
		if (word|^fromSpace|fromDelete)&highBits != 0 {
			break
		}
		to := (*[window]byte)(dst[at : at+window])
		binary.LittleEndian.PutUint64(to[:], word)
		notQuote, notBackslash := (word^'"'*eachByte)+0x7f*eachByte, (word^'\\'*eachByte)+0x7f*eachByte
		added := 0
		for escapes := ^(notQuote & notBackslash) & highBits; escapes != 0; escapes &= escapes - 1 {
			shift := bits.TrailingZeros64(escapes) & 56
			i := (shift>>3 + added) & 15
			to[i] = '\\'
			binary.LittleEndian.PutUint64(to[i+1:i+1+wordSize], word>>shift)
			added++
		}
		at += wordSize + added
	}
	return dst[:at], text[read:]
}
