package message

import (
	"hash/crc32"
	"unicode/utf16"
	"unicode/utf8"
)

// CRC is the IEEE CRC-32 without its sign bit, which is what Java stores and sends.
func CRC(b []byte) int32 { return int32(crc32.ChecksumIEEE(b) & 0x7FFFFFFF) }

// Hash returns Java's String.hashCode of UTF-8 text.
func Hash[T ~string | ~[]byte](text T) int32 { return HashMore(0, text) }

// HashMore continues a hash: HashMore(Hash(a), b) is the hash of a followed by b.
func HashMore[T ~string | ~[]byte](h int32, text T) int32 {
	i := 0
	// Four characters a step shorten the chain of dependent multiplications.
	for ; i+4 <= len(text); i += 4 {
		a, b, c, d := int32(text[i]), int32(text[i+1]), int32(text[i+2]), int32(text[i+3])
		if a|b|c|d >= utf8.RuneSelf {
			break
		}
		h = h*(31*31*31*31) + a*(31*31*31) + b*(31*31) + c*31 + d
	}
	for i < len(text) {
		if c := text[i]; c < utf8.RuneSelf {
			h, i = h*31+int32(c), i+1
			continue
		}
		var unit [utf8.UTFMax]byte
		r, size := utf8.DecodeRune(unit[:copy(unit[:], text[i:])])
		if r > 0xFFFF { // Java hashes UTF-16 units
			var high rune
			high, r = utf16.EncodeRune(r)
			h = h*31 + high
		}
		h, i = h*31+r, i+size
	}
	return h
}

// TagsCode returns what a consume queue holds for a tag: its hash, or 0 for none.
func TagsCode[T ~string | ~[]byte](tag T) int64 { return int64(Hash(tag)) }
