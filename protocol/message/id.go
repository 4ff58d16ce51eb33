package message

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net/netip"
	"slices"
)

// OffsetID is the id that a broker gives a stored message. Clients take it
// apart, dial Host and ask for LogOffset.
type OffsetID struct {
	Host      netip.AddrPort
	LogOffset int64
}

// AppendTo adds the id's upper-case hexadecimal form: 32 characters, or 56 for IPv6.
func (id OffsetID) AppendTo(dst []byte) []byte {
	var raw [16 + 4 + 8]byte
	return AppendHex(dst, binary.BigEndian.AppendUint64(appendHost(raw[:0], id.Host), uint64(id.LogOffset)))
}

func (id OffsetID) String() string { return string(id.AppendTo(nil)) }

// ParseOffsetID reads what AppendTo wrote, in either case.
func ParseOffsetID(text string) (OffsetID, error) {
	raw, err := hex.DecodeString(text)
	if err != nil || (len(raw) != 16 && len(raw) != 28) {
		return OffsetID{}, fmt.Errorf("offset message id %.60q is not 32 or 56 hexadecimal digits", text)
	}
	at := len(raw) - 8
	return OffsetID{Host: readHost(raw[:at]), LogOffset: int64(binary.BigEndian.Uint64(raw[at:]))}, nil
}

// AppendHex adds raw in upper-case hexadecimal, the form of every message id.
func AppendHex(dst, raw []byte) []byte {
	const digits = "0123456789ABCDEF"
	dst = slices.Grow(dst, 2*len(raw))
	text := dst[len(dst) : len(dst)+2*len(raw)]
	for i, b := range raw {
		text[2*i], text[2*i+1] = digits[b>>4], digits[b&0xF]
	}
	return dst[:len(dst)+len(text)]
}
