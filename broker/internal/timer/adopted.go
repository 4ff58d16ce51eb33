package timer

import "context"

// AwaitAdoption returns once Run has moved on to the progress that Adopt was last given.
// Run drops what it has not taken up when it stops.
func (t *Timers) AwaitAdoption(ctx context.Context) error {
	// Run does its work after each call, so that is done when it takes the second.
	for range 2 {
		if err := t.calls.Do(ctx, func() error { return nil }); err != nil {
			return err
		}
	}
	return nil
}
