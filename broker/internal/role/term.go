package role

import (
	"context"
	"errors"
	"sync"
	"time"
)

var errTermEnded = errors.New("this broker's role has changed")

// A Term is one stay in a role. A slave's Follower makes its changes through it, from
// any goroutine. Each runs on the machine's goroutine, or not at all once the term has ended.
type Term struct {
	machine *Machine
	ctx     context.Context
	cancel  context.CancelFunc
	work    func(context.Context) // or nil
	running sync.WaitGroup
}

func newTerm(m *Machine) *Term {
	t := &Term{machine: m}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	return t
}

func (t *Term) start() {
	if t.work != nil {
		t.running.Go(func() { t.work(t.ctx) })
	}
}

// Exclusive runs a change while the state stays as it is, and the services keep running.
func (t *Term) Exclusive(change func() error) error { return t.machine.do(t.ctx, change) }

// Cut runs cut, which shortens a slave's log, while no service runs.
func (t *Term) Cut(cut func() error) error {
	return t.Exclusive(func() error { return t.machine.restartServices(Slave, cut) })
}

// Act has the slave act as master or not, as decide says. decide runs as Exclusive's change does.
func (t *Term) Act(decide func() (acting bool)) {
	m := t.machine
	_ = t.Exclusive(func() error { // a term that has ended acts no more
		state := Slave
		if decide() {
			state = ActingMaster
		}
		if state == m.cfg.Current.State() {
			return nil
		}
		m.cfg.Log.Info("the delivery of delayed and timer messages has moved", "toThisSlave", state == ActingMaster)
		return m.restartServices(state, nil)
	})
}

// pause reports whether it lasted its whole time.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
