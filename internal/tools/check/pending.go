package check

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io/fs"
	"math/bits"
	"path/filepath"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/inspect"
	"github.com/goddard-mq/goddard/store/vfs"
)

// Pending is the work that a broker would resume. It goes by what has been saved,
// so beside a running broker it includes what was done in the last seconds.
type Pending struct {
	// Delays includes retries that wait.
	Delays int64 `json:"delays"`
	Timers int64 `json:"timers"`
	// LastTimer is when the latest of those is due.
	LastTimer    time.Time `json:"lastTimer,omitzero"`
	Transactions int64     `json:"transactions"`
	// Pops counts messages that are popped and not acknowledged.
	Pops int64 `json:"pops"`
}

// The broker's own topics.
const (
	timerTopic   = "rmq_sys_wheel_timer"
	halfTopic    = "RMQ_SYS_TRANS_HALF_TOPIC"
	outcomeTopic = "RMQ_SYS_TRANS_OP_HALF_TOPIC"
	revivePrefix = "rmq_sys_REVIVE_LOG_"
)

func isOwnTopic(name string) bool {
	return name == message.ScheduleTopic || name == timerTopic || name == halfTopic || name == outcomeTopic || strings.HasPrefix(name, revivePrefix)
}

type reader struct {
	store       *inspect.Store
	contents    *inspect.Contents
	reviveTopic string

	offsets body.OffsetTable
	delays  body.DelayOffsets
	orders  struct {
		Table map[string]map[int32]struct {
			Offsets []int64 `fastjson:"o"`
			Acked   int64   `fastjson:"cm"`
		} `fastjson:"table"`
	}

	// popped and acked hold messages, as their pops name them.
	popped, acked map[poppedMessage]bool
}

func (r *reader) pending() (p Pending, err error) {
	r.popped, r.acked = map[poppedMessage]bool{}, map[poppedMessage]bool{}
	for _, q := range r.contents.Queues() {
		id := store.QueueID{Topic: q.Topic, Queue: q.ID}
		switch q.Topic {
		case message.ScheduleTopic:
			p.Delays += max(0, q.Max-max(q.Min, r.delays.Offsets[q.ID+1]))
		case r.reviveTopic:
			from := int64(0)
			if handled, ok := r.offsets.Offsets[q.Topic+"@CID_RMQ_SYS_REVIVE_GROUP"][q.ID]; ok {
				from = handled + 1
			}
			if err := r.contents.Read(id, from, r.notePop); err != nil {
				return p, err
			}
		}
	}
	if err := errors.Join(r.countTimers(&p), r.countTransactions(&p)); err != nil {
		return p, err
	}
	for m := range r.popped {
		if !r.acked[m] {
			p.Pops++
		}
	}
	for _, queues := range r.orders.Table {
		for _, o := range queues {
			p.Pops += int64(max(0, len(o.Offsets)-bits.OnesCount64(uint64(o.Acked))))
		}
	}
	return p, nil
}

// An identity is what the copies of a waiting message share.
type identity [16]byte

func identify(v message.View) identity {
	r := v.Record()
	b := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(nil, uint64(r.BornTime)), uint32(v.BodyCRC()))
	for _, name := range []string{message.PropUniqKey, message.PropRealTopic, message.PropRealQueue} {
		b = append(append(b, r.Properties.Get(name)...), 0)
	}
	sum := sha256.Sum256(b)
	return identity(sum[:16])
}

