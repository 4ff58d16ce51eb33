package pop

// The records of the revive topic, and the handle that clients build to name one.

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/retrytopic"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/message"
)

const (
	// MaxCount is the most messages in one pop, since a checkpoint has a bit for each.
	MaxCount = 32
	// OrderedQueue is the revive queue in the handle of an ordered pop, which uses none.
	OrderedQueue = 999

	checkpointTag, ackTag, batchAckTag = "ck", "ack", "bAck"
)

// Handle names the messages that one pop took from one queue.
type Handle struct {
	offsets.Key
	Queue                     int32
	Start, PopTime, Invisible int64
	ReviveQueue               int32
}

// ParseHandle reads the text that a client made from a pop's reply.
func ParseHandle(key offsets.Key, queue int32, text string) (Handle, error) {
	h := Handle{Key: key, Queue: queue}
	words := strings.SplitN(text, " ", 7)
	if len(words) < 6 {
		return h, protocol.Errorf(protocol.SystemError, "header field extraInfo is %.128q, which has too few parts for a pop's handle", text)
	}
	var reviveQueueID int64
	for i, number := range []*int64{&h.Start, &h.PopTime, &h.Invisible, &reviveQueueID} {
		var ok bool
		*number, ok = protocol.ParseInt([]byte(words[i]))
		if !ok || reviveQueueID != int64(int32(reviveQueueID)) {
			return h, protocol.Errorf(protocol.SystemError, "header field extraInfo is %.128q, whose part %d is not a number that fits", text, i+1)
		}
	}
	h.ReviveQueue = int32(reviveQueueID)
	return h, nil
}

func (h *Handle) text(brokerName string, offset int64) string {
	return fmt.Sprintf("%d %d %d %d %d %s %d %d", h.Start, h.PopTime, h.Invisible, h.ReviveQueue, retrytopic.Version(h.Topic), brokerName, h.Queue, offset)
}

func (h *Handle) place() Place { return Place{h.Key, h.Queue} }

// subject is the part of each record that says which pop it is about.
type subject struct {
	Topic      string `fastjson:"t"`
	Group      string `fastjson:"c"`
	Queue      int32  `fastjson:"q"`
	Start      int64  `fastjson:"so"`
	PopTime    int64  `fastjson:"pt"`
	BrokerName string `fastjson:"bn"`

	escaped bool // the pop was in another broker group
}

// checkpointBody says that messages were popped.
type checkpointBody struct {
	subject
	Invisible    int64   `fastjson:"it"`
	Acked        int32   `fastjson:"bm"`
	Count        int32   `fastjson:"n"`
	ReviveOffset int64   `fastjson:"ro"`
	Distances    []int32 `fastjson:"d"` // of each message from Start
	Suspend      bool    `fastjson:"sp"`
}

// ackBody says that some of them need not return. Offset is -1 beside a list.
type ackBody struct {
	subject
	Offset  int64   `fastjson:"ao"`
	Offsets []int64 `fastjson:"aol,omitzero"`
}

// entry is a record of the revive topic. One of its two bodies is set.
type entry struct {
	checkpoint *checkpointBody
	ack        *ackBody
}

func (e entry) subject() *subject {
	if e.ack != nil {
		return &e.ack.subject
	}
	return &e.checkpoint.subject
}

func ackOf(about subject, acked []int64) entry {
	if len(acked) == 1 {
		return entry{ack: &ackBody{subject: about, Offset: acked[0]}}
	}
	return entry{ack: &ackBody{about, -1, acked}}
}

func (a *ackBody) offsets() []int64 {
	if a.Offsets == nil {
		return []int64{a.Offset}
	}
	return a.Offsets
}

func decodeEntry(tag string, data []byte) (e entry, err error) {
	switch tag {
	case ackTag, batchAckTag:
		e.ack = new(ackBody)
		return e, fastjson.Unmarshal(data, e.ack)
	case checkpointTag:
		e.checkpoint = new(checkpointBody)
		if err := fastjson.Unmarshal(data, e.checkpoint); err != nil {
			return e, err
		}
		return e, e.checkpoint.complete()
	}
	return e, fmt.Errorf("its tag is %.32q", tag)
}

// complete checks a checkpoint, and gives it the distances that old brokers left out.
func (c *checkpointBody) complete() error {
	if message.CheckTopic(strings.Replace(c.Topic, retrytopic.SeparatorV2, retrytopic.SeparatorV1, 1)) != nil || message.CheckGroup(c.Group) != nil {
		return errors.New("it names no topic or no group")
	}
	if c.Count < 1 || c.Count > MaxCount || (len(c.Distances) != 0 && len(c.Distances) != int(c.Count)) {
		return fmt.Errorf("it has %d offsets for %d messages", len(c.Distances), c.Count)
	}
	for i := int32(len(c.Distances)); i < c.Count; i++ {
		c.Distances = append(c.Distances, i)
	}
	if len(slices.Compact(slices.Sorted(slices.Values(c.Distances)))) != len(c.Distances) {
		return errors.New("it has an offset twice")
	}
	return nil
}

// popPosition is when a pop was made, as a place in the log. It says which steps of
// the clock and which deletions of a topic have come since.
type popPosition struct {
	since int64
	// inexact says that since is later than the pop: the checkpoint went through the
	// wheel without message.PropPoppedAt, as Java's do.
	inexact bool
}

func popPositionOf(r *message.Record) popPosition {
	if since, ok := protocol.ParseInt(r.Properties.Get(message.PropPoppedAt)); ok && since >= 0 && since < r.LogOffset {
		return popPosition{since: since}
	}
	return popPosition{since: r.LogOffset, inexact: leftWheel(r)}
}

// leftWheel reports whether a record of the revive topic came through the timer wheel.
func leftWheel(r *message.Record) bool { return r.Properties.Get(message.PropRealTopic) != nil }

// record encodes an entry. Java's reviver takes the latest delivery time that it
// has read for the present, so that is now unless the record is postponed.
func (l *ledger) record(e entry, queue int32) *message.Record {
	r := &message.Record{Topic: l.topic, Queue: queue, BornTime: l.cfg.wall(), BornHost: l.cfg.Host, StoreHost: l.cfg.Host}
	if e.subject().escaped { // which decode must find again
		r.BornHost = netip.AddrPortFrom(l.cfg.Host.Addr(), 0)
	}
	tag := checkpointTag
	switch {
	case e.checkpoint != nil:
		r.Body = fastjson.Marshal(e.checkpoint)
	case e.ack.Offsets != nil:
		r.Body, tag = fastjson.Marshal(e.ack), batchAckTag
	default:
		r.Body, tag = fastjson.Marshal(e.ack), ackTag
	}
	r.Properties = message.AppendProperty(r.Properties, message.PropTags, tag)
	r.Properties = message.AppendProperty(r.Properties, message.PropTimerDeliverMs, strconv.FormatInt(r.BornTime, 10))
	return r
}

// recordAgain encodes a checkpoint as it stands.
func (l *ledger) recordAgain(c *checkpoint) *message.Record {
	r := l.record(entry{checkpoint: &checkpointBody{
		subject: l.subject(c.identity), Invisible: c.invisible, Acked: int32(c.acked),
		Count: int32(len(c.distances)), Distances: c.distances, Suspend: c.suspend,
	}}, c.reviveQueue.id)
	if !c.inexact {
		r.Properties = r.Properties.With(message.PropPoppedAt, strconv.FormatInt(c.since, 10))
	}
	return r
}
