package role

// A planned change of leader in a DLedger group.
//
//  1. The leader enters HandingOver, and from then on its front end forwards requests.
//  2. The requests that were at work are committed, the services stop, and the successor gets
//     the whole log. The log closes.
//  3. The leader offers the lead. A Goddard successor first copies the consumers' offsets and the
//     services' progress. It then stands in the next term, and the old leader votes for it.
//  4. The old leader stays in the routes as the master until the new one has replaced it there.
//
// If a step fails, the leader resigns and the group holds an ordinary election.

import (
	"context"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/quorum"
	"github.com/goddard-mq/goddard/broker/internal/raft"
	"github.com/goddard-mq/goddard/protocol/dledger"
)

const (
	// successorPatience is how long a leader that stops waits for a follower to be ready.
	successorPatience = 2 * time.Second
	// transferRetry is how long a leader keeps the lead after a transfer has failed.
	transferRetry = 30 * time.Second
	// A follower takes the lead unelected only if it has copied the offsets within progressLife,
	// or has tried to for progressPatience, as when access control keeps it from them.
	progressLife, progressPatience = 10 * time.Second, 45 * time.Second
)

func (d *dledgerMode) resign(ctx context.Context) {
	d.stopping.Store(true)
	isFollowing := func(p raft.Peer) bool { return p.Following }
	began := time.Now()
	for d.Current.IsMaster() && pause(ctx, lookPeriod) {
		if time.Since(began) >= successorPatience || !slices.ContainsFunc(d.member.Report().Peers, isFollowing) {
			break
		}
	}
	_ = d.requests.Do(ctx, func() error { return nil }) // which waits for a handover that is under way
	if d.Current.IsMaster() && len(d.Settings.DLedger.Members) > 1 {
		d.Log.Info("this leader stops without handing over, since no follower is ready to lead")
	}
	d.awaitReplacement(ctx)
}

func (d *dledgerMode) handOverOnRequest(ctx context.Context, term int64, successor string) dledger.Code {
	code := dledger.LeaderTransferring
	_ = d.requests.Do(ctx, func() error { // the code says how it went
		if leader, isLeader := d.Current.Leader().(*quorum.Leader); isLeader && d.Current.IsMaster() && d.assumed.Term == term {
			code = d.handOver(leader, successor)
		}
		return nil
	})
	return code
}

func (d *dledgerMode) handOver(leader *quorum.Leader, successor string) dledger.Code {
	d.Forwarder.Elected(d.successorAddr(successor), true)
	ctx, cancel := context.WithTimeout(context.Background(), handOverPatience)
	defer cancel()
	copied, code := false, dledger.FallBehindTooMuch
	d.machine.HandOver(ctx, func() bool {
		copied = leader.AwaitCopy(ctx, successor)
		return copied
	})
	if copied {
		d.Store.Follow(true)
		code = leader.Offer(successor)
	}
	if code == dledger.OK {
		d.Log.Info("this broker has handed over, and passes requests on to the new leader", "leader", successor)
	} else {
		d.Log.Warn("the handover has failed, so the group holds an election", "successor", successor, "answer", code)
		d.nextReview = time.Now().Add(transferRetry)
	}
	d.member.Resign(d.assumed.Term, 0) // if the successor's vote has not ended the term
	return code
}

// successorAddr returns this broker's own address if it does not know the successor's.
func (d *dledgerMode) successorAddr(id string) string {
	for _, p := range d.member.Report().Peers {
		if p.ID == id && p.BrokerAddr != "" {
			return p.BrokerAddr
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), handOverPatience)
	defer cancel()
	if addr, err := d.brokerAddrOf(ctx, id, false); err == nil {
		return addr
	}
	return d.Addr()
}

func (d *dledgerMode) canLead() bool {
	f, isSlave := d.Current.Follower().(*follower)
	return isSlave && (time.Since(f.metadata.LastAdopted()) < progressLife || time.Since(f.began) >= progressPatience)
}

func (d *dledgerMode) prepareToLead() {
	if err := d.copyProgress(); err != nil {
		d.Log.Warn("this broker takes the lead with offsets that are some seconds old, so consumers may get messages again", "cause", err)
	}
}
