package protocol

import (
	"encoding/binary"
	"strconv"
	"unicode/utf8"
)

// appendJSON writes the header as Java does: members in alphabetical order, and
// none for a null.
func (f *Frame) appendJSON(dst []byte) []byte {
	fastjson1 := f.Version < V5_4_0
	dst = strconv.AppendInt(append(dst, `{"code":`...), int64(f.Code), 10)
	if f.Fields != nil {
		dst = append(dst, `,"extFields":{`...)
		for i := range f.Fields {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = append(appendString(dst, f.Fields[i].Key, fastjson1), ':')
			dst = appendString(dst, f.Fields[i].Value, fastjson1)
		}
		dst = append(dst, '}')
	}
	dst = strconv.AppendInt(append(dst, `,"flag":`...), int64(f.Flag), 10)
	dst = append(append(dst, `,"language":"`...), f.Language.String()...)
	dst = strconv.AppendInt(append(dst, `","opaque":`...), int64(f.Opaque), 10)
	if f.Remark != nil {
		dst = appendString(append(dst, `,"remark":`...), f.Remark, fastjson1)
	}
	dst = append(dst, `,"serializeTypeCurrentRPC":"JSON","version":`...)
	return append(strconv.AppendInt(dst, int64(f.Version), 10), '}')
}

// plain marks the bytes that stand for themselves in a string of either dialect.
var plain = func() (table [256]bool) {
	for c := ' '; c < 0x7F; c++ {
		table[c] = c != '"' && c != '\\'
	}
	return table
}()

// allPlain is plain for eight bytes at once.
func allPlain(word uint64) bool {
	quote, slash := word^(ones*'"'), word^(ones*'\\')
	return (word|(word+ones)|(word-ones*' ')|(quote-ones)|(slash-ones))&highs == 0
}

// appendString quotes text. fastjson 1 differs from fastjson2 in the case of its
// hexadecimal digits, and in escaping U+007F to U+009F, U+2028 and U+2029. Bytes
// that are not UTF-8 become U+FFFD, since fastjson2 may reject the header for them.
func appendString(dst, text []byte, fastjson1 bool) []byte {
	dst = append(dst, '"')
	for {
		n := 0
		for n+8 <= len(text) && allPlain(binary.LittleEndian.Uint64(text[n:])) {
			n += 8
		}
		for n < len(text) && plain[text[n]] {
			n++
		}
		dst = append(dst, text[:n]...)
		if n == len(text) {
			return append(dst, '"')
		}
		r, size := utf8.DecodeRune(text[n:])
		dst, text = appendRune(dst, r, fastjson1), text[n+size:]
	}
}

func appendRune(dst []byte, r rune, fastjson1 bool) []byte {
	switch r {
	case '"', '\\':
		return append(dst, '\\', byte(r))
	case '\b', '\t', '\n', '\f', '\r':
		return append(dst, '\\', "btn fr"[r-'\b'])
	}
	digits := "0123456789abcdef"
	if fastjson1 {
		digits = "0123456789ABCDEF"
	}
	if r < ' ' || (fastjson1 && (r <= 0x9F || r == 0x2028 || r == 0x2029)) {
		return append(dst, '\\', 'u', digits[r>>12], digits[r>>8&0xF], digits[r>>4&0xF], digits[r&0xF])
	}
	return utf8.AppendRune(dst, r)
}
