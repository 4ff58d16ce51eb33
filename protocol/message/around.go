package message

// Changing a record without reading its body, which may have megabytes. The head is what
// comes before the body, and the tail what comes after it.

import (
	"encoding/binary"
	"fmt"
	"slices"
)

// MaxHead is the size of a head with two IPv6 addresses.
const MaxHead = 88 + 2*ipv6ExtraBytes

// Split returns the sizes of the head and the body of a record. start is its first MaxHead
// bytes, or all of it if it is shorter.
func Split(start []byte) (head, body int, err error) {
	v := View(start)
	if len(v) < MinSize || v.atBodyLength()+4 > len(v) {
		return 0, 0, ErrShort
	}
	head = v.atBodyLength() + 4
	body = int(v.int32(head - 4))
	if size := int(v.int32(0)); body < 0 || size < MinSize || body > size-head {
		return 0, 0, fmt.Errorf("%w: a body of %d bytes in a record of %d", ErrMalformed, body, size)
	}
	return head, body, nil
}

// AppendAround lets change alter a record, whose Body it does not see, and appends the new
// head and tail to dst. head is as long as Split said. The body belongs at dst[split].
func AppendAround(dst, head, tail []byte, change func(*Record)) (_ []byte, split int, err error) {
	be := binary.BigEndian
	crc, body := be.Uint32(head[atCRC:]), be.Uint32(head[len(head)-4:])
	bodiless := slices.Concat(head, tail)
	be.PutUint32(bodiless, uint32(len(bodiless)))
	be.PutUint32(bodiless[len(head)-4:], 0)
	r, _, err := Decode(bodiless)
	if err != nil {
		return dst, 0, err
	}
	change(&r)
	r.Body = nil
	start := len(dst)
	dst = r.AppendTo(dst)
	v := View(dst[start:])
	be.PutUint32(v, uint32(len(v))+body)
	be.PutUint32(v[atCRC:], crc)
	be.PutUint32(v[v.atBodyLength():], body)
	return dst, start + v.atBodyLength() + 4, nil
}
