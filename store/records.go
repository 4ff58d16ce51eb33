package store

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/goddard-mq/goddard/protocol/message"
)

// A record of up to smallRecord bytes costs less to copy than to refer to. One Records
// copies at most copiedBytes of them.
const smallRecord, copiedBytes = 512, 16 << 10

// Records is records, end to end, that have been found and checked in the log and left
// there. It is the body of a reply, and costs a few bytes for each record however long
// the peer takes to read it.
//
// It pins nothing. If the records expire or are cut from the log meanwhile, reading them
// fails with ErrGone. The zero value is empty. It belongs to one goroutine at a time.
type Records struct {
	store *Store
	cuts  int64 // of the log, when the first record was found
	refs  []recordRef
	own   []byte // what is not as in the log, and small records
	size  int

	// All the bytes that are referred to lie in this range of the log, which may be empty.
	lowest, highest int64
	pinned          bool
}

// A recordRef is one record: own[from:split], then span bytes of the log, then own[split:to].
type recordRef struct {
	from, split, to int32
	span            int32
	spanAt          int64

	logOffset, queueOffset int64
}

func (ref *recordRef) size() int { return int(ref.to - ref.from + ref.span) }

// Len returns the bytes of all the records.
func (r *Records) Len() int { return r.size }

// Count returns the number of records.
func (r *Records) Count() int { return len(r.refs) }

// Footprint returns the memory that r holds.
func (r *Records) Footprint() int { return cap(r.own) + cap(r.refs)*int(unsafe.Sizeof(recordRef{})) }

// Reset empties r and keeps its memory.
func (r *Records) Reset() { *r = Records{refs: r.refs[:0], own: r.own[:0]} }

// QueueOffsets returns the offset in its queue that each record states.
func (r *Records) QueueOffsets() []int64 {
	offsets := make([]int64, len(r.refs))
	for i := range r.refs {
		offsets[i] = r.refs[i].queueOffset
	}
	return offsets
}

// add runs under Store.readers.
func (r *Records) add(s *Store, v message.View) {
	if r.store == nil {
		r.store, r.cuts = s, s.cuts.count
	}
	at := int32(len(r.own))
	ref := recordRef{from: at, split: at, to: at, logOffset: v.LogOffset(), queueOffset: v.QueueOffset()}
	if len(v) <= smallRecord && len(r.own)+len(v) <= copiedBytes {
		r.own = append(r.own, v...)
		ref.split, ref.to = int32(len(r.own)), int32(len(r.own))
	} else {
		ref.spanAt, ref.span = ref.logOffset, int32(len(v))
	}
	r.put(ref)
}

func (r *Records) put(ref recordRef) {
	r.refs = append(r.refs, ref)
	r.size += ref.size()
	if ref.span == 0 {
		return
	}
	if r.highest == 0 || ref.spanAt < r.lowest {
		r.lowest = ref.spanAt
	}
	r.highest = max(r.highest, ref.spanAt+int64(ref.span))
}

// Append adds records that were found later. more must not be used again.
func (r *Records) Append(more *Records) {
	if r.Count() == 0 {
		*r = *more
		return
	}
	shift := int32(len(r.own))
	r.own = append(r.own, more.own...)
	for _, ref := range more.refs {
		ref.from, ref.split, ref.to = ref.from+shift, ref.split+shift, ref.to+shift
		r.put(ref)
	}
}

// Change has each record shown otherwise than it is stored. change does not see the body,
// which stays in the log. After a failure r is as it was.
func (r *Records) Change(change func(*message.Record)) error {
	changed := Records{store: r.store, cuts: r.cuts, refs: make([]recordRef, 0, len(r.refs))}
	var start [message.MaxHead]byte
	var tail []byte
	for _, ref := range r.refs {
		one := *r
		one.refs = []recordRef{ref}
		head := start[:min(len(start), ref.size())]
		if err := one.Copy(head, 0); err != nil {
			return err
		}
		headSize, bodySize, err := message.Split(head)
		if err != nil || headSize+bodySize > ref.size() {
			return fmt.Errorf("%w: the record at log offset %d has changed on the disk", ErrDamaged, ref.logOffset)
		}
		tailSize := ref.size() - headSize - bodySize
		tail = slices.Grow(tail[:0], tailSize)[:tailSize]
		if err := one.Copy(tail, headSize+bodySize); err != nil {
			return err
		}
		if ref.spanAt <= ref.logOffset { // it has not been changed before
			ref.spanAt, ref.span = ref.logOffset+int64(headSize), int32(bodySize)
		}
		from, split := len(changed.own), 0
		changed.own, split, err = message.AppendAround(changed.own, head[:headSize], tail, change)
		if err != nil {
			return r.store.damagedLog(ref.logOffset, err)
		}
		ref.from, ref.split, ref.to = int32(from), int32(split), int32(len(changed.own))
		changed.put(ref)
	}
	*r = changed
	return nil
}

// Bytes returns a copy of the records.
func (r *Records) Bytes() ([]byte, error) {
	if r.size == 0 {
		return nil, nil
	}
	data := make([]byte, r.size)
	return data, r.Copy(data, 0)
}
