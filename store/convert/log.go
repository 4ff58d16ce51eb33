package convert

// The records, written again without their headers.

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/inspect"
	"github.com/goddard-mq/goddard/store/internal/commitlog"
	"github.com/goddard-mq/goddard/store/vfs"
)

// writeSize is how many bytes of records one write takes.
const writeSize = 1 << 20

// writeLog makes the new log durable.
func (b *builder) writeLog() error {
	log, err := b.draft.LoadLog()
	if err != nil {
		return err
	}
	defer log.Close() //nolint:errcheck // it has been synced, or is dropped
	if err := log.Rebase(b.plan.NewLogStart); err != nil {
		return err
	}
	var pending []byte
	end := log.Written()
	b.positions.newEnd = end
	flush := func() error {
		err := log.WriteRecords(pending, log.Written())
		log.Advance(end)
		log.StartWriteback()
		pending = pending[:0]
		return err
	}
	_, err = b.view.Walk(0, func(v message.View) error {
		if end == b.plan.NewLogStart {
			b.Meter.Begin("writing the ordinary log", b.plan.LogEnd-b.plan.LogStart)
		}
		at := len(pending)
		pending = b.appendMoved(pending, v, log.MaxRecordSize())
		moved := message.View(pending[at:])
		var offset int64
		offset, end = log.Place(end, len(moved), len(moved))
		moved.SetStoreFields(v.QueueOffset(), offset, v.StoreTime())
		renewChecksum(moved, v)
		b.sources[log.Base(offset)] = v.LogOffset()
		if err := b.positions.add(v.LogOffset(), offset, len(moved)); err != nil || len(pending) < writeSize {
			return err
		}
		return flush()
	}, func(g inspect.Gap) error { return fmt.Errorf("the log is damaged: %s", g) })
	if err != nil {
		return err
	}
	return errors.Join(flush(), log.Sync())
}

// appendMoved adds a record to dst, with the new offsets of the earlier records that it names.
func (b *builder) appendMoved(dst []byte, v message.View, limit int) []byte {
	isOwn := bytes.HasPrefix(v.Topic(), []byte("rmq_sys_"))
	if !isOwn && v.SysFlag().Transaction() == 0 {
		return append(dst, v...)
	}
	r, changed := v.Record(), false
	if r.PreparedOffset > 0 && r.PreparedOffset < r.LogOffset {
		r.PreparedOffset, changed = b.positions.moved(r.PreparedOffset), true
	}
	for _, name := range [...]string{message.PropCarriedFrom, message.PropPoppedAt} {
		old, ok := protocol.ParseInt(r.Properties.Get(name))
		if !ok || !isOwn {
			continue
		}
		r.Properties, changed = r.Properties.With(name, strconv.FormatInt(b.positions.moved(old), 10)), true
		if len(r.Properties) > message.MaxProperties || r.Size() > limit { // the broker does without it then too
			r.Properties = r.Properties.Without(name)
		}
	}
	if !changed {
		return append(dst, v...)
	}
	return r.AppendTo(dst)
}

// renewChecksum is for a record from before DLedger that Java wrote with enabledAppendPropCRC.
// Its last property is a checksum of all that precedes that, the log offset included, in ten
// decimal digits with the lowest first.
func renewChecksum(moved, old message.View) {
	const name, digits = "__CRC32#\x01", 10
	const size = len(name) + digits + 1
	if len(old.Properties()) < size || !bytes.HasPrefix(old[len(old)-size:], []byte(name)) || !bytes.HasSuffix(moved, old[len(old)-size:]) {
		return
	}
	sum := message.CRC(moved[:len(moved)-size])
	for i := range digits {
		moved[len(moved)-1-digits+i], sum = byte('0'+sum%10), sum/10
	}
}

// keepTimes gives each new segment the time of the file that had its last record, since
// retention goes by that.
func (b *builder) keepTimes() error {
	stat, ok := b.fs.(vfs.StatFS)
	if !ok {
		return nil
	}
	var logs [2]*commitlog.Log
	var errs [2]error
	logs[0], errs[0] = b.view.Config.LoadLog()
	logs[1], errs[1] = b.draft.LoadLog()
	err := errors.Join(errs[:]...)
	for base, old := range b.sources {
		var written time.Time
		if err == nil {
			written, err = stat.Modified(logs[0].Path(old))
		}
		if err == nil {
			err = stat.SetModified(logs[1].Path(base), written)
		}
	}
	return err
}
