package relay

import "context"

// Calls hands work to the one goroutine that owns some state. The owner receives
// from it and runs what it gets.
type Calls chan func()

// Do has the owner run work, unless ctx ends before the owner is free.
func (c Calls) Do(ctx context.Context, work func() error) error {
	done := make(chan error, 1)
	select {
	case c <- func() { done <- work() }:
		return <-done
	case <-ctx.Done():
		return ctx.Err()
	}
}
