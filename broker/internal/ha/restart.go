package ha

// A broker that has restarted may have less than it had: it may have been restored from a
// backup, been wiped, or lost a tail in a power cut. It cannot tell. So it never leads again
// in the epoch in which it went down, where it would write other bytes at offsets that its
// slaves hold. Until the controller names another master or none, it sends no heartbeat,
// which is the only way to make Java's controller end an epoch.
//
// Goddard's controller then elects no broker that is short. Java's knows nothing of that, so
// a broker that is elected after a restart first asks the others how much they have.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/goddard-mq/goddard/internal/wakeup"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// restarted reports whether the broker has neither led nor copied from a master since it started.
func (m *Member) restarted() bool { return !m.Epochs.current.Load() }

// breakSilence lets heartbeats begin, once this broker is not the master of an epoch that is over.
func (m *Member) breakSilence(ctx context.Context) error {
	term, err := m.lookUpTerm(ctx)
	if err == nil && term.Master == term.Self {
		ended := term.Epoch
		h := header.ElectMaster{BrokerGroup: m.Group, BrokerID: header.AnyBroker, EndedEpoch: header.Some(ended)}
		if err := m.ask(ctx, protocol.ControllerElectMaster, &h, nil, nil, nil); err != nil && !isVerdict(err) {
			return err
		}
		term, err = m.lookUpTerm(ctx)
		if err == nil && term.Epoch == ended {
			return fmt.Errorf("it still names this broker as the master of epoch %d, which is over", ended)
		}
	}
	if err != nil && codeOf(err) != protocol.ControllerBrokerMetadataNotExist {
		return err
	}
	m.audible.Store(true)
	wakeup.Send(m.news)
	return nil
}

// A peer is another broker of the group, with the last epoch and the end of its log.
type peer struct {
	body.Replica
	epoch int32
	end   int64
}

// fullestPeer returns the broker with the most, among those that answer and have at least
// this log and spare more bytes. Its ID is 0 if there is none.
func (m *Member) fullestPeer(ctx context.Context, spare int64) (peer, error) {
	replicas, err := m.replicas(ctx)
	if err != nil {
		return peer{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, seekTimeout)
	defer cancel()
	peers := make([]peer, len(replicas))
	var calls sync.WaitGroup
	for i, replica := range replicas {
		if replica.ID != m.self.Load() && replica.Addr != m.Addr() && !isSuperseded(replica, replicas) {
			calls.Go(func() { peers[i] = m.askPeer(ctx, replica) })
		}
	}
	calls.Wait()
	epoch, end, _ := m.position()
	peers = slices.DeleteFunc(peers, func(p peer) bool { return p.ID == 0 || p.epoch < epoch || p.end < end+spare })
	if len(peers) == 0 {
		return peer{}, nil
	}
	return slices.MaxFunc(peers, func(a, b peer) int { return cmp.Or(cmp.Compare(a.epoch, b.epoch), cmp.Compare(a.end, b.end)) }), nil
}

// isSuperseded reports whether the broker at a replica's address has another id now, as one
// has that was wiped. A broker's answer does not say which id it has.
func isSuperseded(replica body.Replica, all []body.Replica) bool {
	return !replica.Alive && slices.ContainsFunc(all, func(other body.Replica) bool {
		return other.Addr == replica.Addr && (other.Alive || other.ID > replica.ID)
	})
}

// askPeer returns the zero peer for one that does not answer.
func (m *Member) askPeer(ctx context.Context, replica body.Replica) peer {
	conn, err := remoting.Dial(ctx, replica.Addr, m.wire, nil)
	if err != nil {
		return peer{}
	}
	defer conn.Close() //nolint:errcheck // it was only asked a question
	var cache body.EpochCache
	if err := call(ctx, conn, request(protocol.GetBrokerEpochCache, nil, nil), nil, &cache); err != nil || cache.BrokerName != m.Group.BrokerName {
		return peer{}
	}
	p := peer{replica, -1, cache.MaxOffset}
	for _, epoch := range cache.Epochs {
		if epoch.StartOffset <= p.end {
			p.epoch = epoch.Epoch
		}
	}
	return p
}

// yield passes a term that this broker has not begun to a peer that has all of its log and
// spare more bytes. It returns nil if there is none, or if the controller finds it unfit.
// A controller elects only from the in-sync set, so the peer first joins term's.
func (m *Member) yield(ctx context.Context, term *Term, spare int64) error {
	to, err := m.fullestPeer(ctx, spare)
	if err != nil || to.ID == 0 {
		return err
	}
	if !slices.Contains(term.InSync.Members, to.ID) {
		h := header.AlterSyncStateSet{BrokerName: m.Group.BrokerName, MasterBrokerID: term.Self, MasterEpoch: term.Epoch}
		wanted := body.SyncStateSet{Members: []int64{term.Self, to.ID}, Epoch: term.InSync.Epoch}
		m.remember(m.roster.ids, wanted.Members)
		if err := m.ask(ctx, protocol.ControllerAlterSyncStateSet, &h, &wanted, nil, &term.InSync); err != nil {
			return fmt.Errorf("broker %d has more of the log, and cannot be given the term: %w", to.ID, err)
		}
	}
	switch err := m.nominate(ctx, []int64{to.ID}); {
	case err == nil:
		m.Log.Warn("this broker was elected, and has passed the term to another", "to", to.ID, "itsLogEnd", to.end, "logEnd", m.Store.End())
		return errors.New("the term has been passed on")
	case !isVerdict(err):
		return err
	}
	return nil
}
