package role

// A successor's last copy of the progress, which spares consumers what would otherwise be
// repeated of the old master's last seconds.

import (
	"context"
	"errors"
	"time"
)

// CopyProgress has a slave copy its master's offsets and the progress of its delays and
// timers, and returns when it has.
func (g *Group) CopyProgress() error { return g.parts.copyProgress() }

func (p *parts) copyProgress() error {
	f, isSlave := p.Current.Follower().(*follower)
	if !isSlave {
		return errors.New("this broker is not a slave")
	}
	ctx, cancel := context.WithTimeout(f.term.ctx, handOverPatience)
	defer cancel()
	if err := f.extraRounds.Do(ctx, func() error { return f.round(ctx) }); err != nil {
		return err
	}
	return p.Metadata.Timers.AwaitAdoption(ctx)
}

// rest is the wait between two rounds, during which extra rounds run. It ends after d or
// at a signal, and reports false if ctx has ended.
func (f *follower) rest(ctx context.Context, d time.Duration, signalled <-chan struct{}) bool {
	for over := time.After(d); ; {
		select {
		case <-ctx.Done():
			return false
		case <-over:
			return true
		case <-signalled:
			return true
		case round := <-f.extraRounds:
			round()
		}
	}
}
