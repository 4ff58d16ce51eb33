package ha

// The in-sync set, on a master under a controller. The controller elects from the
// set, so each member must have all that is confirmed. That holds because the
// master waits for a slave from before it proposes it, until after the controller
// has dropped it.
//
// Consumers see only what is confirmed, whatever sends wait for. So no failover gives
// other messages the offsets that a consumer has read.

import (
	"maps"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/changes"
	"github.com/goddard-mq/goddard/internal/wakeup"
	"github.com/goddard-mq/goddard/protocol/body"
)

// memberGrace is how long a new master waits for the set's members to connect.
const memberGrace = 3 * time.Second

// inSync is guarded by Master.mu.
type inSync struct {
	body.SyncStateSet // as the controller last gave it
	self              int64
	began             time.Time
	// joining holds the slaves that are waited for and not members, each with what
	// the master had when that began.
	joining map[int64]joiner
	// proposed is a set that the controller may have taken, or may still take.
	proposed []int64
	seen     map[int64]bool // has been linked in this term
	changed  chan struct{}  // there may be something to propose
	// successor is 0 until the controller has elected another broker.
	successor int64
}

// joiner is what a slave must have before it is proposed.
type joiner struct{ logEnd, change int64 }

func newInSync(term Term) *inSync {
	return &inSync{
		SyncStateSet: term.InSync, self: term.Self, began: time.Now(),
		joining: map[int64]joiner{}, seen: map[int64]bool{}, changed: make(chan struct{}, 1),
	}
}

func (m *Master) feedOf(id int64) *feed {
	for _, f := range *m.feeds.Load() {
		if f.votes() && f.id == id {
			return f
		}
	}
	return nil
}

// supersede ends the link that a slave left behind when it made a new one.
func (m *Master) supersede(by *feed) {
	for _, f := range *m.feeds.Load() {
		if f != by && f.streaming && f.id == by.id {
			f.streaming = false
			f.close()
		}
	}
	if slices.Contains(m.inSync.Members, by.id) {
		m.inSync.seen[by.id] = true
	}
}

// kept says that a slave keeps up.
func (m *Master) kept(f *feed) {
	s := m.inSync
	if !f.votes() || f.id == s.self || slices.Contains(s.Members, f.id) {
		return
	}
	if _, joining := s.joining[f.id]; !joining {
		if mark := m.markOf(f); mark.Change == 0 || !mark.IsComplete() && time.Since(mark.Since) > m.Settings.SlaveTimeout {
			return
		}
		s.joining[f.id] = joiner{}
		m.awaitMembers()
		s.joining[f.id] = joiner{m.Store.End(), m.Changes.Last()}
	}
	wakeup.Send(s.changed)
}

func (m *Master) lost(f *feed) {
	if f.streaming {
		delete(m.inSync.joining, f.id)
		wakeup.Send(m.inSync.changed)
	}
}

// electable calls visit for each slave that the controller may elect, or has elected.
func (s *inSync) electable(visit func(id int64)) {
	if s.successor != 0 {
		visit(s.successor)
		return
	}
	for _, ids := range [][]int64{s.Members, s.proposed} {
		for _, id := range ids {
			if id != s.self {
				visit(id)
			}
		}
	}
}

// awaited calls visit for each slave that must have a record before it is confirmed.
func (s *inSync) awaited(visit func(id int64)) {
	s.electable(visit)
	if s.successor != 0 {
		return
	}
	for id := range s.joining {
		visit(id)
	}
}

// awaitMembers caps the store while there is a slave to wait for.
func (m *Master) awaitMembers() {
	alone := true
	m.inSync.awaited(func(int64) { alone = false })
	switch {
	case m.stopped:
	case alone:
		m.confirmed = everything
		m.Store.Cap(false)
	case m.confirmed == everything:
		m.Store.Cap(true)
		m.confirmed = m.Store.Marks().Visible
	}
}

// confirm moves the confirm offset to the least that those awaited have, with the metadata for it.
func (m *Master) confirm(mark changes.Mark) {
	if m.confirmed == everything {
		return
	}
	least := int64(everything)
	m.inSync.awaited(func(id int64) {
		if f := m.feedOf(id); f == nil {
			least = 0
		} else {
			least = min(least, f.acked)
		}
	})
	switch {
	case least == everything:
		m.awaitMembers()
	case min(least, mark.LogEnd) > m.confirmed:
		m.confirmed = min(least, mark.LogEnd)
		m.Store.Confirm(m.confirmed)
	default:
		return
	}
	m.Grew() // the slaves want to know
}

// propose returns the set that the controller should have, if it has another.
// Until settle, it returns the same again.
func (m *Master) propose() (set body.SyncStateSet, ok bool) {
	m.change(func() {
		s := m.inSync
		if s.proposed == nil {
			if wanted := m.wanted(); !slices.Equal(wanted, slices.Sorted(slices.Values(s.Members))) {
				s.proposed = wanted
			}
		}
		set, ok = body.SyncStateSet{Members: s.proposed, Epoch: s.Epoch}, s.proposed != nil && !m.stopped
	})
	return set, ok
}

func (m *Master) wanted() []int64 {
	s, end := m.inSync, m.Store.End()
	patience := m.Settings.HAMaxTimeSlaveNotCatchup
	if !m.Settings.AllAckInSyncStateSet && m.Store.MuchHidden() { // sends that wait for nobody pile up behind it
		patience = min(patience, reviewPeriod)
	}
	keepsUp := func(f *feed) bool {
		if f == nil {
			return false
		}
		mark := m.markOf(f)
		return (f.reported >= end || time.Since(f.caughtUp) <= patience) && (mark.IsComplete() || time.Since(mark.Since) <= patience)
	}
	wanted := []int64{s.self}
	for _, id := range s.Members {
		if f := m.feedOf(id); id != s.self && (keepsUp(f) || f == nil && !s.seen[id] && time.Since(s.began) < memberGrace) {
			wanted = append(wanted, id)
		}
	}
	for id, from := range s.joining {
		if f := m.feedOf(id); !keepsUp(f) {
			delete(s.joining, id)
		} else if f.acked >= from.logEnd && m.markOf(f).Change >= from.change {
			wanted = append(wanted, id)
		}
	}
	slices.Sort(wanted)
	return wanted
}

// settle takes the controller's set. refused says that it has turned down what was proposed.
func (m *Master) settle(set body.SyncStateSet, refused bool) {
	m.change(func() {
		s := m.inSync
		if set.Epoch > s.Epoch {
			m.Log.Info("the in-sync set has changed", "members", set.Members, "was", s.Members, "setEpoch", set.Epoch)
			s.SyncStateSet, s.proposed = set, nil
			maps.DeleteFunc(s.joining, func(id int64, _ joiner) bool { return slices.Contains(set.Members, id) })
			for _, id := range set.Members {
				s.seen[id] = true
			}
			m.awaitMembers()
			wakeup.Send(s.changed)
		} else if refused {
			s.proposed = nil
		}
	})
}
