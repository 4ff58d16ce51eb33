package cluster

// What the clients and the operator have been told, which the reckoning checks.

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/protocol/message"
)

type history struct {
	clientNames []string
	sdkClients  int // that have been started
	messages    []*sent
	// shown has every record that a consumer was given, by its offset in the commit log.
	shown      map[int64]sighting
	deletions  []span // of scratchTopic, each from the first try to the acknowledgement
	tables     map[tableKey]*setting
	unanswered map[string]bool // by address, whether the operator's last request got no reply
	// whole lists the times at which every broker was known to have the whole log.
	whole     []time.Time
	log       []entry       // the commit log that has survived, as far as the reckoning has read it
	logEnd    int64         // where its next record starts, unless the segment is full
	keptFrom  int64         // the log offset before which records may have expired
	away      *machine      // a broker that is down during an audit, or nil
	reckoning chan struct{} // closed when that begins
}

func newHistory() history {
	return history{
		shown: map[int64]sighting{}, tables: map[tableKey]*setting{}, unanswered: map[string]bool{}, reckoning: make(chan struct{}),
	}
}

// A fate is what a producer was told of its message.
type fate uint8

const (
	// inDoubt messages may or may not have been stored.
	inDoubt fate = iota
	acknowledged
	refused
)

// sent is a message, of which there may be many copies.
type sent struct {
	id    int
	topic string
	queue int32
	tag   string
	size  int

	fate fate
	span
	// storedBy and logOffset are where the reply says that it lies, if it says so.
	storedBy  string
	logOffset int64
	// A proxy says only the offset in the queue.
	bySDK       bool
	queueOffset int64

	delay   time.Duration
	recall  *answer         // nil unless the producer has tried to recall it
	half    bool            // it belongs to a transaction
	outcome message.SysFlag // of the transaction, or 0 while the producer does not know it
}

func (m *sent) String() string { return "m" + strconv.Itoa(m.id) }

func (m *sent) body() []byte {
	text := []byte(m.String() + " ")
	return bytes.Repeat(text, m.size/len(text)+1)
}

func (m *sent) uniqueKey() string { return fmt.Sprintf("%032X", m.id) }

func (m *sent) properties(pairs ...string) (p message.Properties) {
	pairs = append(pairs, message.PropUniqKey, m.uniqueKey(), message.PropTags, m.tag)
	for i := 0; i < len(pairs); i += 2 {
		p = message.AppendProperty(p, pairs[i], pairs[i+1])
	}
	return p
}

// A place is an offset in a queue.
type place struct {
	queueName
	offset int64
}

type queueName struct {
	topic string
	id    int32
}

func (q queueName) String() string { return fmt.Sprintf("%s/%d", q.topic, q.id) }

// An entry is one record of a commit log.
type entry struct {
	*sent     // nil in a note of the broker's own
	at        place
	position  int64 // in the commit log
	storeTime int64
}

func (e entry) String() string {
	return fmt.Sprintf("%v at %v@%d (log offset %d)", e.sent, e.at.queueName, e.at.offset, e.position)
}

// entryOf checks that a record is intact.
func (a *actor) entryOf(record *message.Record) entry {
	e := entry{at: place{queueName{record.Topic, record.Queue}, record.QueueOffset}, position: record.LogOffset, storeTime: record.StoreTime}
	name, _, _ := bytes.Cut(record.Body, []byte(" "))
	digits, ours := bytes.CutPrefix(name, []byte("m"))
	id, err := strconv.Atoi(string(digits))
	if !ours || err != nil || id >= len(a.messages) {
		if !isWaitingRoom(record.Topic) {
			a.failf("topic %s has a message that nobody sent: %.40q", record.Topic, record.Body)
		}
		return e
	}
	e.sent = a.messages[id]
	if !bytes.Equal(record.Body, e.body()) || string(record.Properties.Get(message.PropTags)) != e.tag {
		a.failf("%v has changed on its way", e)
	}
	return e
}

// A sighting is a record that a broker gave to a consumer.
type sighting struct {
	entry
	by   string
	when time.Time
}

// mayBeDeleted reports whether a deletion of its topic may have taken a message.
func (h *history) mayBeDeleted(m *sent) bool {
	return m.topic == scratchTopic && slices.ContainsFunc(h.deletions, func(d span) bool { return !d.ended.Before(m.began) })
}

// isDeleted reports whether a deletion has certainly taken a message.
func (h *history) isDeleted(m *sent) bool {
	return m.topic == scratchTopic && m.fate == acknowledged && slices.ContainsFunc(h.deletions, func(d span) bool { return d.began.After(m.ended) })
}

// mayBeLost reports whether a failover was free to lose what a broker acknowledged.
// That takes allAckInSyncStateSet=false, a broker that had not been replaced when the
// request was made, and an election before its slaves were known to have caught up.
func (w *world) mayBeLost(broker string, request span) bool {
	if w.allAck {
		return false
	}
	elections, _, _ := w.logged()
	for i := 1; i < len(elections); i++ {
		own, next := elections[i-1], elections[i]
		wasMaster := (w.nameOf(own.master) == broker || strings.HasPrefix(broker, anyBroker)) && !own.at.After(request.ended) && !next.at.Before(request.began)
		if wasMaster && !slices.ContainsFunc(w.whole, func(t time.Time) bool { return t.After(request.ended) && t.Before(next.at) }) {
			return true
		}
	}
	return false
}
