package ha

import (
	"math"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/appender"
	"github.com/goddard-mq/goddard/broker/internal/changes"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/wakeup"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
)

// MaxLinks limits the connections to the replication port.
const MaxLinks = 64

const everything = math.MaxInt64

// drainStep is how often a master that is leaving looks whether its slaves have caught up.
const drainStep = 2 * time.Millisecond

// Master feeds slaves, and knows how far their copies reach.
type Master struct {
	Replica
	feeds   atomic.Pointer[[]*feed]   // replaced under mu
	lease   atomic.Pointer[time.Time] // its end; replaced under mu
	fed     atomic.Bool
	running sync.WaitGroup

	mu      sync.Mutex
	stopped bool
	parked  []parked // by deadline
	alarm   *time.Timer
	// offered is how far the log may have reached any slave. No report counts beyond it.
	offered int64
	// strangers are the last reports from past the log's end. Those slaves hold
	// other bytes than ours, also once the log has grown past them.
	strangers []int64
	confirmed int64 // no failover cuts the log before this
	overdue   int64 // the furthest end for which a wait has timed out
	inSync    *inSync
}

type parked struct {
	end      int64
	change   int64 // the number of a change to the metadata that it waits for too, or 0
	isSend   bool  // otherwise it waits only to be confirmed
	deadline time.Time
	done     func(error)
}

// Lead starts a term as master. term is zero outside controller mode.
func Lead(r Replica, term Term) *Master {
	m := &Master{Replica: r, offered: r.Store.End(), confirmed: everything}
	m.feeds.Store(new([]*feed))
	m.lease.Store(new(time.Time))
	defer r.Changes.Lead(m.marksMoved)
	if r.Epochs != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.inSync = newInSync(term)
		m.awaitMembers()
	}
	return m
}

// Stop ends the links, and fails the waits. The store stays capped where it is.
func (m *Master) Stop() {
	m.mu.Lock()
	if !m.stopped {
		m.Changes.Follow()
	}
	m.stopped = true
	m.lease.Store(new(time.Time))
	if m.inSync != nil {
		m.confirmed = min(m.confirmed, m.Store.End())
		m.Store.Cap(true)
	}
	left := m.parked
	if m.parked = nil; m.alarm != nil {
		m.alarm.Stop()
	}
	m.mu.Unlock()
	for _, f := range *m.feeds.Load() {
		f.close()
	}
	for _, p := range left {
		p.done(appender.ErrDeposed)
	}
	m.running.Wait()
}

// HasFed reports whether a slave has begun to copy the log in this term.
func (m *Master) HasFed() bool { return m.fed.Load() }

// Grew says that the log has more. It does not block.
func (m *Master) Grew() {
	for _, f := range *m.feeds.Load() {
		wakeup.Send(f.wake)
	}
}

func (m *Master) admit(conn net.Conn) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	feeds := *m.feeds.Load()
	if len(feeds) >= MaxLinks {
		m.Log.Warn("a connection to the replication port was refused: too many are open", "peer", conn.RemoteAddr(), "limit", MaxLinks)
	}
	if m.stopped || len(feeds) >= MaxLinks {
		return false
	}
	f := newFeed(m, conn)
	feeds = append(slices.Clip(feeds), f)
	m.feeds.Store(&feeds)
	m.running.Go(func() {
		f.run()
		m.change(func() {
			rest := slices.DeleteFunc(slices.Clone(*m.feeds.Load()), func(other *feed) bool { return other == f })
			if m.feeds.Store(&rest); m.inSync != nil {
				m.lost(f)
			}
		})
	})
	return true
}

// change runs under mu something that may end waits, and then answers them.
func (m *Master) change(apply func()) {
	m.mu.Lock()
	apply()
	if m.stopped {
		m.mu.Unlock()
		return
	}
	mark := m.sharedMark()
	m.confirm(mark)
	var ready []parked
	copied := m.copied(mark)
	m.parked = slices.DeleteFunc(m.parked, func(p parked) bool {
		met := m.meets(&p, copied, mark)
		if met {
			ready = append(ready, p)
		}
		return met
	})
	m.mu.Unlock()
	for _, p := range ready {
		p.done(nil)
	}
}

func (m *Master) meets(p *parked, copied int64, mark changes.Mark) bool {
	if !p.isSend {
		return p.end <= m.confirmed && p.change <= mark.Change
	}
	return p.end <= copied && (p.end <= m.confirmed || !m.Settings.AllAckInSyncStateSet && m.leased())
}

// Waits reports whether a send may have to wait for a slave.
func (m *Master) Waits() bool {
	s := m.Settings
	if s.EnableControllerMode {
		return s.AllAckInSyncStateSet || s.InSyncReplicas > 1 || !m.leased()
	}
	return s.BrokerRole == conf.SyncMaster && (s.InSyncReplicas > 1 || m.lowersNeed() && s.MinInSyncReplicas > 1)
}

func (m *Master) lowersNeed() bool {
	s := m.Settings
	return s.EnableAutoInSyncReplicas && s.EnableSlaveActingMaster && !s.EnableControllerMode
}

