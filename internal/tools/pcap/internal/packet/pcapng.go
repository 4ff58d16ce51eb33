package packet

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"slices"
	"time"
)

// Block types.
const (
	blockInterface = 1
	blockObsolete  = 2
	blockSimple    = 3
	blockPacket    = 6
	blockSection   = 0x0A0D0D0A
)

const maxInterfaces = 1 << 16

var errShortBlock = errors.New("a block is shorter than its content")

// ngFile reads pcapng. gopacket's reader will not do: it keeps one byte of each
// interface's link type, and allocates whatever length a block states.
type ngFile struct {
	in         *bufio.Reader
	order      binary.ByteOrder
	interfaces []ngInterface
	block      []byte
	last       time.Time // for simple packets, which have no time
}

type ngInterface struct {
	link      uint16
	snap      uint32
	perSecond uint64
	offset    int64 // in seconds
}

func (f *ngFile) next(r *record) error {
	for {
		kind, b, err := f.readBlock()
		if err != nil {
			return err
		}
		switch kind {
		case blockSection:
			f.interfaces = f.interfaces[:0]
		case blockInterface:
			if err := f.addInterface(b); err != nil {
				return err
			}
		case blockPacket, blockObsolete:
			return f.packet(r, b, kind)
		case blockSimple:
			return f.simplePacket(r, b)
		}
	}
}

// readBlock returns a block's type, and its body if it is of a type that we read.
func (f *ngFile) readBlock() (uint32, []byte, error) {
	head, err := f.in.Peek(12)
	if len(head) == 0 {
		return 0, nil, err
	} else if err != nil {
		return 0, nil, inside(err)
	}
	if binary.BigEndian.Uint32(head) == blockSection {
		switch string(head[8:]) {
		case "\x1a\x2b\x3c\x4d":
			f.order = binary.BigEndian
		case "\x4d\x3c\x2b\x1a":
			f.order = binary.LittleEndian
		default:
			return 0, nil, errors.New("a section has no byte order mark")
		}
	}
	kind, size := f.order.Uint32(head), int64(f.order.Uint32(head[4:]))
	if size < 12 || size%4 != 0 {
		return 0, nil, fmt.Errorf("a block has the impossible length %d", size)
	}
	if kind != blockInterface && kind != blockPacket && kind != blockObsolete && kind != blockSimple {
		_, err := io.CopyN(io.Discard, f.in, size)
		return kind, nil, inside(err)
	}
	if size > maxPacket {
		return 0, nil, fmt.Errorf("a block announces %d bytes, and the limit is %d", size, maxPacket)
	}
	f.block = slices.Grow(f.block[:0], int(size))[:size]
	if _, err := io.ReadFull(f.in, f.block); err != nil {
		return 0, nil, inside(err)
	}
	if int64(f.order.Uint32(f.block[size-4:])) != size {
		return 0, nil, errors.New("a block's two lengths differ")
	}
	return kind, f.block[8 : size-4], nil
}

func (f *ngFile) addInterface(b []byte) error {
	const optionResolution, optionOffset = 9, 14
	if len(b) < 8 {
		return errShortBlock
	}
	if len(f.interfaces) == maxInterfaces {
		return fmt.Errorf("more than %d interfaces", maxInterfaces)
	}
	it := ngInterface{link: f.order.Uint16(b), snap: f.order.Uint32(b[4:]), perSecond: 1e6}
	for b = b[8:]; len(b) >= 4; {
		code, size := f.order.Uint16(b), int(f.order.Uint16(b[2:]))
		if len(b) < 4+size {
			return errShortBlock
		}
		switch {
		case code == optionOffset && size == 8:
			it.offset = int64(f.order.Uint64(b[4:]))
		case code == optionResolution && size == 1:
			base := uint64(10)
			if b[4]&0x80 != 0 {
				base = 2
			}
			it.perSecond = 1
			for range b[4] & 0x7f {
				var over uint64
				if over, it.perSecond = bits.Mul64(it.perSecond, base); over != 0 {
					return errors.New("an interface has an impossible time resolution")
				}
			}
		}
		b = b[min(len(b), 4+(size+3)&^3):]
	}
	f.interfaces = append(f.interfaces, it)
	return nil
}

func (f *ngFile) packet(r *record, b []byte, kind uint32) error {
	if len(b) < 20 || int64(f.order.Uint32(b[12:])) > int64(len(b)-20) {
		return errShortBlock
	}
	id := f.order.Uint32(b)
	if kind == blockObsolete {
		id = uint32(f.order.Uint16(b))
	}
	if int64(id) >= int64(len(f.interfaces)) {
		return fmt.Errorf("a packet names interface %d, which is not described", id)
	}
	it := f.interfaces[id]
	ticks := uint64(f.order.Uint32(b[4:]))<<32 | uint64(f.order.Uint32(b[8:]))
	high, low := bits.Mul64(ticks%it.perSecond, 1e9)
	nanos, _ := bits.Div64(high, low, it.perSecond)
	// As in pcap, seconds have 32 bits, so that no time is beyond what can be printed.
	f.last = time.Unix(int64(uint32(int64(ticks/it.perSecond)+it.offset)), int64(nanos)).UTC()
	*r = record{time: f.last, link: it.link, data: b[20:][:f.order.Uint32(b[12:])], length: int(f.order.Uint32(b[16:]))}
	return nil
}

func (f *ngFile) simplePacket(r *record, b []byte) error {
	if len(b) < 4 || len(f.interfaces) == 0 {
		return errShortBlock
	}
	if f.last.IsZero() {
		f.last = time.Unix(0, 0).UTC()
	}
	it, length := f.interfaces[0], f.order.Uint32(b)
	kept := min(length, uint32(len(b)-4))
	if it.snap != 0 {
		kept = min(kept, it.snap)
	}
	*r = record{time: f.last, link: it.link, data: b[4:][:kept], length: int(length)}
	return nil
}
