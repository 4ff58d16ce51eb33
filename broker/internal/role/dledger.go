package role

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/changes"
	"github.com/goddard-mq/goddard/broker/internal/mailbox"
	"github.com/goddard-mq/goddard/broker/internal/quorum"
	"github.com/goddard-mq/goddard/broker/internal/raft"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/wakeup"
	"github.com/goddard-mq/goddard/protocol/body"
)

const (
	// reviewPeriod is how often a leader looks for a member that should lead instead.
	reviewPeriod = 100 * time.Millisecond
	// failedLeadPause is how long a member that could not open its term leaves the lead to others.
	failedLeadPause = 5 * time.Second
	// listingPeriod is how often a leader checks that the name servers list it as the master.
	listingPeriod = 3 * time.Second
	// A Java leader's address is looked up at intervals in this range.
	firstLookUp, lastLookUp = 50 * time.Millisecond, 3 * time.Second
)

// dledgerMode is the mode in which the group elects its master itself. Each term that the
// member leads, and each leader that it follows, is a term of the Machine. A follower stays a
// slave while the group has no leader.
type dledgerMode struct {
	listing
	member *quorum.Member
	// stopping says that the broker wants to be rid of the lead.
	stopping atomic.Bool
	// requests run on the goroutine that changes the role.
	requests mailbox.Mailbox

	// These belong to that goroutine.
	assumed    raft.Status
	deposedAt  time.Time
	nextReview time.Time

	cancel  context.CancelFunc
	running sync.WaitGroup
}

func openDLedger(cfg Config) (_ *dledgerMode, err error) {
	d := &dledgerMode{requests: make(mailbox.Mailbox)}
	d.member, err = quorum.NewMember(quorum.Config{
		Settings: cfg.Settings, Log: cfg.Log, Store: cfg.Store, Changes: cfg.Changes, BrokerAddr: cfg.Addr,
		Fitness: d.fitness, CanLead: d.canLead, PrepareToLead: d.prepareToLead, HandOver: d.handOverOnRequest,
	})
	return d, err
}

func (d *dledgerMode) prepare(p *parts) {
	d.parts, p.port = p, d.member
	if p.Settings.GuardsReplication() {
		p.guardPort(func(ctx context.Context) ([]netip.Addr, error) {
			return p.Cluster.MemberHosts(ctx, p.Settings.DLedger.Others())
		})
	}
}

// start waits a moment for a role, so that a group that is whole takes sends once its last member has started.
func (d *dledgerMode) start() {
	var admit quorum.Admit
	if d.guard != nil {
		admit = d.guard.Admit
	}
	d.member.Start(d.Listener, d.Wire, admit)
	ctx, cancel := context.WithCancel(context.Background())
	d.cancel = cancel
	d.running.Go(func() { d.run(ctx) })
	for began := time.Now(); d.Current.State() != Slave && !d.listedAsMaster.Load(); time.Sleep(5 * time.Millisecond) {
		if time.Since(began) >= quorumPatience {
			d.Log.Warn("the DLedger group has no leader yet, and takes no sends until a majority of dLegerPeers has elected one")
			return
		}
	}
	d.Registrar.Announce()
}

func (d *dledgerMode) stop() {
	d.cancel()
	d.running.Wait()
}

// Only the group itself is believed.
func (*dledgerMode) masterRegistered(addresses) {}
func (*dledgerMode) masterStarted(addresses)    {}
func (*dledgerMode) membersChanged()            {}
func (*dledgerMode) roleChanged()               {}

func (d *dledgerMode) fitness() raft.Fitness {
	switch {
	case d.Broken() != nil:
		return raft.Broken
	case d.stopping.Load() || d.Unfit() != nil:
		return raft.Reluctant
	}
	return raft.Fit
}

func (d *dledgerMode) run(ctx context.Context) {
	for reviews := time.Tick(reviewPeriod); ; {
		d.assume(d.member.Status())
		select {
		case <-ctx.Done():
			return
		case <-d.member.Changed():
		case request := <-d.requests:
			request()
		case <-reviews:
			d.review()
		}
	}
}

func (d *dledgerMode) assume(status raft.Status) {
	last := d.assumed
	if status == last || status.Role == raft.Candidate && last.Role != raft.Leader {
		return
	}
	d.assumed = status
	if last.Role == raft.Leader {
		d.deposedAt = time.Now()
	}
	// Until it knows the next master, the Forwarder has requests wait for one. A handover has told it already.
	if d.Current.State() != HandingOver || status.Role == raft.Leader {
		d.Forwarder.Elected(d.Addr(), d.Current.IsMaster())
	}
	switch status.Role {
	case raft.Leader:
		d.lead(status.Term)
	case raft.Follower:
		d.Log.Info("this broker follows the leader of its DLedger group", "term", status.Term, "leader", status.Leader)
		d.machine.Follow(func(term *Term) Follower { return d.follow(term, status) })
	default:
		d.Log.Info("this broker no longer leads its DLedger group", "term", last.Term)
		d.machine.Vacate()
	}
}

