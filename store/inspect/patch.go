package inspect

import (
	"bytes"
	"cmp"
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

// A piece is what a patch writes between two boundaries of the log.
type piece struct {
	start, end int64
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
			p, segmentEnd := piece{start: at, end: to}, at+v.log.Room(at)
			switch size := v.log.RecordSize(at, to); {
			case segmentEnd <= to && segmentEnd-at >= commitlog.MarkerSize:
				p.end, p.marker = segmentEnd, true
			case size < leastFiller || !v.log.Fits(at, to):
				return misfit(at)
			default:
				if full := v.log.FrameEnd(v.log.RecordOffset(at), mostFiller); v.log.RecordSize(full, to) > leastFiller {
					p.end = full
				}
			}
			pieces, at = append(pieces, p), p.end
		}
		return nil
	}
	slices.SortFunc(h.lost, func(a, b loss) int { return cmp.Compare(a.entry.Offset, b.entry.Offset) })
	for i := range h.lost {
		l := &h.lost[i]
		p := piece{start: v.log.FrameStart(l.entry.Offset), end: v.log.FrameEnd(l.entry.Offset, int(l.entry.Size)), loss: l}
		if err := fillTo(p.start); err != nil {
			return nil, err
		}
		bare := message.Record{Topic: l.id.Topic}
		if at != p.start || !v.log.Fits(p.start, p.end) || int(l.entry.Size) < bare.Size() {
			return nil, misfit(l.entry.Offset)
		}
		pieces, at = append(pieces, p), p.end
	}
	return pieces, fillTo(h.To)
}

// encode returns a piece's bytes.
func (p piece) encode(log *commitlog.Log, beside neighbour) []byte {
	if p.marker {
		return log.AppendEndMarker(nil, p.start)
	}
	size := int(log.RecordSize(p.start, p.end))
	host := beside.host
	if !host.Addr().Is4() { // which is all that there is surely room for
		host = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), host.Port())
	}
	r := message.Record{
		Topic: "-", SysFlag: message.RolledBack, LogOffset: log.RecordOffset(p.start),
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
		r.Properties = message.AppendProperty(shorter, pair[0], pair[1])
		if r.Size() > size {
			r.Properties = shorter
		}
	}
	r.Body = bytes.Repeat([]byte{' '}, size-r.Size())
	return log.AppendFrame(nil, r.AppendTo(nil))
}
