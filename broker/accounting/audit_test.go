package accounting

// The audit follows the commit log by request 33, which moves no group, and so
// knows what is in each queue whether or not any consumer comes for it.

import (
	"strconv"
	"strings"
	"testing/synctest"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

const (
	setAsideTopic = "TRANS_CHECK_MAX_TIME_TOPIC"
	// These are the defaults of fileReservedTime, diskSpaceCleanForciblyRatio and
	// diskSpaceWarningLevelRatio.
	reservedTime  = 72 * time.Hour
	crowdedAbove  = 85
	refusingAbove = 90
)

type audit struct {
	operator     peer
	next         int64 // where the next record starts, unless its segment is full
	last         int64 // where the last one starts
	byLogOffset  map[int64]*entry
	maybeCreated []string // topics whose creation a crash may have cut short
}

func (a *audit) init() { a.byLogOffset = map[int64]*entry{} }

// observe waits until the broker is idle, and takes in all that it has done.
func (w *world) observe() {
	synctest.Wait()
	if w.server.crashed() {
		w.readOutput()
		return
	}
	expired := w.server.expired.Swap(false)
	if expired {
		w.passDeletedSegments()
	}
	if w.server.appended.Swap(false) {
		w.followLog()
	}
	if expired {
		w.reviewQueues()
	}
	w.readOutput()
	for _, g := range w.groups {
		g.consumer.collect()
	}
}

func (w *world) recordAt(logOffset int64) (record message.Record, size int64, found bool) {
	a := w.operator.ask(protocol.ViewMessageByID, &header.Offset{Offset: logOffset}, nil)
	if !a.ok() {
		return record, 0, false
	}
	record, _, err := message.Decode(a.Body)
	w.must(err)
	return record, int64(len(a.Body)), true
}

func (w *world) followLog() {
	for {
		record, size, found := w.recordAt(w.next)
		if !found {
			record, size, found = w.recordAt(w.next - w.next%w.segmentSize + w.segmentSize)
		}
		if !found {
			return
		}
		w.last, w.next = record.LogOffset, record.LogOffset+size
		w.noteRecord(&record)
	}
}

// passDeletedSegments is for records that were written and deleted in one instant.
func (w *world) passDeletedSegments() {
	a := w.operator.insist(protocol.GetBrokerRuntimeInfo, nil, nil)
	if !a.heard {
		return
	}
	var info body.KVTable
	w.decodeBody(a, &info)
	start, err := strconv.ParseInt(info.Table["commitLogMinOffset"], 10, 64)
	w.must(err)
	w.next = max(w.next, start)
}

func isWaitingRoom(topic string) bool {
	return topic == message.ScheduleTopic || strings.HasPrefix(strings.ToLower(topic), "rmq_sys_")
}

func (w *world) noteRecord(record *message.Record) {
	m := w.identify(record)
	switch {
	case m == nil && isWaitingRoom(record.Topic): // a note of the broker's own
		return
	case m == nil:
		w.failf("topic %s has a message that nobody sent: %.40q", record.Topic, record.Body)
	case isWaitingRoom(record.Topic):
		w.logf("  waiting: %v in %s, at %d of the log", m, record.Topic, record.LogOffset)
		m.parkedAt = record.LogOffset
		return
	case record.Topic == setAsideTopic:
		w.producer.noteSetAside(m, record)
		return
	}
	t := w.topics[record.Topic]
	if t == nil && isGroupTopic(record.Topic) {
		t, _ = w.lookUp(record.Topic)
	}
	if t == nil || record.Queue >= maxQueues {
		w.failf("%v was stored in %s/%d, which does not exist", m, record.Topic, record.Queue)
	}
	q := t.queues[record.Queue]
	e := &entry{sent: m, queue: q, offset: record.QueueOffset, logOffset: record.LogOffset, storeTime: record.StoreTime, seen: time.Now(), run: w.runs}
	e.revived, e.retries = record.BornHost == record.StoreHost, record.ReconsumeTimes
	w.logf("  stored: %v", e)
	if e.offset != q.end() {
		w.failf("%v, where the queue ended at %d", e, q.end())
	}
	q.entries = append(q.entries, e)
	w.byLogOffset[e.logOffset] = e
	w.arrive(e)
}

// reviewLog is for a start. With SYNC_FLUSH, all that the audit has seen is synced.
func (w *world) reviewLog() {
	w.server.expired.Store(false)
	w.passDeletedSegments()
	unseen := w.next
	w.followLog()
	for at, e := range w.byLogOffset {
		if at >= unseen { // it may be the last run's
			e.run--
		}
	}
	w.reviewQueues()
}

// reviewQueues holds each queue's extent against the model's.
func (w *world) reviewQueues() {
	for _, t := range w.liveTopics() {
		for _, q := range t.queues {
			if q.end() > 0 || q.id < t.read {
				w.reviewQueue(q)
			}
		}
	}
}

func (w *world) extent(q *queue) (first, end int64, heard bool) {
	h := &header.Queue{Topic: q.topic.name, ID: q.id}
	low, high := w.operator.insist(protocol.GetMinOffset, h, nil), w.operator.insist(protocol.GetMaxOffset, h, nil)
	if !high.heard {
		return 0, 0, false
	}
	return w.offsetIn(low), w.offsetIn(high), true
}

func (w *world) reviewQueue(q *queue) {
	first, end, heard := w.extent(q)
	if !heard {
		return
	}
	if end != q.end() {
		w.failf("%v ends at %d, and %d messages were stored in it", q, end, q.end())
	}
	if first != q.min {
		w.logf("  %v now starts at %d", q, first)
	}
	for _, e := range q.entries[min(q.min, first):first] {
		w.checkExpiry(e)
	}
	q.min = first // a power cut may bring a segment back
	for _, c := range w.cursorsOn(q) {
		c.noteMinimum()
	}
}

// isOld reports whether an entry has had its time, by the true clock or a stepped one.
func (e *entry) isOld() bool { return time.Since(e.seen)+2*maxSkew >= reservedTime }

// checkExpiry lets a message go when it is old, or from a crowded
// disk once every group has read it.
func (w *world) checkExpiry(e *entry) {
	if e.isOld() {
		w.count("messages that expired")
		return
	}
	if w.diskUsed.Load() <= crowdedAbove {
		w.failf("%v was deleted after %v, from a disk with room", e, time.Since(e.seen))
	}
	for _, c := range w.cursorsOn(e.queue) {
		if c.joined && !c.unplaced && !c.group.absent && !c.accounts(e) && !c.awaitsReturn(e) {
			w.failf("%v was deleted before its time, and group %s has not read it", e, c.group.name)
		}
	}
	w.count("messages that a crowded disk deleted")
}
