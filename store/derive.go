package store

import (
	"bytes"
	"strconv"
	"time"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/internal/index"
	"github.com/goddard-mq/goddard/store/internal/queue"
)

// derived is all that the queues and the index take from a record. Sends, recovery, raw
// appends, rebuilds and the indexer all get it from derive. A record has an entry in each
// queue that eachQueue yields, and in the index for each key that eachKey yields.
type derived struct {
	topic, unique, keys, tag, delay []byte
	indexed                         bool
}

func derive(v message.View) derived {
	d := derived{topic: v.Topic(), indexed: v.SysFlag().Transaction() != message.RolledBack}
	for name, value, rest := v.Properties().Next(); name != nil; name, value, rest = rest.Next() {
		switch string(name) {
		case message.PropUniqKey:
			d.unique = value
		case message.PropKeys:
			d.keys = value
		case message.PropTags:
			d.tag = value
		case message.PropDelayLevel:
			d.delay = value
		}
	}
	return d
}

// A queueRef is the place of an entry in a consume queue.
type queueRef struct {
	topic  []byte
	queue  int32
	offset int64
}

// eachQueue yields the places of a stored record's queue entries. It needs only the
// record's header, and so spares a scan the reading of properties that derive does.
func eachQueue(v message.View, yield func(queueRef)) {
	if v.SysFlag().Queued() {
		yield(queueRef{v.Topic(), v.Queue(), v.QueueOffset()})
	}
}

// tagsCode is a queue entry's last field, before the store time is known.
type tagsCode struct {
	value int64
	due   bool // value is a delay, and the field a due time
}

func (d *derived) tagsCode(levels []time.Duration) tagsCode {
	if d.delay != nil && string(d.topic) == message.ScheduleTopic {
		level, err := strconv.ParseInt(string(d.delay), 10, 32)
		level = min(level, int64(len(levels)))
		if err == nil && level > 0 {
			return tagsCode{levels[level-1].Milliseconds(), true}
		}
	}
	return tagsCode{value: message.TagsCode(d.tag)}
}

func (t tagsCode) entry(v message.View) queue.Entry {
	if t.due {
		t.value += v.StoreTime()
	}
	return queue.Entry{Offset: v.LogOffset(), Size: int32(len(v)), TagsCode: t.value}
}

// keyHash hashes "topic#key", or "topic#T#tag", given the topic's hash.
func keyHash[T string | []byte](topic int32, key T, tag bool) int32 {
	separator := "#"
	if tag {
		separator = "#T#"
	}
	return index.Hash(message.HashMore(message.HashMore(topic, separator), key))
}

// eachKey yields the record's index keys in Java's order. Only 5.x has the tag.
func (d *derived) eachKey(yield func(key []byte, tag bool)) {
	if !d.indexed {
		return
	}
	if d.unique != nil {
		yield(d.unique, false)
	}
	for rest := d.keys; len(rest) > 0; {
		var key []byte
		key, rest, _ = bytes.Cut(rest, []byte{' '})
		if len(key) > 0 {
			yield(key, false)
		}
	}
	if d.tag != nil {
		yield(d.tag, true)
	}
}

func (d *derived) appendHashes(dst []int32) []int32 {
	topic := message.Hash(d.topic)
	d.eachKey(func(key []byte, tag bool) { dst = append(dst, keyHash(topic, key, tag)) })
	return dst
}

const sectorSize = 512

// looksTorn finds the damage that a record's CRC, which covers only the body,
// misses: zeros where a crash lost a sector, or the last trailing bytes, of the
// topic and properties. A whole record can look so too: see Store.syncAndMark.
func looksTorn(v message.View, trailing int) bool {
	if bytes.IndexByte(v.Topic(), 0) >= 0 {
		return true
	}
	p := v.Properties()
	if bytes.IndexByte(p, 0) < 0 {
		return false
	}
	// A sector may begin with the last byte of the properties' length.
	var sector [sectorSize - 1]byte
	return bytes.HasSuffix(p, sector[:min(trailing, len(sector), len(p))]) || bytes.Contains(p, sector[:])
}