// countTimers takes a message for waiting if its slot is still to come, or the wheel
// has not taken it in. One that has been stored again on its way counts once.
func (r *reader) countTimers(p *Pending) error {
	var read, taken int64
	saved, err := vfs.ReadFile(r.store.FS(), filepath.Join(r.store.Config.Root, "config", "timercheck"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if len(saved) >= 32 {
		at := func(i int) int64 { return int64(binary.BigEndian.Uint64(saved[i:])) }
		read, taken = at(0), min(at(16), at(24))
	}
	type timer struct {
		key [16]byte // by which it can be recalled
		due int64
	}
	named := func(key []byte, due int64) timer {
		sum := sha256.Sum256(key[bytes.LastIndexByte(key, '+')+1:]) // a marker may put its topic first
		return timer{[16]byte(sum[:16]), due}
	}
	waiting, recalled := map[identity]timer{}, map[timer]bool{}
	err = r.contents.Read(store.QueueID{Topic: timerTopic}, 0, func(v message.View) error {
		properties := v.Properties()
		due, ok := protocol.ParseInt(properties.Get("TIMER_OUT_MS"))
		switch cancels := properties.Get("TIMER_DEL_UNIQKEY"); {
		case !ok || (due < read && v.QueueOffset() < taken):
		case cancels != nil:
			recalled[named(cancels, due)] = true
		case string(properties.Get(message.PropRealTopic)) == r.reviveTopic:
			return r.notePop(v)
		default:
			waiting[identify(v)] = named(properties.Get(message.PropUniqKey), due)
		}
		return nil
	})
	var last int64
	for _, t := range waiting {
		if !recalled[t] {
			p.Timers, last = p.Timers+1, max(last, t.due)
		}
	}
	p.LastTimer = timeOf(last)
	return err
}

// countTransactions counts the halves whose latest copies no outcome names.
func (r *reader) countTransactions(p *Pending) error {
	from := func(topic string) int64 { return r.offsets.Offsets[topic+"@CID_RMQ_SYS_TRANS"][0] }
	ended, open := map[int64]bool{}, map[identity]bool{}
	err := r.contents.Read(store.QueueID{Topic: outcomeTopic}, from(outcomeTopic), func(v message.View) error {
		for text := range bytes.SplitSeq(v.Body(), []byte(",")) {
			if offset, ok := protocol.ParseInt(text); ok {
				ended[offset] = true
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	err = r.contents.Read(store.QueueID{Topic: halfTopic}, from(halfTopic), func(v message.View) error {
		if open[identify(v)] = true; ended[v.QueueOffset()] {
			delete(open, identify(v))
		}
		return nil
	})
	p.Transactions = int64(len(open))
	return err
}

type poppedMessage struct {
	topic, group    string
	queue           int32
	popTime, offset int64
}

// notePop reads a checkpoint or an ack, and passes over anything else as a broker would.
func (r *reader) notePop(v message.View) error {
	var b struct {
		Topic     string  `fastjson:"t"`
		Group     string  `fastjson:"c"`
		Queue     int32   `fastjson:"q"`
		Start     int64   `fastjson:"so"`
		PopTime   int64   `fastjson:"pt"`
		Count     int32   `fastjson:"n"`
		Acked     int32   `fastjson:"bm"`
		Distances []int64 `fastjson:"d"`
		Offset    int64   `fastjson:"ao"`
		Offsets   []int64 `fastjson:"aol"`
	}
	tag := ""
	if fastjson.Unmarshal(v.Body(), &b) == nil {
		tag = string(v.Properties().Get(message.PropTags))
	}
	at := func(offset int64) poppedMessage { return poppedMessage{b.Topic, b.Group, b.Queue, b.PopTime, offset} }
	switch tag {
	case "ck":
		const most = 32 // a checkpoint has a bit for each
		for i := range min(int(b.Count), most) {
			distance := int64(i)
			if i < len(b.Distances) {
				distance = b.Distances[i]
			}
			if uint32(b.Acked)&(1<<i) == 0 {
				r.popped[at(b.Start+distance)] = true
			}
		}
	case "ack":
		r.noteAck(at(b.Offset), v)
	case "bAck":
		for _, offset := range b.Offsets {
			r.noteAck(at(offset), v)
		}
	}
	return nil
}

// noteAck heeds the order of the revive queues, which are read before the wheel:
// Goddard acknowledges there a checkpoint that it has moved to the wheel.
func (r *reader) noteAck(m poppedMessage, v message.View) {
	if string(v.Topic()) != timerTopic && r.popped[m] && !r.acked[m] {
		delete(r.popped, m)
		return
	}
	r.acked[m] = true
}
