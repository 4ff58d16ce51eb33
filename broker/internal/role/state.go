// Package role owns the part that a broker plays in its group. A [Machine] makes every
// change of role, and [Current] shows its state to the rest of the broker.
//
// What the changes are, and how the log is copied in between, is up to a replication
// mode: fixed.go for roles that the config file gives, controller.go for those that a
// controller elects, and dledger.go for a group that elects its own master. A [Group] puts the machine and one mode together.
package role

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/appender"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/store"
)

// State is a state of the Machine.
type State int32

// The states, which the Machine explains.
const (
	Unassigned State = iota
	Slave
	ActingMaster
	Promoting
	Master
	HandingOver
)

// A Leader is a master's side of replication, for one term.
type Leader interface {
	appender.Replicator
	// Grew says that the log has more. It does not block.
	Grew()
	Status() body.HAStatus
	// HasFed reports whether a slave has begun to copy the log in this term.
	HasFed() bool
	// Fenced reports whether this master may have been replaced, and cannot find out.
	Fenced() bool
	// ChangesCopied waits until every change to the metadata is as safe as a send.
	ChangesCopied() error
	// PauseForChanges is ChangesCopied for a caller that goes on after a moment in any case.
	PauseForChanges()
	// Drain waits, up to patience, until the slaves have the whole log.
	Drain(patience time.Duration)
	// Stop ends the links and fails the waits. It may be called again.
	Stop()
}

// A Follower is a slave's side of replication, for one term.
type Follower interface {
	// Run copies from the master until ctx ends.
	Run(ctx context.Context)
	// Copied takes the queues that have grown. It does not block.
	Copied(ends []store.QueueEnd)
	Status() body.HAStatus
}

// Current is the Machine's state, for any goroutine to read. The zero value is Unassigned.
type Current struct {
	// OnChange, unless nil, is called after each change of the state. It must not block.
	OnChange func()

	state    atomic.Int32
	leader   atomic.Pointer[Leader]
	follower atomic.Pointer[Follower]
	atWork   atomic.Int64 // requests that entered while the state was Master
}

// State returns the state.
func (c *Current) State() State { return State(c.state.Load()) }

func (c *Current) enter(state State) {
	last := State(c.state.Swap(int32(state)))
	if last != state && c.OnChange != nil {
		c.OnChange()
	}
}

// IsMaster reports whether the broker serves what only a master may.
func (c *Current) IsMaster() bool { return c.State() == Master }

// IsFenced reports whether a master may have been replaced, and cannot find out.
func (c *Current) IsFenced() bool {
	leader := c.Leader()
	return leader != nil && leader.Fenced()
}

// Enter counts a request as at work until Leave, unless it reports that the broker is not
// the master. A master lets such requests finish before it hands over.
func (c *Current) Enter() bool {
	c.atWork.Add(1) // before the check, so that a handover that begins after the check sees it
	if c.IsMaster() {
		return true
	}
	c.Leave()
	return false
}

// Extend counts more work for a request that has entered.
func (c *Current) Extend() { c.atWork.Add(1) }

// Leave ends an Enter or an Extend.
func (c *Current) Leave() { c.atWork.Add(-1) }

// Leader returns nil unless a term as master is under way. That begins before the
// state is Master, and ends after.
func (c *Current) Leader() Leader {
	if leader := c.leader.Load(); leader != nil {
		return *leader
	}
	return nil
}

// Follower returns nil unless a term as slave is under way.
func (c *Current) Follower() Follower {
	if follower := c.follower.Load(); follower != nil {
		return *follower
	}
	return nil
}

// IsSoleSource reports whether the broker is a master from which no slave has copied in this term.
func (c *Current) IsSoleSource() bool {
	leader := c.Leader()
	return leader != nil && !leader.HasFed()
}

// Appended tells a master's links that the log has grown. It does not block.
func (c *Current) Appended() {
	if leader := c.Leader(); leader != nil {
		leader.Grew()
	}
}

// PauseForChanges gives a master's slaves a moment to copy the changes to its metadata.
func (c *Current) PauseForChanges() {
	if leader := c.Leader(); leader != nil {
		leader.PauseForChanges()
	}
}

// Grew tells a slave which queues have grown. It does not block.
func (c *Current) Grew(ends []store.QueueEnd) {
	if follower := c.Follower(); follower != nil {
		follower.Copied(ends)
	}
}
