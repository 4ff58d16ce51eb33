package ha

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
)

const (
	// newsPeriod is how often a broker sends a heartbeat while its log or its condition
	// changes. The controller refuses a log that is short of what it has heard of.
	newsPeriod = 100 * time.Millisecond
	// farewellTimeout bounds the last heartbeat of a broker that stops.
	farewellTimeout = 500 * time.Millisecond
)

// beat sends heartbeats until ctx ends. Each has its own goroutine, so that a controller
// that is slow to dial delays no other.
func (m *Member) beat(ctx context.Context) {
	var sends sync.WaitGroup
	defer sends.Wait()
	regular, news := time.Tick(m.Settings.BrokerHeartbeatInterval), time.Tick(newsPeriod)
	underWay := map[string]*atomic.Int32{}
	var told summary
	for looked := time.Now(); ; {
		due := false
		select {
		case <-ctx.Done():
			return
		case <-regular:
			due = true
		case <-news:
		case <-m.news:
		}
		if due && (len(*m.controllers.Load()) == 0 || time.Since(looked) >= lookupPeriod) {
			if found := m.lookUp(ctx); len(found) > 0 {
				m.controllers.Store(&found)
			}
			looked = time.Now()
			clear(underWay)
		}
		now := m.summary()
		if !now.audible || !due && now == told {
			continue
		}
		told = now
		for _, addr := range *m.controllers.Load() {
			if underWay[addr] == nil {
				underWay[addr] = new(atomic.Int32)
			}
			if count := underWay[addr]; due || count.Load() == 0 {
				count.Add(1)
				sends.Go(func() {
					defer count.Add(-1)
					m.heartbeat(ctx, addr)
				})
			}
		}
	}
}

// summary is what makes a heartbeat worth sending before it is due.
type summary struct {
	end, confirmed            int64
	epoch, declined           int32
	audible, restarted, unfit bool
}

func (m *Member) summary() summary {
	return summary{
		m.Store.End(), m.Store.Marks().Visible, m.Epochs.Last(), m.declined.Load(), m.audible.Load(), m.restarted(), m.unfit.Load(),
	}
}

func (m *Member) heartbeat(ctx context.Context, addr string) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	// A missed one shows when the controller acts on it.
	if conn, err := m.client.Conn(ctx, addr); err == nil && m.audible.Load() {
		_ = conn.Notify(request(protocol.BrokerHeartbeat, m.report(), nil))
	}
}

// sayFarewell tells the leader where the log ends, so that its mark is exact.
func (m *Member) sayFarewell() {
	leader := m.leader.Load()
	if leader == nil || !m.audible.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), farewellTimeout)
	defer cancel()
	_ = m.call(ctx, *leader, request(protocol.BrokerHeartbeat, m.report(), nil), nil, nil) // it has the one before
}

// position returns where the log ends, how much of it is confirmed, and its last epoch or -1.
func (m *Member) position() (epoch int32, end, confirmed int64) {
	// The epochs come first, or a tail that is being cut could pass for the next epoch's.
	epochs := m.Epochs.All()
	confirmed, end = m.Store.Marks().Visible, m.Store.End()
	epochs = upTo(epochs, end) // a backup may have a newer list than log
	if len(epochs) == 0 {
		return -1, end, confirmed
	}
	return epochs[len(epochs)-1].Number, end, confirmed
}

// report makes a heartbeat. It does not wait for the disk, nor for a lock that may.
func (m *Member) report() *header.BrokerHeartbeat {
	s, seat := m.Settings, m.seat.Load()
	epoch, end, confirmed := m.position()
	h := &header.BrokerHeartbeat{
		ClusterName: m.Group.ClusterName, BrokerName: m.Group.BrokerName, BrokerAddr: m.Addr(), BrokerID: header.Some(m.self.Load()),
		Epoch: header.Some(epoch), MaxOffset: header.Some(end), ConfirmOffset: header.Some(confirmed),
		TimeoutMillis: header.Some(s.ControllerHeartbeatTimeout.Milliseconds()), ElectionPriority: header.Some(int32(s.BrokerElectionPriority)),
	}
	h.Restarted, h.Unfit = header.Some(m.restarted()), header.Some(m.unfit.Load())
	h.TermEpoch, h.DeclinedEpoch = header.Some(max(seat.Epoch, m.Epochs.Last())), header.Some(m.declined.Load())
	if !s.AllAckInSyncStateSet {
		h.Leases = header.Some(true)
	}
	h.Roster = *m.roster.text.Load()
	if seat.master != nil {
		set := seat.set.Load()
		h.InSync = joinIDs(set.Members)
		h.SetEpoch = header.Some(set.Epoch)
	}
	return h
}
