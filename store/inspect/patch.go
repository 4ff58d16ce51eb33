package inspect

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/internal/commitlog"
)

// LostMark is the property, with the value "true", of a record that stands in for a lost one.
const LostMark = "GODDARD_LOST"

// A neighbour is the whole record beside a gap. Store times must not fall.
type neighbour struct {
	storeTime int64
	host      netip.AddrPort
}

// A piece is what a patch writes at one log offset.
type piece struct {
	offset, size int64
	// loss is the message that it stands in for. Without one it is filler, which no
	// queue has, or with marker the end of a segment.
	loss   *loss
	marker bool
}

const (
	leastFiller = message.MinSize + 1
	mostFiller  = 64 << 10
)

// layOut covers a hole with records, so that every other record keeps its offset,
// and every queue its numbering.
func (v *verifier) layOut(h *hole) (pieces []piece, err error) {
	misfit := func(at int64) error {
		return fmt.Errorf("the queues' entries do not fit the damage in %s at byte %d", v.log.Path(at), at-v.log.Base(at))
	}
	at := h.From
	fillTo := func(to int64) error {
		for at < to {
			size := to - at
			switch room := v.log.Room(at); {
			case room <= size && room >= commitlog.MarkerSize:
				pieces, at = append(pieces, piece{offset: at, size: commitlog.MarkerSize, marker: true}), at+room
				continue
			case size < leastFiller || size > room-commitlog.MarkerSize:
				return misfit(at)
			case size > mostFiller+leastFiller:
				size = mostFiller
			}
			pieces, at = append(pieces, piece{offset: at, size: size}), at+size
		}
		return nil
	}
	slices.SortFunc(h.lost, func(a, b loss) int { return cmp.Compare(a.entry.Offset, b.entry.Offset) })
	for i := range h.lost {
		l := &h.lost[i]
		if err := fillTo(l.entry.Offset); err != nil {
			return nil, err
		}
		size := int64(l.entry.Size)
		bare := message.Record{Topic: l.id.Topic}
		if at != l.entry.Offset || size > v.log.Room(at)-commitlog.MarkerSize || size < int64(bare.Size()) {
			return nil, misfit(l.entry.Offset)
		}
		pieces, at = append(pieces, piece{offset: at, size: size, loss: l}), at+size
	}
	return pieces, fillTo(h.To)
}

// encode returns a piece's bytes. room is what its segment has from there on.
func (p piece) encode(beside neighbour, room int64) []byte {
	if p.marker {
		return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(room)), message.MagicSegmentEnd)
	}
	host := beside.host
	if !host.Addr().Is4() { // which is all that there is surely room for
		host = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), host.Port())
	}
	r := message.Record{
		Topic: "-", SysFlag: message.RolledBack, LogOffset: p.offset,
		BornTime: beside.storeTime, BornHost: host, StoreTime: beside.storeTime, StoreHost: host,
	}
	properties := [][2]string{{LostMark, "true"}}
	if l := p.loss; l != nil {
		r.Topic, r.Queue, r.QueueOffset, r.SysFlag = l.id.Topic, l.id.Queue, l.n, 0
		switch r.Topic {
		case message.ScheduleTopic, "rmq_sys_wheel_timer", "RMQ_SYS_TRANS_HALF_TOPIC":
			// A broker must be able to pass these on, or they would hold up the rest.
			properties = [][2]string{
				{message.PropRealTopic, "%LOST%"}, {message.PropRealQueue, "0"}, {"TIMER_OUT_MS", strconv.FormatInt(r.StoreTime, 10)}, properties[0],
			}
		}
	}
	for _, pair := range properties {
		shorter := r.Properties
		if r.Properties = message.AppendProperty(shorter, pair[0], pair[1]); int64(r.Size()) > p.size {
			r.Properties = shorter
		}
	}
	r.Body = bytes.Repeat([]byte{' '}, int(p.size)-r.Size())
	return r.AppendTo(nil)
}