// review is the loop's periodic work.
func (d *dledgerMode) review() {
	switch leader, isLeader := d.Current.Leader().(*quorum.Leader); {
	case d.assumed.Role == raft.Candidate && d.listedAsMaster.Load() && time.Since(d.deposedAt) >= routesPatience:
		d.registerAs(d.Settings.BrokerID)
	case isLeader && d.Current.IsMaster() && (d.stopping.Load() || !time.Now().Before(d.nextReview)):
		if successor := leader.Successor(); successor != "" {
			d.handOver(leader, successor)
		}
	}
}

func (d *dledgerMode) lead(term int64) {
	var leader *quorum.Leader
	err := d.machine.Promote(Promotion{
		Begin: func() (_ Leader, err error) {
			leader, err = d.member.Lead(term)
			return leader, err
		},
		// The topics' state version stays as it is. Java's next leader would not raise it, and
		// 5.x name servers would then keep this broker as the master.
		Commit:   func() error { return nil },
		Announce: func(ctx context.Context) { d.stayListed(ctx, leader) },
	})
	if err != nil {
		d.Log.Error("this broker was elected, and cannot lead", "error", err)
		d.member.Resign(term, failedLeadPause)
		return
	}
	d.Log.Info("this broker leads its DLedger group", "term", term, "logEnd", d.Store.End())
}

// stayListed registers again whenever a former leader has taken the master's place in the routes.
func (d *dledgerMode) stayListed(ctx context.Context, leader *quorum.Leader) {
	d.registerAs(body.MasterID)
	for pause(ctx, listingPeriod) {
		members, _ := d.Cluster.Members(ctx) // the registrar reports a name server that is down
		if len(members) > 0 && members[body.MasterID] != d.Addr() && d.Current.IsMaster() && !leader.Fenced() {
			d.Registrar.Renew()
		}
	}
}

func (d *dledgerMode) follow(term *Term, status raft.Status) Follower {
	f := newFollower(d.parts, term, status.LeaderAddr, changes.Slave{ID: d.Settings.BrokerID})
	// A Java leader holds nothing back, so its log need not wait until its address is known.
	greet := func(context.Context) error { return nil }
	if status.LeaderAddr != "" {
		d.Forwarder.Elected(status.LeaderAddr, false)
		locate := f.greeting(func(context.Context) (string, error) { return status.LeaderAddr, nil }, true)
		greet = func(ctx context.Context) error {
			_, err := locate(ctx)
			return err
		}
	}
	f.useLink(d.member.Follow(quorum.FollowerConfig{Of: status, Greet: greet, QueueEnds: f.queueEnds, Cut: f.cut}))
	f.topicsChanged = d.promptAsSlave
	f.beside = func(ctx context.Context) {
		var both sync.WaitGroup
		defer both.Wait()
		if status.LeaderAddr == "" {
			both.Go(func() { d.findJavaLeader(ctx, f, status.Leader) })
		}
		d.registerAsSlave(ctx, d.Settings.BrokerID)
	}
	return f
}

// findJavaLeader keeps asking, since the name servers may have the last master for a while.
func (d *dledgerMode) findJavaLeader(ctx context.Context, f *follower, id string) {
	for wait, warned := firstLookUp, false; ; wait = min(2*wait, lastLookUp) {
		addr, err := d.brokerAddrOf(ctx, id, true)
		if err != nil && wait == lastLookUp && ctx.Err() == nil && f.masterAddr() == "" && !warned {
			warned = true
			d.Log.Warn("cannot find the leader's broker, so topics and offsets are not copied; trying until it works", "leader", id, "cause", err)
		}
		if err == nil && addr != f.master.Load().Addr {
			f.master.Store(&addresses{Addr: addr})
			d.Forwarder.Elected(addr, false)
			wakeup.Send(f.mirrorNow)
			wakeup.Send(f.subscribeNow)
		}
		if !pause(ctx, wait) {
			return
		}
	}
}

// brokerAddrOf asks the name servers where a member serves clients. One that leads is listed
// under its own id until it has opened.
func (d *dledgerMode) brokerAddrOf(ctx context.Context, id string, leads bool) (string, error) {
	members, err := d.Cluster.Members(ctx)
	addr := members[conf.BrokerIDOf(id)]
	if addr == "" && leads {
		addr = members[body.MasterID]
	}
	if addr == "" || addr == d.Addr() {
		return "", errors.Join(err, errors.New("no name server lists that member"))
	}
	return addr, nil
}
