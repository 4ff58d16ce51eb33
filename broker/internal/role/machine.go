package role

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/appender"
	"github.com/goddard-mq/goddard/broker/internal/mailbox"
	"github.com/goddard-mq/goddard/protocol/message"
)

const (
	// drainPatience is how long a master that stops lets its slaves catch up.
	drainPatience = 2 * time.Second
	// promotionRetry is the pause before a promotion that failed is tried again.
	promotionRetry = 100 * time.Millisecond
)

// Store is what the Machine needs of a *store.Store.
type Store interface {
	// Follow closes the log to the broker's own appends, or opens it.
	Follow(following bool)
	End() int64
}

// Appender is what the Machine needs of an *appender.Appender.
type Appender interface {
	Lead(appender.Replicator)
	Escape(send func([]*message.Record) error)
	Follow()
}

// Services is the work that a broker does unasked, such as delivering delayed messages.
type Services interface {
	// Reload forgets all but what is stored. The services are not running.
	Reload(State) error
	// Rewind takes back the progress that rests on the log from an offset on, before that
	// is cut off. The services are not running.
	Rewind(logOffset int64) error
	// Start runs those that a state has. stop ends them, and saves their progress.
	Start(State) (stop func() error)
}

// MachineConfig is all that a Machine acts on.
type MachineConfig struct {
	Log      *slog.Logger
	Current  *Current
	Store    Store
	Appender Appender
	Services Services
	// Escape stores an acting master's records with another group.
	Escape func([]*message.Record) error
}

// A Machine makes every change of role, on one goroutine. It does no I/O of its own.
//
//	HandingOver
//	    ▲
//	    │ HandOver
//	    │        Lead                                Follow               Act
//	  Master ◄────────── Unassigned ──────────────────────────► Slave ◄───────► ActingMaster
//	    ▲                    │                                  │   ▲
//	    │ the log is         │ Promote                          └───┘
//	    │ confirmed          ▼                                   Cut
//	    └─────────────── Promoting
//
//	State         Appends go to      Services that run
//	Unassigned    nowhere            none
//	Slave         nowhere            the timer wheel, which is filled and delivers nothing
//	ActingMaster  another group      delay levels and timers
//	Promoting     nowhere            none; slaves connect, and confirm the log
//	Master        the log            all
//	HandingOver   the log            all, until the requests at work have finished; no more begin
//
// A broker whose config file makes it master takes Lead, once, at its start: its
// services have just been loaded from a log that no failover will cut. An elected one
// takes Promote, and waits until the in-sync set has the whole log, since the services
// work out their state from what is visible.
//
// Lead, Promote and Follow each begin a [Term], and from any state they first end the
// one before, which leaves the machine Unassigned. Ending a term cancels its goroutines,
// fails the sends that wait for copies, and stops the services. Cut and Act stay within a
// slave's term, and stop and restart the services around their change.
//
// These hold throughout:
//
//   - The log takes the broker's own appends only in the states Master and HandingOver.
//   - No service runs while the log is cut, and each is reloaded before it runs again.
//   - A master that is deposed stops its Leader before its services, so they save no
//     progress whose records the next master may lack. One that hands over or is shut down
//     stops its services first, and lets its slaves copy what they wrote.
//   - What a term asks for after it has ended does not happen.
//
// The machine stores nothing. After a crash the mode tells it the role again, and the
// services resume from their own files and the log.
type Machine struct {
	cfg     MachineConfig
	changes mailbox.Mailbox
	done    chan struct{} // closed when the goroutine has ended
	term    atomic.Pointer[Term]

	// These belong to the goroutine.
	started      bool
	stopServices func() error // nil while none runs
}

// NewMachine returns a Machine that is Unassigned. Its methods are for one caller at a
// time, and none may follow Stop.
func NewMachine(cfg MachineConfig) *Machine {
	m := &Machine{cfg: cfg, changes: make(mailbox.Mailbox), done: make(chan struct{})}
	m.term.Store(newTerm(m))
	go func() {
		defer close(m.done)
		for change := range m.changes {
			if change == nil {
				return
			}
			change()
		}
	}()
	return m
}

// do runs a change on the machine's goroutine, unless ctx ends before it begins.
func (m *Machine) do(ctx context.Context, change func() error) error {
	ran := false
	err := m.changes.Do(ctx, func() error {
		if err := ctx.Err(); err != nil { // it ended while the goroutine was busy
			return err
		}
		ran = true
		return change()
	})
	if !ran {
		return errTermEnded
	}
	return err
}

// Start lets services and terms' goroutines run. Until then a change only sets the state,
// so that a broker has its role before name servers and clients hear of it.
func (m *Machine) Start() {
	_ = m.do(context.Background(), func() error { // it cannot fail
		m.started = true
		m.startWork()
		return nil
	})
}

// Lead makes a broker that has just started the master. announce runs once it is at work.
func (m *Machine) Lead(leader Leader, announce func(context.Context)) {
	_ = m.nextTerm(func(t *Term) error { // it cannot fail
		m.attach(leader)
		m.openLog()
		t.work = announce
		return nil
	})
}

// A Promotion is a mode's part in making an elected broker the master.
type Promotion struct {
	// Begin readies the log for the new term. If it fails, the machine stays Unassigned.
	Begin func() (Leader, error)
	// Commit runs just before the log opens. If it fails, it is tried again.
	Commit func() error
	// Announce runs once the broker is the master.
	Announce func(context.Context)
}

