package pop

// What consumers write to the ledger: pops, acks and changes of invisibility.

import (
	"slices"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/retrytopic"
	"github.com/goddard-mq/goddard/protocol"
)

func errTooMany() error {
	return protocol.Errorf(protocol.PollingFull, "a broker holds at most %d unacknowledged pops", MaxCheckpoints)
}

// begin records checkpoints, all with one pop time. It returns that time, which
// it makes later if need be, so that no ack can be taken for another pop's.
func (l *ledger) begin(queue int32, popTime int64, bodies []*checkpointBody) (int64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.open) >= MaxCheckpoints {
		return 0, errTooMany()
	}
	popTime = l.uniquePopTime(popTime, bodies...)
	entries := make([]entry, len(bodies))
	for i, b := range bodies {
		entries[i].checkpoint = b
	}
	return popTime, l.write(l.queues[queue], nil, entries...)
}

func (l *ledger) uniquePopTime(popTime int64, bodies ...*checkpointBody) int64 {
	for ; ; popTime++ {
		taken := false
		for _, b := range bodies {
			b.PopTime = popTime
			taken = taken || l.find(b.identity()) != nil
		}
		if !taken {
			return popTime
		}
	}
}

// ack records that messages need not return.
func (l *ledger) ack(h *Handle, acked []int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.ackAfter(h, acked)
}

// ackAfter writes entries and then an ack, in one append. l.mu is held.
func (l *ledger) ackAfter(h *Handle, acked []int64, entries ...entry) error {
	in, id := l.queueOf(h.ReviveQueue), h.identity()
	if err := l.catchUp(in); err != nil {
		return err
	}
	e := ackOf(l.subject(id), acked)
	if c := l.open[id]; c != nil {
		return l.write(c.reviveQueue, nil, append(entries, e)...)
	}
	if len(entries) > 0 {
		if err := l.write(in, nil, entries...); err != nil {
			return err
		}
	}
	if c := l.parked[id]; c != nil {
		return l.ackParked(c, acked)
	}
	late := l.record(e, in.id)
	wait := min(deadline(h.PopTime, h.Invisible)-late.BornTime, l.cfg.Settings.TimerMaxDelay.Milliseconds()+grace)
	l.cfg.postpone(late, l.cfg.steady()+wait)
	return l.cfg.Appender.Append(late)
}

// ackParked sends an ack after its checkpoint, through the wheel. l.mu is held.
func (l *ledger) ackParked(c *checkpoint, acked []int64) error {
	late := l.record(ackOf(l.subject(c.identity), acked), c.reviveQueue.id)
	l.cfg.postpone(late, c.due-grace)
	if err := l.cfg.Appender.Append(late); err != nil {
		return err
	}
	l.applyAck(c, acked)
	return nil
}

// change moves one message to a checkpoint of its own, and returns that one's handle.
func (l *ledger) change(h *Handle, offset, invisible int64, suspend bool) (Handle, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.open) >= MaxCheckpoints {
		return Handle{}, errTooMany()
	}
	old := l.find(h.identity())
	inFlight := old != nil && slices.Contains(old.unacked(), offset)
	isStale := !inFlight && (l.isOfLaterTopic(h.place(), offset, h.PopTime) || l.predatesLog(h.place(), offset, h.PopTime))
	if isStale || l.isLeftover(h.place(), offset) {
		return Handle{}, protocol.Errorf(protocol.NoMessage, "the message went with its topic, which has been deleted since the pop")
	}
	in := l.queueOf(h.ReviveQueue)
	next := Handle{h.Key, h.Queue, offset, l.cfg.wall(), invisible, in.id}
	// With the old one's time, it could be closed by the old one's ack.
	if h.PopTime >= next.PopTime && h.PopTime < next.PopTime+grace {
		next.PopTime = h.PopTime + 1
	}
	b := &checkpointBody{subject: l.subject(next.identity()), Invisible: invisible, Count: 1, Distances: []int32{0}, Suspend: suspend}
	next.PopTime = l.uniquePopTime(next.PopTime, b)
	return next, l.ackAfter(h, []int64{offset}, entry{checkpoint: b})
}

// isOfLaterTopic guesses, for a pop whose place in the log is not known, whether
// the message at its offset is of a topic that has been made again since.
func (l *ledger) isOfLaterTopic(at Place, offset, popTime int64) bool {
	return l.cfg.Store.DeletedAt(at.Topic) != 0 && l.isStoredAfter(at, offset, popTime)
}

// predatesLog is isOfLaterTopic for a deletion that the store may have forgotten, as it
// does once all that came before the deletion has expired. The pop is then older than the log.
func (l *ledger) predatesLog(at Place, offset, popTime int64) bool {
	return l.cfg.Store.Marks().Start > 0 && popTime <= l.cfg.Store.EarliestTime() && l.isStoredAfter(at, offset, popTime)
}

func (l *ledger) isStoredAfter(at Place, offset, popTime int64) bool {
	stored, err := l.cfg.Store.StoreTimeAt(at.queueID(), offset)
	return err == nil && stored > popTime
}

// isLeftover reports whether a retry is of a deleted topic, and stays only because
// its retry topic is shared.
func (l *ledger) isLeftover(at Place, offset int64) bool {
	deletedAt := retrytopic.PoppedDeletedAt(l.cfg.Store, at.Topic, at.Group)
	if deletedAt == 0 {
		return false
	}
	stored, err := l.cfg.Store.LogOffsetFrom(at.queueID(), offset)
	return err == nil && stored < deletedAt
}

// forget acknowledges everything of the topics and groups that match, and counts it.
func (l *ledger) forget(match func(offsets.Key) bool) (dropped map[offsets.Key]int64, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	dropped = map[offsets.Key]int64{}
	acks := map[*reviveQueue][]entry{}
	for id, c := range l.open {
		if match(id.key.Value()) {
			acks[c.reviveQueue] = append(acks[c.reviveQueue], ackOf(l.subject(id), c.unacked()))
		}
	}
	for in, entries := range acks {
		for some := range slices.Chunk(entries, readCount) {
			if err := l.write(in, nil, some...); err != nil {
				return dropped, err
			}
			for _, e := range some {
				dropped[e.ack.identity().key.Value()] += int64(len(e.ack.offsets()))
			}
		}
	}
	for id, c := range l.parked {
		if pending := c.unacked(); len(pending) > 0 && match(id.key.Value()) {
			if err := l.ackParked(c, pending); err != nil {
				return dropped, err
			}
			dropped[id.key.Value()] += int64(len(pending))
		}
	}
	return dropped, nil
}
