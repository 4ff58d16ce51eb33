// Package framingtest has a second framing, with which tests show that nothing
// outside package commitlog takes records to lie end to end.
package framingtest

import (
	"encoding/binary"
	"errors"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/internal/commitlog"
)

// The sizes of what surrounds a record.
const (
	HeaderSize  = 48
	TrailerSize = 4
)

const (
	magicFrame  = 1
	magicMarker = 0xFFFFFFFF
	trailer     = "tail"
	atStart     = 24
)

// Framing resembles DLedger's. Its header holds a magic number, the frame's size and its
// place, and its end marker has the fields of a plain one in reverse. It adds a trailer, so
// that a record's bytes neither start nor end at a boundary.
type Framing struct {
	// From is the first segment that is not plain.
	From int64
}

func (f Framing) Layout() commitlog.Layout {
	return commitlog.Layout{Header: HeaderSize, Trailer: TrailerSize, MaxFrame: 4 << 20, From: f.From}
}

func (Framing) AppendFrame(dst []byte, start int64, record message.View) []byte {
	var header [HeaderSize]byte
	binary.BigEndian.PutUint32(header[:], magicFrame)
	binary.BigEndian.PutUint32(header[4:], uint32(HeaderSize+len(record)+TrailerSize))
	binary.BigEndian.PutUint64(header[atStart:], uint64(start))
	return append(append(append(dst, header[:]...), record...), trailer...)
}

func (Framing) AppendEndMarker(dst []byte, room int64) []byte {
	dst = binary.BigEndian.AppendUint32(dst, magicMarker)
	return binary.BigEndian.AppendUint32(dst, uint32(room))
}

func (Framing) DecodePrefix(b []byte) commitlog.Prefix {
	p := commitlog.Prefix{Magic: binary.BigEndian.Uint32(b), Size: int64(binary.BigEndian.Uint32(b[4:]))}
	switch p.Magic {
	case magicFrame:
		p.Kind = commitlog.Frame
	case magicMarker:
		p.Kind = commitlog.EndMarker
	}
	return p
}

func (Framing) CheckFrame(frame []byte, start int64, _ []byte) error {
	if binary.BigEndian.Uint64(frame[atStart:]) != uint64(start) || string(frame[len(frame)-TrailerSize:]) != trailer {
		return errors.New("the frame is torn")
	}
	return nil
}

func (Framing) Truncate(int64) error { return nil }