// Ready refuses a send before it is stored, if the master is fenced and in the modes in which Java does.
func (m *Master) Ready() error {
	if m.Fenced() {
		return appender.NotStored(appender.ErrFenced)
	}
	s := m.Settings
	if s.EnableControllerMode && s.MinInSyncReplicas <= 1 || !s.EnableControllerMode && (!s.EnableSlaveActingMaster || !m.Waits()) {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	have, need := m.near(m.Store.End()), m.need()
	if m.inSync != nil {
		have, need = len(m.inSync.Members), s.MinInSyncReplicas
	}
	if have < need {
		return protocol.Errorf(protocol.SystemError, "in-sync replicas not enough: %d are in sync, and a send needs %d", have, need)
	}
	return nil
}

// near counts the copies that are close enough to an offset to be waited for, the master's included.
func (m *Master) near(end int64) int {
	n := 1
	for _, f := range *m.feeds.Load() {
		if f.votes() && end-f.reported < m.Settings.HAMaxGapNotInSync {
			n++
		}
	}
	return n
}

// need is how many copies a send takes, unless it takes the whole in-sync set.
func (m *Master) need() int {
	s := m.Settings
	if m.lowersNeed() {
		return max(min(s.InSyncReplicas, m.near(m.Store.End())), s.MinInSyncReplicas)
	}
	return s.InSyncReplicas
}

// copied returns the offset up to which the log has as many copies as a send needs.
func (m *Master) copied(mark changes.Mark) int64 {
	if m.inSync != nil && m.Settings.AllAckInSyncStateSet {
		if len(m.inSync.Members) < m.Settings.MinInSyncReplicas {
			return 0
		}
		return everything // the rest is in confirmed
	}
	slaves := m.need() - 1
	if slaves <= 0 {
		return everything
	}
	acks := make([]int64, 0, 8)
	for _, f := range *m.feeds.Load() {
		if f.votes() {
			acks = append(acks, f.acked)
		}
	}
	if len(acks) < slaves {
		return 0
	}
	slices.Sort(acks)
	return min(acks[len(acks)-slaves], mark.LogEnd)
}

// Await calls done once: with nil when the log has, up to end, the copies that a
// send needs, or with one of package appender's reasons why it has not. done must not block,
// and may be called before Await returns. The caller bounds how many wait.
func (m *Master) Await(end int64, done func(error)) {
	m.park(parked{end: end, isSend: true, done: done})
}

// Copied is Await for the broker's own records, and for a caller that can wait.
// As on Java, those go on with fewer copies than a send needs, if no failover can lose them.
func (m *Master) Copied(end int64) error {
	switch {
	case !m.Waits():
		return nil
	case m.inSync != nil && m.Settings.AllAckInSyncStateSet:
		return m.Confirmed(end)
	}
	if err := m.wait(parked{end: end, isSend: true}); m.inSync != nil {
		return err
	}
	return nil
}

// Confirmed waits until no failover will cut the log back before end.
func (m *Master) Confirmed(end int64) error { return m.wait(parked{end: end}) }

func (m *Master) wait(p parked) error {
	result := make(chan error, 1)
	p.done = func(err error) { result <- err }
	m.park(p)
	return <-result
}

func (m *Master) park(p parked) {
	var err error
	m.mu.Lock()
	switch mark := m.sharedMark(); {
	case !p.isSend && p.end <= m.confirmed && p.change == 0:
	// A send comes here only after its sync, which a handover does not wait for.
	case m.stopped && m.inSync != nil && m.inSync.successor != 0 && p.isSend && p.end <= min(m.confirmed, m.copied(mark)):
	case m.stopped:
		err = appender.ErrDeposed
	case m.meets(&p, m.copied(mark), mark):
	case m.inSync == nil && m.near(p.end) < m.need():
		err = appender.ErrNoSlave
	default:
		p.deadline = time.Now().Add(m.Settings.SlaveTimeout)
		if m.parked = append(m.parked, p); m.alarm == nil {
			m.alarm = time.AfterFunc(m.Settings.SlaveTimeout, m.expire)
		}
		m.mu.Unlock()
		return
	}
	m.mu.Unlock()
	p.done(err)
}

func (m *Master) expire() {
	m.mu.Lock()
	now, n := time.Now(), 0
	for n < len(m.parked) && !m.parked[n].deadline.After(now) {
		n++
	}
	late := slices.Clone(m.parked[:n])
	for _, p := range late {
		m.overdue = max(m.overdue, p.end)
	}
	if m.parked = slices.Delete(m.parked, 0, n); len(m.parked) > 0 {
		m.alarm.Reset(m.parked[0].deadline.Sub(now))
	} else {
		m.alarm = nil
	}
	m.mu.Unlock()
	// The status of a timeout tells a client that its message is stored.
	mayBeReplaced := m.inSync != nil && !m.leased()
	for _, p := range late {
		if p.isSend && mayBeReplaced {
			p.done(appender.ErrFenced)
		} else {
			p.done(appender.ErrCopyTimeout)
		}
	}
}

// Drain waits, up to patience, until every slave that is in step has the whole log.
func (m *Master) Drain(patience time.Duration) {
	behind := func() bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		end := m.Store.End()
		return slices.ContainsFunc(*m.feeds.Load(), func(f *feed) bool {
			return f.streaming && f.reported < end && end-f.reported < m.Settings.HAMaxGapNotInSync
		})
	}
	for deadline := time.Now().Add(patience); behind() && time.Now().Before(deadline); {
		time.Sleep(drainStep)
	}
}

// Status describes the links.
func (m *Master) Status() body.HAStatus {
	m.mu.Lock()
	defer m.mu.Unlock()
	status := body.HAStatus{Master: true, MasterEnd: m.Store.End(), Slaves: []body.SlaveLink{}}
	for _, f := range *m.feeds.Load() {
		if !f.streaming {
			continue
		}
		link := body.SlaveLink{
			Addr: f.conn.RemoteAddr().String(), Acked: f.reported, Lag: status.MasterEnd - f.reported,
			BytesPerSecond: f.meter.perSecond(), Sent: f.sent,
		}
		if link.InSync = link.Lag < m.Settings.HAMaxGapNotInSync; m.inSync != nil {
			link.InSync = slices.Contains(m.inSync.Members, f.id)
		}
		if status.Slaves = append(status.Slaves, link); link.InSync {
			status.InSyncSlaves++
		}
	}
	return status
}
