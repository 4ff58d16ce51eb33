// Package rate counts what passes through a broker, for each topic and for each
// group's reading of a topic: in all, and over the last minute, hour and day.
//
// A meter keeps only the intervals in which something happened, and tidies them
// when it is next used. So the passing of time costs nothing for each meter, and a
// quiet one holds a few bytes of history.
package rate

import (
	"cmp"
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Interval is how often Sample is to be called. Rates move only then, as Java's do.
const Interval = 10 * time.Second

const (
	// MaxMeters limits the meters. What finds no room is counted only in Total.
	MaxMeters = 1 << 20
	shards    = 64
)

// Kind is what a meter counts.
type Kind uint8

// The kinds. Unless a comment says otherwise they count messages, and sum their bytes.
const (
	// Messages stored in a topic, by type. Relayed ones are the broker's own.
	PutNormal Kind = iota
	PutFIFO
	PutDelayed
	PutTransactional
	PutRelayed
	// Messages given to a group.
	Pulled
	Popped
	PoppedAgain // from its retry topic
	SentBack
	Checkpoints // written to the revive topic
	Acks        // the same

	// The rest have no windows.
	DeadLetters
	Revived
	CheckpointsRead // by revive queue
	AcksRead
	Commits // these two sum the seconds that each transaction took
	Rollbacks
	TimersIn // it sums the seconds that each is to wait
	TimersOut
	TopicsMade // these two sum milliseconds, and Group holds the outcome
	GroupsMade
	kinds
)

// Puts lists the kinds that add up to all that a topic has stored.
func Puts() []Kind { return []Kind{PutNormal, PutFIFO, PutDelayed, PutTransactional, PutRelayed} }

// Gets lists the kinds that add up to all that a group has read.
func Gets() []Kind { return []Kind{Pulled, Popped, PoppedAgain} }

// Bounds returns the upper bounds of a kind's histogram, which are Java's. The last
// may be repeated, so that all have one length. A kind that has none gets zeros.
func (k Kind) Bounds() [6]int64 {
	switch k {
	case PutNormal, PutFIFO, PutDelayed, PutTransactional:
		return [...]int64{1 << 10, 4 << 10, 512 << 10, 1 << 20, 2 << 20, 4 << 20}
	case Commits, Rollbacks:
		return [...]int64{5, 60, 600, 3600, 12 * 3600, 24 * 3600}
	case TimersIn:
		return [...]int64{60, 600, 3600, 12 * 3600, 24 * 3600, 72 * 3600}
	case TopicsMade, GroupsMade:
		return [...]int64{10, 100, 1000, 3000, 5000, 5000}
	}
	return [6]int64{}
}

// Key names a meter. Callers pass only names that exist.
type Key struct {
	Topic, Group string
	Kind         Kind
	Queue        int32
}

// Tally is a count of things, the sum of their sizes, and how many requests brought them.
type Tally struct{ Count, Sum, Times int64 }

func (t Tally) plus(u Tally) Tally { return Tally{t.Count + u.Count, t.Sum + u.Sum, t.Times + u.Times} }

// Run is things of one key, gathered under no lock to be added at once.
type Run struct {
	Tally
	// Within holds how many were at or under each bound, and over the one before.
	Within [6]int64
}

// Observe adds one thing of a size. It leaves Times alone.
func (r *Run) Observe(bounds *[6]int64, size int64) {
	r.Count, r.Sum = r.Count+1, r.Sum+size
	for i := range bounds {
		if size <= bounds[i] {
			r.Within[i]++
			return
		}
	}
}

type meter struct {
	all    Run
	past   history
	system bool
	serial uint64
}

type totals [kinds]struct{ all, users Tally }

type shard struct {
	mu     sync.Mutex
	meters map[Key]*meter
	totals totals
}

// Meters is a set of meters.
type Meters struct {
	isSystem func(topic string) bool
	seed     maphash.Seed
	now      atomic.Int32 // in intervals
	serials  atomic.Uint64
	shards   [shards]shard

	// An idle broker is asked for its totals every second, and need not visit the shards.
	unsummed atomic.Bool
	summing  sync.Mutex // taken before a shard's
	sums     totals
}

// New returns an empty set. isSystem tells the broker's own topics from its users'.
func New(isSystem func(topic string) bool) *Meters {
	return &Meters{isSystem: isSystem, seed: maphash.MakeSeed()}
}

func (ms *Meters) shardOf(key Key) *shard {
	return &ms.shards[(maphash.String(ms.seed, key.Topic)+3*maphash.String(ms.seed, key.Group))%shards]
}

// Add counts one request's things, and the sum of their sizes. A nil set counts nothing.
func (ms *Meters) Add(key Key, count, sum int) {
	ms.AddRun(key, &Run{Tally: Tally{int64(count), int64(sum), 1}})
}

// Observe counts one thing in its kind's histogram.
func (ms *Meters) Observe(key Key, size int64) {
	run, bounds := Run{Tally: Tally{Times: 1}}, key.Kind.Bounds()
	run.Observe(&bounds, size)
	ms.AddRun(key, &run)
}

// AddRun counts a run.
func (ms *Meters) AddRun(key Key, run *Run) {
	if ms == nil {
		return
	}
	s := ms.shardOf(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	m, now := s.meters[key], ms.now.Load()
	if m == nil {
		m = &meter{past: history{born: now, at: now}, system: ms.isSystem(key.Topic), serial: ms.serials.Add(1)}
		if s.meters == nil {
			s.meters = map[Key]*meter{}
		}
		if len(s.meters) < MaxMeters/shards {
			s.meters[key] = m
		}
	}
	if key.Kind < DeadLetters {
		m.past.add(now, run.Tally)
	}
	m.all.Tally = m.all.plus(run.Tally)
	for i, n := range run.Within {
		m.all.Within[i] += n
	}
	if !ms.unsummed.Load() {
		ms.unsummed.Store(true)
	}
	total := &s.totals[key.Kind]
	total.all = total.all.plus(run.Tally)
	if !m.system {
		total.users = total.users.plus(run.Tally)
	}
}

// Sample ends an interval.
func (ms *Meters) Sample() { ms.now.Add(1) }

// Total returns all that some kinds have counted, and the part of it in users' topics.
func (ms *Meters) Total(kinds ...Kind) (all, users Tally) {
	ms.summing.Lock()
	defer ms.summing.Unlock()
	changed := ms.unsummed.Swap(false)
	if changed {
		ms.sums = totals{}
		for i := range ms.shards {
			s := &ms.shards[i]
			s.mu.Lock()
			for kind, t := range &s.totals {
				sum := &ms.sums[kind]
				sum.all, sum.users = sum.all.plus(t.all), sum.users.plus(t.users)
			}
			s.mu.Unlock()
		}
	}
	for _, kind := range kinds {
		all, users = all.plus(ms.sums[kind].all), users.plus(ms.sums[kind].users)
	}
	return all, users
}

// Windows adds up some kinds for a topic and a group, and reports whether any has a meter.
func (ms *Meters) Windows(topic, group string, kinds ...Kind) (sum Windows, found bool) {
	key := Key{Topic: topic, Group: group}
	s := ms.shardOf(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key.Kind = range kinds {
		if m := s.meters[key]; m != nil {
			m.past.addTo(&sum, ms.now.Load())
			found = true
		}
	}
	return sum, found
}

// PerSecond returns the count of some kinds for each second of the last minute.
func (ms *Meters) PerSecond(topic, group string, kinds ...Kind) float64 {
	w, _ := ms.Windows(topic, group, kinds...)
	return w[Minute].PerSecond(w[Minute].Count)
}

// Forget drops the meters that match. It leaves the totals.
func (ms *Meters) Forget(match func(Key) bool) {
	for i := range ms.shards {
		s := &ms.shards[i]
		s.mu.Lock()
		maps.DeleteFunc(s.meters, func(key Key, _ *meter) bool { return match(key) })
		s.mu.Unlock()
	}
}

// Reading is a meter's state.
type Reading struct {
	Key
	Run
	System bool // its topic is the broker's own
	serial uint64
}

// All returns every meter, the oldest first.
func (ms *Meters) All() []Reading {
	count := 0
	for i := range ms.shards {
		s := &ms.shards[i]
		s.mu.Lock()
		count += len(s.meters)
		s.mu.Unlock()
	}
	all := make([]Reading, 0, count+shards) // growing it would take several times the memory
	for i := range ms.shards {
		s := &ms.shards[i]
		s.mu.Lock()
		for key, m := range s.meters {
			all = append(all, Reading{key, m.all, m.system, m.serial})
		}
		s.mu.Unlock()
	}
	slices.SortFunc(all, func(a, b Reading) int { return cmp.Compare(a.serial, b.serial) })
	return all
}
