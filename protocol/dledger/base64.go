package dledger

// Every byte of the log is encoded for each follower and decoded there. The standard library
// does that without vector instructions, which would take most of a follower's time.

import (
	"slices"

	"github.com/segmentio/asm/base64"
)

func appendBase64(dst, src []byte) []byte {
	start, size := len(dst), base64.StdEncoding.EncodedLen(len(src))
	dst = slices.Grow(dst, size)[:start+size]
	base64.StdEncoding.Encode(dst[start:], src)
	return dst
}

// appendUnbase64 reports false if src is not base64.
func appendUnbase64(dst, src []byte) (_ []byte, ok bool) {
	start, most := len(dst), base64.StdEncoding.DecodedLen(len(src))
	dst = slices.Grow(dst, most)
	size, err := base64.StdEncoding.Decode(dst[start:start+most], src)
	return dst[:start+size], err == nil
}
