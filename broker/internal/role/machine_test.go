package role

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/appender"
	"github.com/goddard-mq/goddard/protocol/message"
)

// world is everything that a Machine acts on. It writes down what is done to it.
type world struct {
	*Machine
	t       *testing.T
	current Current

	mu        sync.Mutex
	events    []string
	reloadErr error
	stopErr   error
}

func withMachine(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t}
		w.Machine = NewMachine(MachineConfig{
			Log: slog.New(slog.DiscardHandler), Current: &w.current, Store: fakeStore{w}, Appender: fakeAppender{w}, Services: fakeServices{w},
		})
		test(w)
	})
}

func (w *world) note(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events = append(w.events, fmt.Sprintf(format, args...))
}

// take returns what has happened since the last call, once nothing more happens.
func (w *world) take() []string {
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	events := w.events
	w.events = nil
	return events
}

func (w *world) expect(state State, events ...string) {
	w.t.Helper()
	assert.Equal(w.t, events, w.take())
	assert.Equal(w.t, state, w.current.State())
}

func name(state State) string {
	return [...]string{"unassigned", "slave", "acting", "promoting", "master"}[state]
}

type fakeStore struct{ *world }

func (s fakeStore) Follow(following bool) { s.note("log closed: %t", following) }
func (fakeStore) End() int64              { return 100 }

type fakeAppender struct{ *world }

func (a fakeAppender) Lead(appender.Replicator)             { a.note("appends: log") }
func (a fakeAppender) Escape(func([]*message.Record) error) { a.note("appends: escape") }
func (a fakeAppender) Follow()                              { a.note("appends: none") }

type fakeServices struct{ *world }

func (fakeServices) Rewind(int64) error { return nil }

func (s fakeServices) Reload(state State) error {
	s.note("reload as %s", name(state))
	return s.reloadErr
}

func (s fakeServices) Start(state State) func() error {
	s.note("services start as %s", name(state))
	return func() error {
		s.note("services stop")
		return s.stopErr
	}
}

type fakeLeader struct {
	Leader
	w         *world
	confirmed chan struct{}
	stopped   chan struct{}
	stop      sync.Once
}

func (w *world) newLeader() *fakeLeader {
	return &fakeLeader{w: w, confirmed: make(chan struct{}), stopped: make(chan struct{})}
}

func (l *fakeLeader) Confirmed(int64) error {
	select {
	case <-l.confirmed:
		return nil
	case <-l.stopped:
		return appender.ErrDeposed
	}
}

func (l *fakeLeader) Drain(time.Duration) { l.w.note("leader drains") }

func (l *fakeLeader) Stop() {
	l.stop.Do(func() {
		l.w.note("leader stops")
		close(l.stopped)
	})
}

type fakeFollower struct {
	Follower
	w *world
}

func (f fakeFollower) Run(ctx context.Context) {
	f.w.note("follower starts")
	<-ctx.Done()
	f.w.note("follower stops")
}

func (w *world) follow() (term *Term) {
	w.Follow(func(t *Term) Follower {
		term = t
		return fakeFollower{w: w}
	})
	return term
}

func (w *world) promote(commit func() error) *fakeLeader {
	leader := w.newLeader()
	require.NoError(w.t, w.Promote(Promotion{
		Begin: func() (Leader, error) {
			w.note("epoch begins")
			return leader, nil
		},
		Commit:   commit,
		Announce: func(context.Context) { w.note("announce") },
	}))
	return leader
}

func succeed() error { return nil }

// asSlave and asMaster start the machine in a role, and forget how it got there.
func (w *world) asSlave() *Term {
	w.Start()
	defer w.take()
	return w.follow()
}

func (w *world) asMaster() {
	w.Start()
	close(w.promote(succeed).confirmed)
	w.take()
}

func TestAConfiguredMasterHasItsRoleBeforeItsServicesRun(t *testing.T) {
	withMachine(t, func(w *world) {
		w.Lead(w.newLeader(), func(context.Context) { w.note("announce") })
		w.expect(Master, "appends: none", "appends: log", "log closed: false")
		w.Start()
		w.expect(Master, "services start as master", "announce")
		require.NoError(t, w.Stop())
	})
}

func TestAnElectedMasterWaitsUntilItsLogIsConfirmed(t *testing.T) {
	withMachine(t, func(w *world) {
		w.asSlave()
		leader := w.promote(succeed)
		time.Sleep(time.Hour)
		w.expect(Promoting, "follower stops", "services stop", "appends: none", "epoch begins", "appends: log")
		assert.False(t, w.current.IsMaster())
		assert.Nil(t, w.current.Follower())
		assert.Same(t, leader, w.current.Leader(), "slaves must be able to connect")

		close(leader.confirmed)
		w.expect(Master, "reload as master", "log closed: false", "services start as master", "announce")
		require.NoError(t, w.Stop())
	})
}