// Promote begins an elected master's term. It returns in the state Promoting.
func (m *Machine) Promote(p Promotion) error {
	return m.nextTerm(func(t *Term) error {
		leader, err := p.Begin()
		if err != nil {
			return err
		}
		m.attach(leader)
		m.cfg.Current.enter(Promoting)
		t.work = func(ctx context.Context) {
			if m.finishPromotion(ctx, leader, p.Commit) {
				p.Announce(ctx)
			}
		}
		return nil
	})
}

// finishPromotion runs on the term's goroutine, and reports false if the term ended first.
func (m *Machine) finishPromotion(ctx context.Context, leader Leader, commit func() error) bool {
	open := func() error {
		if err := m.cfg.Services.Reload(Master); err != nil {
			return err
		}
		if err := commit(); err != nil {
			return err
		}
		m.openLog()
		m.stopServices = m.cfg.Services.Start(Master)
		return nil
	}
	for {
		err := leader.Confirmed(m.cfg.Store.End())
		if err == nil {
			err = m.do(ctx, open)
		}
		if err == nil {
			return true
		}
		if ctx.Err() == nil {
			m.cfg.Log.Warn("this master takes no sends yet", "cause", err)
		}
		if !pause(ctx, promotionRetry) {
			return false
		}
	}
}

// Follow begins a slave's term, with the Follower that begin makes for it.
func (m *Machine) Follow(begin func(*Term) Follower) {
	_ = m.nextTerm(func(t *Term) error { // it cannot fail
		m.cfg.Store.Follow(true)
		follower := begin(t)
		m.cfg.Current.follower.Store(&follower)
		m.cfg.Current.enter(Slave)
		t.work = follower.Run
		return nil
	})
}

// Stop ends the term, and the machine. The state stays as it was, for the requests
// that are still being answered.
func (m *Machine) Stop() error {
	m.term.Load().cancel()
	err := m.do(context.Background(), func() error { return m.endTerm(false) })
	m.changes <- nil
	<-m.done
	return err
}

func (m *Machine) nextTerm(begin func(*Term) error) error {
	m.term.Load().cancel() // which hurries a change that the old term is making
	return m.do(context.Background(), func() error {
		if err := m.endTerm(true); err != nil {
			m.cfg.Log.Error("the last role did not end cleanly", "error", err)
		}
		m.cfg.Current.enter(Unassigned)
		t := newTerm(m)
		m.term.Store(t)
		if err := begin(t); err != nil {
			return err
		}
		if m.started {
			m.startWork()
		}
		return nil
	})
}

func (m *Machine) attach(leader Leader) {
	m.cfg.Current.leader.Store(&leader)
	m.cfg.Appender.Lead(leader)
}

func (m *Machine) openLog() {
	m.cfg.Store.Follow(false)
	m.cfg.Current.enter(Master)
}

func (m *Machine) startWork() {
	switch m.cfg.Current.State() {
	case Master:
		m.stopServices = m.cfg.Services.Start(Master)
	case Slave:
		_ = m.restartServices(Slave, nil) // only a change can fail it
	}
	m.term.Load().start()
}

// restartServices stops a slave's services, makes a change if there is one, and starts
// those of a state.
func (m *Machine) restartServices(state State, change func() error) (err error) {
	if err := m.haltServices(); err != nil {
		m.cfg.Log.Error("cannot save the progress of delays and timers", "error", err)
	}
	m.cfg.Current.enter(state)
	m.cfg.Appender.Follow()
	if change != nil {
		err = change()
	}
	if failed := m.cfg.Services.Reload(state); failed != nil {
		m.cfg.Log.Error("cannot load the state of delays and timers", "error", failed)
		return err
	}
	if state == ActingMaster {
		m.cfg.Appender.Escape(m.cfg.Escape)
	}
	m.stopServices = m.cfg.Services.Start(state)
	return err
}

func (m *Machine) haltServices() error {
	stop := m.stopServices
	m.stopServices = nil
	if stop == nil {
		return nil
	}
	return stop()
}

// endTerm ends a term that has been cancelled. If not deposed, the broker is stopping.
func (m *Machine) endTerm(deposed bool) error {
	defer m.cfg.Appender.Follow()
	current := m.cfg.Current
	leader := current.Leader()
	if current.State() == Promoting {
		leader.Stop() // which ends the wait for the in-sync set
	}
	m.term.Load().running.Wait()
	if leader == nil {
		current.follower.Store(nil)
		return m.haltServices()
	}
	defer current.leader.Store(nil)
	if deposed {
		m.depose(leader)
		return nil
	}
	return m.retire(leader)
}

func (m *Machine) depose(leader Leader) {
	m.cfg.Current.enter(Unassigned)
	m.cfg.Store.Follow(true)
	leader.Stop()
	if err := m.haltServices(); err != nil {
		m.cfg.Log.Info("some progress was not saved, and the next master will do that work again", "cause", err)
	}
}

func (m *Machine) retire(leader Leader) error {
	err := m.haltServices()
	leader.Drain(drainPatience)
	leader.Stop()
	if errors.Is(err, appender.ErrCopyTimeout) || errors.Is(err, appender.ErrDeposed) {
		m.cfg.Log.Warn("some progress was not saved, and that work will be done again", "cause", err)
		return nil
	}
	return err
}
