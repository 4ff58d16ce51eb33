// Package mailbox hands work to the one goroutine that owns some state.
package mailbox

import "context"

// Mailbox is an unbuffered channel. The owner receives from it and runs what it gets.
type Mailbox chan func()

// Do has the owner run work, unless ctx ends before the owner is free.
func (m Mailbox) Do(ctx context.Context, work func() error) error {
	done := make(chan error, 1)
	select {
	case m <- func() { done <- work() }:
		return <-done
	case <-ctx.Done():
		return ctx.Err()
	}
}
