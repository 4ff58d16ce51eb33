package replay

import (
	"cmp"
	"slices"
	"sort"
	"time"
)

// A capture reports a connection's end once both sides have closed. But a server acts on
// the client's close: it may tell the group, and answer other members, before it closes too.

// backdateHangUps puts each hang-up just before the first event that followed the client's
// close. times has the time of every event.
func (s *script) backdateHangUps(times []time.Time) {
	asked := map[*conn]int64{}
	for _, x := range s.exchanges {
		switch {
		case x.code() != 0:
			asked[x.conn] = x.first
		case x.isHangUp() && x.began.Before(x.ended):
			// Whatever a capture's clock says, the client made its requests first.
			between := times[asked[x.conn] : x.last-1]
			x.first = asked[x.conn] + 1 + int64(sort.Search(len(between), func(i int) bool { return between[i].After(x.began) }))
		}
	}
	// A hang-up now shares its place with a later event.
	slices.SortStableFunc(s.exchanges, func(a, b *exchange) int {
		return cmp.Or(cmp.Compare(a.first, b.first), a.began.Compare(b.began))
	})
}

// hangUpLast keeps a connection open until its last step, such as a reply to a long
// poll or a server's request that crossed the client's close.
func (s *script) hangUpLast() {
	last := map[*conn]position{}
	for _, step := range s.steps {
		if c := step.x.conn; !step.x.isHangUp() && last[c].before(step.position) {
			last[c] = step.position
		}
	}
	for i := range s.steps {
		step := &s.steps[i]
		if x := step.x; x.isHangUp() && !x.staged && !last[x.conn].before(step.position) {
			step.position, x.postponed = last[x.conn].nudged(1), true
		}
	}
}
