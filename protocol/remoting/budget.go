package remoting

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// budget is what the connections of one server share: bytes for frames that are
// arriving and for output that is leaving, and the slots for slow requests
// and TLS handshakes.
type budget struct {
	slots  *semaphore.Weighted
	output sync.Pool // of *[]byte

	handshakes    *semaphore.Weighted
	wantHandshake atomic.Int32 // connections that wait for one of those

	used atomic.Int64 // written under mu

	mu sync.Mutex
	// overdrawn may grow past the limit until its frame is whole. Without it,
	// half-read frames could fill the budget and all wait for each other.
	overdrawn *Conn
	// heir overdraws next. It is the smallest frame that has waited and is now
	// being read, which larger ones would otherwise pass between two of its steps.
	heir     *claim
	waiting  []*claim      // smallest frame first, so large ones can't starve it
	relieved chan struct{} // closed when used falls under the ceiling; nil if none waits
}

// ceiling is the use at which no more bulky replies are made. Frames alone
// stay under it.
const ceiling = 2 * budgetSize

type claim struct {
	conn         *Conn
	bytes, frame int
	granted      chan struct{}
	waited       bool
}

func newBudget() *budget {
	b := &budget{slots: semaphore.NewWeighted(slowSlots), handshakes: semaphore.NewWeighted(maxHandshakes)}
	b.output.New = func() any { return new([]byte) }
	return b
}

// spare takes bytes that would be of use, if there are plenty.
func (b *budget) spare(bytes int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.used.Load()+int64(bytes) > budgetSize/2 {
		return false
	}
	b.used.Add(int64(bytes))
	return true
}

// take waits for bytes that c needs to go on with a frame of the given size. It
// fails if c stops reading first.
func (b *budget) take(c *Conn, bytes, frame int) bool {
	mine := &claim{conn: c, bytes: bytes, frame: frame, granted: make(chan struct{})}
	b.mu.Lock()
	if b.overdrawn == c {
		b.used.Add(int64(bytes))
		b.mu.Unlock()
		return true
	}
	at, _ := slices.BinarySearchFunc(b.waiting, frame+1, func(w *claim, size int) int { return cmp.Compare(w.frame, size) })
	b.waiting = slices.Insert(b.waiting, at, mine)
	b.grant()
	if mine.waited = true; slices.Contains(b.waiting, mine) {
		b.disinherit(c) // it has its place in the line
	}
	b.mu.Unlock()

	select {
	case <-mine.granted:
		return true
	case <-c.reading.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if at = slices.Index(b.waiting, mine); at >= 0 {
		b.waiting = slices.Delete(b.waiting, at, at+1)
	}
	return at < 0
}

// charge counts bytes that exist already.
func (b *budget) charge(bytes int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used.Add(int64(bytes))
}

// release gives bytes back. reader is the connection whose frame they held, if any.
func (b *budget) release(reader *Conn, bytes int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.disinherit(reader)
	if b.overdrawn == reader {
		if b.overdrawn = nil; b.heir != nil {
			b.overdrawn, b.heir = b.heir.conn, nil
		}
	}
	if b.used.Add(-int64(bytes)) < ceiling && b.relieved != nil {
		close(b.relieved)
		b.relieved = nil
	}
	b.grant()
}

func (b *budget) disinherit(c *Conn) {
	if b.heir != nil && b.heir.conn == c {
		b.heir = nil
	}
}

func (b *budget) grant() {
	for len(b.waiting) > 0 {
		next := b.waiting[0]
		// One that has waited overdraws even if this step fits, or larger frames
		// would use up the room before its next step.
		fits := b.used.Load()+int64(next.bytes) <= budgetSize
		switch {
		case b.overdrawn == nil && (next.waited || !fits):
			b.overdrawn = next.conn
		case !fits:
			return
		case next.waited && (b.heir == nil || next.frame < b.heir.frame):
			b.heir = next
		}
		b.used.Add(int64(next.bytes))
		b.waiting = slices.Delete(b.waiting, 0, 1)
		close(next.granted)
	}
}

// relief returns a channel to wait on while use is at the ceiling, or nil.
func (b *budget) relief() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.used.Load() < ceiling {
		return nil
	}
	if b.relieved == nil {
		b.relieved = make(chan struct{})
	}
	return b.relieved
}

// short reports whether any connection is kept waiting for room.
func (b *budget) short() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.waiting) > 0 || b.used.Load() >= ceiling
}
