// Package changes keeps, on a master, which parts of the metadata each Goddard slave has
// yet to copy. It holds names only, and does no I/O: package mirror reads the values and
// sends them, and package ha holds back what depends on them.
package changes

import (
	"sync"
	"time"
)

// Kind is a kind of metadata. Its numbers go over the wire.
type Kind int32

// The kinds.
const (
	Topic         Kind = 1
	Group         Kind = 2 // its settings and its bans
	Mode          Kind = 3 // a group's request mode in a topic
	Reader        Kind = 4 // where a group starts in a topic, and its offsets there
	TopicDeletion Kind = 5
	GroupDeletion Kind = 6
)

// A Key names one piece of metadata.
type Key struct {
	Kind  Kind   `fastjson:"kind"`
	Topic string `fastjson:"topic,omitzero"`
	Group string `fastjson:"group,omitzero"`
}

// A Slave is named by its id under a controller, and otherwise by its address.
type Slave struct {
	ID   int64  `fastjson:"id,omitzero"`
	Addr string `fastjson:"addr,omitzero"`
}

const (
	// MaxSlaves limits the slaves that copy by change.
	MaxSlaves = 64
	// MaxQueued limits the changes that wait for one slave. One that falls further behind
	// copies everything again.
	MaxQueued = 1 << 20
	// Silence is how long a slave counts as present without asking for changes.
	Silence = 20 * time.Second
)

// A Log numbers the changes to a broker's metadata, and queues each for every slave that
// has subscribed. A subscription lasts for one term of the master. It begins with the keys
// of all that there is, and goes on with each key that changes. The value of a key is read
// when it is sent, so a key that changes twice before then is queued once, and a copy that
// is made while the tables change needs no restart.
//
// Each change notes where the commit log ended. A record that depends on the change, such
// as a message in a queue that it added, lies beyond that point, because the change is
// queued before anyone can see it. So a master that counts a slave's copy of the log only up
// to the slave's [Mark] never acknowledges a message whose metadata the slave lacks.
//
// Nothing is stored. After a crash on either side, or a failover, the slave subscribes again.
//
// Its lock is taken after those of the tables and of ha.Master, and nothing is locked under it.
type Log struct {
	logEnd func() int64

	mu     sync.Mutex
	last   int64 // the number of the last change
	slaves map[Slave]*subscription
	moved  func() // nil unless the broker is a master
	// local holds what was changed on this broker while it was a slave.
	local map[Key]struct{}
}

// New returns the Log of a broker that is not a master yet. logEnd must take no lock.
func New(logEnd func() int64) *Log {
	return &Log{logEnd: logEnd, last: 1, slaves: map[Slave]*subscription{}, local: map[Key]struct{}{}}
}

// Lead begins a term as master. moved is called, under no lock, when a Mark may have moved.
func (l *Log) Lead(moved func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.moved = moved
	clear(l.local)
}

// Follow ends the term, and every subscription.
func (l *Log) Follow() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.moved = nil
	for _, s := range l.slaves {
		s.wake()
	}
	clear(l.slaves)
}

// Record queues keys whose values have just changed, before anything can depend on that.
func (l *Log) Record(keys ...Key) { l.Publish(keys, func() {}) }

// Publish queues keys and calls show, which makes their new values visible, as one step.
func (l *Log) Publish(keys []Key, show func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(keys) > 0 {
		l.last++
	}
	for _, s := range l.slaves {
		s.add(keys, l.last, l.logEnd())
	}
	for _, key := range keys {
		if l.moved == nil && key.Kind <= Mode && len(l.local) < MaxQueued {
			l.local[key] = struct{}{}
		}
	}
	show()
}

// Last returns the number of the last change.
func (l *Log) Last() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.last
}

// TakeLocal returns up to most of the topics, groups and modes that were changed on this
// slave. Its master does not know that they differ.
func (l *Log) TakeLocal(most int) (keys []Key) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for key := range l.local {
		if len(keys) == most {
			break
		}
		keys = append(keys, key)
		delete(l.local, key)
	}
	return keys
}
