package role

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/goddard-mq/goddard/broker/internal/backfill"
	"github.com/goddard-mq/goddard/broker/internal/delay"
	"github.com/goddard-mq/goddard/broker/internal/lag"
	"github.com/goddard-mq/goddard/broker/internal/locks"
	"github.com/goddard-mq/goddard/broker/internal/pop"
	"github.com/goddard-mq/goddard/broker/internal/progress"
	"github.com/goddard-mq/goddard/broker/internal/retention"
	"github.com/goddard-mq/goddard/broker/internal/timer"
	"github.com/goddard-mq/goddard/broker/internal/txn"
	"github.com/goddard-mq/goddard/store"
)

// MessageServices are a broker's [Services]. Each resumes from stored state alone, so
// that it can start and stop with the role.
type MessageServices struct {
	Log          *slog.Logger
	Store        *store.Store
	Delays       *delay.Levels
	Timers       *timer.Timers
	Transactions *txn.Transactions
	Pops         *pop.Pops
	Retention    *retention.Cleaner
	Progress     *progress.Table
	Lag          *lag.Calculator
	Backfill     *backfill.Tables
	Locks        *locks.Granter
}

// Reload implements Services.
func (s *MessageServices) Reload(state State) error {
	if state == Master {
		if err := s.Backfill.Lead(); err != nil {
			return err
		}
		// An elected master's log may lack messages that consumers have read.
		if err := s.Progress.Lead(true); err != nil {
			s.Log.Error("cannot save consumer offsets", "error", err)
		}
		s.Lag.WarnOfStranded(nil)
		if err := s.Locks.Inherit(); err != nil {
			return err
		}
	}
	s.Transactions.Reload()
	return errors.Join(s.Delays.Reload(), s.Timers.Reload(state == Slave), s.Pops.Reload(state != Master))
}

// Start implements Services.
func (s *MessageServices) Start(state State) (stop func() error) {
	runs := []func(context.Context) error{s.Timers.Run}
	if state != Slave {
		runs = append(runs, s.Delays.Run)
	}
	if state == Master {
		runs = append(runs, s.Transactions.Run, s.Pops.Run, s.Retention.AllowCopyForward)
	}
	ctx, cancel := context.WithCancel(context.Background())
	failures := make([]error, len(runs))
	var all sync.WaitGroup
	for i, run := range runs {
		all.Go(func() { failures[i] = run(ctx) })
	}
	return func() error {
		cancel()
		all.Wait()
		return errors.Join(failures...)
	}
}