func TestAPromotionIsTriedUntilItWorks(t *testing.T) {
	withMachine(t, func(w *world) {
		w.Start()
		var full atomic.Bool
		full.Store(true)
		close(w.promote(func() error {
			if full.Load() {
				return syscall.ENOSPC
			}
			return nil
		}).confirmed)
		time.Sleep(time.Second + promotionRetry/2)
		assert.NotContains(t, w.take(), "log closed: false")
		full.Store(false)
		time.Sleep(promotionRetry)
		w.expect(Master, "reload as master", "log closed: false", "services start as master", "announce")
		require.NoError(t, w.Stop())
	})
}

func TestAPromotionThatCannotBeginLeavesNoRole(t *testing.T) {
	withMachine(t, func(w *world) {
		w.asSlave()
		assert.ErrorIs(t, w.Promote(Promotion{Begin: func() (Leader, error) { return nil, syscall.EIO }}), syscall.EIO)
		w.expect(Unassigned, "follower stops", "services stop", "appends: none")
		assert.Nil(t, w.current.Leader())
		require.NoError(t, w.Stop())
	})
}

func TestAPromotionThatIsOvertakenNeverOpensTheLog(t *testing.T) {
	withMachine(t, func(w *world) {
		w.Start()
		w.promote(succeed)
		w.take()
		w.follow()
		time.Sleep(time.Hour)
		events := w.take()
		assert.Equal(t, "leader stops", events[0])
		assert.NotContains(t, events, "log closed: false")
		assert.NotContains(t, events, "announce")
		assert.Equal(t, Slave, w.current.State())
		require.NoError(t, w.Stop())
	})
}

func TestADeposedMasterFailsItsWaitsBeforeItsServicesSave(t *testing.T) {
	withMachine(t, func(w *world) {
		w.asMaster()
		w.follow()
		w.expect(Slave, "log closed: true", "leader stops", "services stop", "appends: none",
			"log closed: true", "appends: none", "reload as slave", "services start as slave", "follower starts")
		assert.Nil(t, w.current.Leader())
		require.NoError(t, w.Stop())
	})
}

func TestAMasterThatStopsLetsItsSlavesCopyWhatItsServicesWrote(t *testing.T) {
	for saving, want := range map[error]error{nil: nil, appender.ErrCopyTimeout: nil, syscall.EIO: syscall.EIO} {
		withMachine(t, func(w *world) {
			w.stopErr = saving
			w.asMaster()
			assert.Equal(t, want, w.Stop())
			w.expect(Master, "services stop", "leader drains", "leader stops", "appends: none")
		})
	}
}

func TestNoServiceRunsWhileTheLogIsCut(t *testing.T) {
	withMachine(t, func(w *world) {
		err := w.asSlave().Cut(func() error {
			w.note("cut")
			return syscall.EIO
		})
		assert.ErrorIs(t, err, syscall.EIO)
		w.expect(Slave, "services stop", "appends: none", "cut", "reload as slave", "services start as slave")
		require.NoError(t, w.Stop())
	})
}

func TestASlaveActsAsMasterAndStepsBack(t *testing.T) {
	withMachine(t, func(w *world) {
		term := w.asSlave()
		act := func(acting bool) { term.Act(func() bool { return acting }) }
		act(false)
		w.expect(Slave)
		act(true)
		w.expect(ActingMaster, "services stop", "appends: none", "reload as acting", "appends: escape", "services start as acting")
		assert.False(t, w.current.IsMaster())
		act(true)
		w.expect(ActingMaster)
		act(false)
		w.expect(Slave, "services stop", "appends: none", "reload as slave", "services start as slave")

		w.reloadErr = syscall.EIO
		act(true)
		w.expect(ActingMaster, "services stop", "appends: none", "reload as acting")
		require.NoError(t, w.Stop())
	})
}

func TestATermThatHasEndedChangesNothing(t *testing.T) {
	withMachine(t, func(w *world) {
		old := w.asSlave()
		last := w.follow()
		refuses := func(term *Term) {
			w.take()
			fail := func() error { panic("it ran") }
			assert.ErrorIs(t, term.Exclusive(fail), errTermEnded)
			assert.ErrorIs(t, term.Cut(fail), errTermEnded)
			term.Act(func() bool { return true })
			w.expect(Slave)
		}
		refuses(old)
		require.NoError(t, w.Stop())
		refuses(last)
	})
}

func TestANewTermDoesNotWaitOutTheOldOnesChange(t *testing.T) {
	withMachine(t, func(w *world) {
		term := w.asSlave()
		go func() {
			_ = term.Exclusive(func() error { // as a call to a master that has died
				pause(term.ctx, time.Hour)
				return nil
			})
		}()
		synctest.Wait()
		began := time.Now()
		w.promote(succeed)
		assert.Zero(t, time.Since(began))
		require.NoError(t, w.Stop())
	})
}
