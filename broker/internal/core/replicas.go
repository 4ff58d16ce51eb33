package core

import (
	"github.com/goddard-mq/goddard/broker/internal/appender"
	"github.com/goddard-mq/goddard/broker/internal/delay"
	"github.com/goddard-mq/goddard/broker/internal/mirror"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/timer"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/store"
)

// Replication is what operations need of a *role.Group.
type Replication interface {
	Status() body.HAStatus
	BrokerID() int64
	Epochs() ([]body.EpochEntry, error)
	Leading() (leading bool, startEnd int64)

	MasterStarted(addr, haAddr string)
	MembersChanged()
	RoleChanged()
	CopyProgress() error

	ServeChanges(poll *mirror.Poll, owner any, answer func(*mirror.Batch, error))
	ChangesCopied() error
	SpreadDeletions()
}

// Replicas is what the brokers of a group, their name servers and their controller ask of each other.
type Replicas struct {
	gate
	store       *store.Store
	appender    *appender.Appender
	offsets     *offsets.Table
	delays      *delay.Levels
	timers      *timer.Timers
	deletions   *mirror.Deletions
	replication Replication
}

func newReplicas(cfg Config, g gate) *Replicas {
	return &Replicas{
		gate: g, store: cfg.Store, appender: cfg.Appender, offsets: cfg.Offsets, delays: cfg.Delays, timers: cfg.Timers,
		deletions: cfg.Deletions, replication: cfg.Replication,
	}
}

// copiedProgress reads some progress, and returns it once the slaves have the records
// behind it, since Java's slave believes it at once.
func copiedProgress[P any](r *Replicas, c *Caller, read func() P) (progress P, err error) {
	if err := r.admitAnyUser(c); err != nil {
		return progress, err
	}
	progress = read()
	if err := r.appender.WaitConfirmed(); err != nil {
		return progress, protocol.Errorf(protocol.SystemError, "the progress may rest on records that a failover would lose: %v", err)
	}
	_ = r.appender.WaitCopied() // without a controller, a slave that lags must still hear of it
	return progress, nil
}

// ConsumerOffsets returns every group's offsets.
func (r *Replicas) ConsumerOffsets(c *Caller) (*body.OffsetTable, error) {
	return copiedProgress(r, c, r.offsets.All)
}

// DelayOffsets returns the saved progress of the delay levels, which nobody may change.
func (r *Replicas) DelayOffsets(c *Caller) (*body.DelayOffsets, error) {
	return copiedProgress(r, c, r.delays.Saved)
}

// TimerCheckpoint returns the progress of timers, as in their file.
func (r *Replicas) TimerCheckpoint(c *Caller) ([]byte, error) {
	return copiedProgress(r, c, r.timers.Checkpoint)
}

// TimerMetrics returns the counts of timer messages that wait.
func (r *Replicas) TimerMetrics(c *Caller) (*body.TimerMetrics, error) {
	if err := r.admitAnyUser(c); err != nil {
		return nil, err
	}
	return r.timers.Metrics(), nil
}

// Status describes the broker's replication links.
func (r *Replicas) Status(c *Caller) (body.HAStatus, error) {
	if err := r.admitAnyUser(c); err != nil {
		return body.HAStatus{}, err
	}
	return r.replication.Status(), nil
}

// Epochs returns which master wrote which stretch of the log.
func (r *Replicas) Epochs(c *Caller) (*body.EpochCache, error) {
	if err := r.admitAnyUser(c); err != nil {
		return nil, err
	}
	end := r.store.End()
	epochs, err := r.replication.Epochs()
	cfg := r.settings.Get()
	return &body.EpochCache{
		ClusterName: cfg.BrokerClusterName, BrokerName: cfg.BrokerName, BrokerID: r.replication.BrokerID(), Epochs: epochs, MaxOffset: end,
	}, err
}

// Master is how a master is reached, and where its log ended when it started.
type Master struct {
	Addr, HAAddr string
	StartEnd     int64
}

// AsMaster describes this broker to a slave, or returns nil if it is no master.
func (r *Replicas) AsMaster(c *Caller) (*Master, error) {
	if err := r.admitToManage(c); err != nil {
		return nil, err
	}
	leading, startEnd := r.replication.Leading()
	if !leading {
		return nil, nil
	}
	cfg := r.settings.Get()
	return &Master{cfg.Addr(), cfg.HAAddr(), startEnd}, nil
}

// MasterStarted takes the greeting of a master that has just started, with a log that ends at logEnd.
func (r *Replicas) MasterStarted(c *Caller, addr, haAddr string, logEnd int64) error {
	return r.notice(c, func(g Replication) {
		g.MasterStarted(addr, haAddr)
		r.timers.MasterReturns(logEnd)
	})
}

// MembersChanged takes a name server's notice that the group's lowest broker id is another.
func (r *Replicas) MembersChanged(c *Caller) error { return r.notice(c, Replication.MembersChanged) }

// RoleChanged takes a controller's notice that the group has another master.
func (r *Replicas) RoleChanged(c *Caller) error { return r.notice(c, Replication.RoleChanged) }

// CopyProgress has a slave copy its master's progress now.
func (r *Replicas) CopyProgress(c *Caller) error {
	if err := r.admitToManage(c); err != nil {
		return err
	}
	return r.replication.CopyProgress()
}

func (r *Replicas) notice(c *Caller, take func(Replication)) error {
	if err := r.admitToManage(c); err != nil {
		return err
	}
	take(r.replication)
	return nil
}

// Deletions lists what this broker has deleted, for another of its group.
func (r *Replicas) Deletions(c *Caller, proof *mirror.LogProof) (*mirror.DeletionList, error) {
	if err := r.admitAnyUser(c); err != nil {
		return nil, err
	}
	return r.deletions.List(proof), nil
}

// Changes takes a slave's poll for changes to the metadata. Unless it returns an error,
// it calls answer once, perhaps later and on another goroutine.
func (r *Replicas) Changes(c *Caller, poll *mirror.Poll, answer func(*mirror.Batch, error)) error {
	if err := r.admitToManage(c); err != nil {
		return err
	}
	r.replication.ServeChanges(poll, c.Client, answer)
	return nil
}

// awaitCopies takes the result of a change to the metadata, and returns once the change is
// as safe as an acknowledged send. A request that changed nothing waits too, since it may
// repeat one that failed here.
func awaitCopies(replication Replication, err error) error {
	if err != nil {
		return err
	}
	if err := replication.ChangesCopied(); err != nil {
		return protocol.Errorf(protocol.SystemError, "the change was made on this broker, but a failover could still undo it: %v; ask again", err)
	}
	return nil
}
