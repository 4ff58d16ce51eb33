package message

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
)

// Why bytes are not a record.
var (
	ErrShort     = errors.New("record is cut short")
	ErrMalformed = errors.New("record is malformed")
	ErrChecksum  = errors.New("record's body does not match its CRC")
)

// Where the fields before the first address lie.
const (
	atMagic       = 4
	atCRC         = 8
	atQueue       = 12
	atFlag        = 16
	atQueueOffset = 20
	atLogOffset   = 28
	atSysFlag     = 36
	atBornTime    = 40
	atBornHost    = 48
)

// View reads the fields of one encoded record in place. Its methods are safe
// on what Parse returned and on what Record.AppendTo added.
type View []byte

// Parse checks the magic and the lengths of the record at the start of b. It
// does not read the body: see Verify.
func Parse(b []byte) (View, error) {
	if len(b) < atCRC {
		return nil, ErrShort
	}
	v := View(b)
	size, magic := int(v.int32(0)), v.Magic()
	switch {
	case magic != MagicV1 && magic != MagicV2:
		return nil, fmt.Errorf("%w: magic %08X", ErrMalformed, magic)
	case size < MinSize:
		return nil, fmt.Errorf("%w: size %d", ErrMalformed, size)
	case size > len(b):
		return nil, ErrShort
	}
	v = v[:size:size]
	if !v.lengthsAddUp() {
		return nil, fmt.Errorf("%w: its parts do not add up to its size, %d", ErrMalformed, size)
	}
	return v, nil
}

func (v View) lengthsAddUp() bool {
	at := v.atBodyLength()
	if at+4 > len(v) {
		return false
	}
	// A topic length and a properties length follow the body.
	width := v.topicLengthWidth()
	if body := int(v.int32(at)); body < 0 || body > len(v)-at-4-width-2 {
		return false
	}
	start, end := v.topicSpan()
	if end+2 > len(v) || (width == 1) != (end-start <= MaxTopicV1) || end-start > MaxTopicV2 {
		return false
	}
	return end+2+int(int16(binary.BigEndian.Uint16(v[end:]))) == len(v)
}

// Verify checks the body against its CRC.
func (v View) Verify() error {
	if CRC(v.Body()) != v.BodyCRC() {
		return ErrChecksum
	}
	return nil
}

// SetStoreFields fills in the three fields that only the store knows.
func (v View) SetStoreFields(queueOffset, logOffset, storeTime int64) {
	binary.BigEndian.PutUint64(v[atQueueOffset:], uint64(queueOffset))
	binary.BigEndian.PutUint64(v[atLogOffset:], uint64(logOffset))
	binary.BigEndian.PutUint64(v[v.atStoreTime():], uint64(storeTime))
}

// Record returns every field. Body and Properties point into v.
func (v View) Record() Record {
	return Record{
		Topic: string(v.Topic()), Queue: v.Queue(), Flag: v.int32(atFlag),
		QueueOffset: v.QueueOffset(), LogOffset: v.LogOffset(), SysFlag: v.SysFlag(),
		BornTime: v.int64(atBornTime), BornHost: readHost(v[atBornHost:v.atStoreTime()]),
		StoreTime: v.StoreTime(), StoreHost: v.StoreHost(),
		ReconsumeTimes: v.ReconsumeTimes(), PreparedOffset: v.int64(v.atBodyLength() - 8),
		Body: v.Body(), Properties: v.Properties(),
	}
}

func (v View) Magic() uint32      { return uint32(v.int32(atMagic)) }
func (v View) BodyCRC() int32     { return v.int32(atCRC) }
func (v View) Queue() int32       { return v.int32(atQueue) }
func (v View) QueueOffset() int64 { return v.int64(atQueueOffset) }
func (v View) LogOffset() int64   { return v.int64(atLogOffset) }
func (v View) SysFlag() SysFlag   { return SysFlag(v.int32(atSysFlag)) }
func (v View) StoreTime() int64   { return v.int64(v.atStoreTime()) }

func (v View) ReconsumeTimes() int32 { return v.int32(v.atBodyLength() - 12) }

func (v View) StoreHost() netip.AddrPort {
	return readHost(v[v.atStoreTime()+8 : v.atBodyLength()-12])
}

func (v View) Body() []byte {
	at := v.atBodyLength()
	end := at + 4 + int(v.int32(at))
	return v[at+4 : end : end]
}

func (v View) Topic() []byte {
	start, end := v.topicSpan()
	return v[start:end:end]
}

func (v View) Properties() Properties {
	_, end := v.topicSpan()
	return Properties(v[end+2:])
}

func (v View) int32(at int) int32 { return int32(binary.BigEndian.Uint32(v[at:])) }
func (v View) int64(at int) int64 { return int64(binary.BigEndian.Uint64(v[at:])) }

func (v View) hostSize(v6 SysFlag) int {
	if v.SysFlag()&v6 != 0 {
		return 8 + ipv6ExtraBytes
	}
	return 8
}

func (v View) atStoreTime() int { return atBornHost + v.hostSize(BornHostV6) }

// atBodyLength is past the store time, store host, reconsume times and prepared offset.
func (v View) atBodyLength() int { return v.atStoreTime() + 8 + v.hostSize(StoreHostV6) + 4 + 8 }

func (v View) topicLengthWidth() int {
	if v.Magic() == MagicV2 {
		return 2
	}
	return 1
}

func (v View) topicSpan() (start, end int) {
	at := v.atBodyLength()
	at += 4 + int(v.int32(at))
	if v.Magic() == MagicV2 {
		return at + 2, at + 2 + int(binary.BigEndian.Uint16(v[at:]))
	}
	return at + 1, at + 1 + int(v[at])
}
