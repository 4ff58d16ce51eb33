// Package message owns the stored record, which is both the commit log's unit
// and the body of a pull reply, and what goes with it: properties, client
// batches, message ids, names and Java's hashes. It does no I/O.
package message

import (
	"encoding/binary"
	"net/netip"
)

// The second word of a record, or of the marker that closes a log segment.
const (
	MagicV1         uint32 = 0xDAA320A7 // one byte of topic length
	MagicV2         uint32 = 0xDAA320AB // two bytes; 4.x takes it for corruption
	MagicSegmentEnd uint32 = 0xCBD43194
)

// Limits of the format. Java reads each length as a signed number.
const (
	MinSize        = 91 // V1 with IPv4 hosts, and no body, topic or properties
	MaxTopicV1     = 127
	MaxTopicV2     = 255
	MaxProperties  = 32767
	ipv6ExtraBytes = 12
)

// SysFlag is a record's system flag word.
type SysFlag int32

// The bits of a SysFlag.
const (
	Compressed  SysFlag = 0x1
	MultiTags   SysFlag = 0x2
	Prepared    SysFlag = 0x4
	Committed   SysFlag = 0x8
	RolledBack  SysFlag = 0xC
	BornHostV6  SysFlag = 0x10
	StoreHostV6 SysFlag = 0x20
	NeedUnwrap  SysFlag = 0x40
	InnerBatch  SysFlag = 0x80
)

// Transaction returns 0, Prepared, Committed or RolledBack.
func (f SysFlag) Transaction() SysFlag { return f & RolledBack }

// Queued reports whether a record with this flag has a consume queue entry.
func (f SysFlag) Queued() bool { return f&Prepared == 0 }

// Record is a stored message. The size, version, body CRC and the two address
// bits of SysFlag follow from the other fields.
type Record struct {
	Topic          string
	Queue          int32
	Flag           int32
	QueueOffset    int64
	LogOffset      int64
	SysFlag        SysFlag
	BornTime       int64 // milliseconds since the epoch
	BornHost       netip.AddrPort
	StoreTime      int64
	StoreHost      netip.AddrPort
	ReconsumeTimes int32
	PreparedOffset int64
	Body           []byte
	Properties     Properties
}

// Size returns the number of bytes that AppendTo adds.
func (r *Record) Size() int {
	size := MinSize + len(r.Body) + len(r.Topic) + len(r.Properties)
	if r.BornHost.Addr().Is6() {
		size += ipv6ExtraBytes
	}
	if r.StoreHost.Addr().Is6() {
		size += ipv6ExtraBytes
	}
	if len(r.Topic) > MaxTopicV1 {
		size++
	}
	return size
}

// AppendTo encodes the record at the end of dst. The caller keeps Topic within
// MaxTopicV2 and Properties within MaxProperties.
func (r *Record) AppendTo(dst []byte) []byte {
	magic := MagicV1
	if len(r.Topic) > MaxTopicV1 {
		magic = MagicV2
	}
	// The address bits size the fields after them, so a sender's are not trusted.
	flag := r.SysFlag &^ (BornHostV6 | StoreHostV6)
	if r.BornHost.Addr().Is6() {
		flag |= BornHostV6
	}
	if r.StoreHost.Addr().Is6() {
		flag |= StoreHostV6
	}
	be := binary.BigEndian
	dst = be.AppendUint32(dst, uint32(r.Size()))
	dst = be.AppendUint32(dst, magic)
	dst = be.AppendUint32(dst, uint32(CRC(r.Body)))
	dst = be.AppendUint32(dst, uint32(r.Queue))
	dst = be.AppendUint32(dst, uint32(r.Flag))
	dst = be.AppendUint64(dst, uint64(r.QueueOffset))
	dst = be.AppendUint64(dst, uint64(r.LogOffset))
	dst = be.AppendUint32(dst, uint32(flag))
	dst = be.AppendUint64(dst, uint64(r.BornTime))
	dst = appendHost(dst, r.BornHost)
	dst = be.AppendUint64(dst, uint64(r.StoreTime))
	dst = appendHost(dst, r.StoreHost)
	dst = be.AppendUint32(dst, uint32(r.ReconsumeTimes))
	dst = be.AppendUint64(dst, uint64(r.PreparedOffset))
	dst = be.AppendUint32(dst, uint32(len(r.Body)))
	dst = append(dst, r.Body...)
	if magic == MagicV2 {
		dst = append(dst, byte(len(r.Topic)>>8))
	}
	dst = append(dst, byte(len(r.Topic)))
	dst = append(dst, r.Topic...)
	dst = be.AppendUint16(dst, uint16(len(r.Properties)))
	return append(dst, r.Properties...)
}

// Decode reads the record at the start of b and returns what follows it. Body
// and Properties point into b.
func Decode(b []byte) (Record, []byte, error) {
	v, err := Parse(b)
	if err != nil {
		return Record{}, b, err
	}
	return v.Record(), b[len(v):], nil
}

// DecodeAll reads records laid end to end, as in the body of a pull reply.
func DecodeAll(b []byte) ([]Record, error) {
	var records []Record
	for len(b) > 0 {
		r, rest, err := Decode(b)
		if err != nil {
			return records, err
		}
		records, b = append(records, r), rest
	}
	return records, nil
}

func appendHost(dst []byte, host netip.AddrPort) []byte {
	switch addr := host.Addr(); {
	case addr.Is6():
		ip := addr.As16()
		dst = append(dst, ip[:]...)
	case addr.Is4():
		ip := addr.As4()
		dst = append(dst, ip[:]...)
	default:
		dst = append(dst, 0, 0, 0, 0)
	}
	return binary.BigEndian.AppendUint32(dst, uint32(host.Port()))
}

// readHost reads an address of 4 or 16 bytes and the port after it.
func readHost(b []byte) netip.AddrPort {
	addr, _ := netip.AddrFromSlice(b[:len(b)-4])
	return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(b[len(b)-2:]))
}
