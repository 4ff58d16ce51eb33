package cluster

import (
	"context"
	"runtime"
	"sync"
	"time"
)

// An actor is a goroutine that plays one part: a client's thread, the operator or a fault.
//
// Actors take turns. One holds world.turn, and so may use all of the world, until it
// waits for time or for a server. Any number of requests can therefore be under way at
// once, while the model needs no other lock. An actor that has been stopped ends at its
// next wait, as the threads of a killed process do.
type actor struct {
	*world
	ctx context.Context
}

// run plays the first actor, and stops all other actors and the servers when that ends.
func (w *world) run(part func(*actor)) {
	ctx, abort := context.WithCancel(context.Background())
	w.abort = abort
	(&actor{w, ctx}).spawn(func(a *actor) {
		defer abort()
		part(a)
	})
	<-ctx.Done()
	w.silence()
	w.running.Wait()
	for _, m := range w.machines() {
		w.bury(m)
	}
	w.running.Wait()
	time.Sleep(time.Minute) // Raft's goroutines may be in a back-off
}

// spawn starts an actor that is stopped when this one is. done is closed when it has ended.
func (a *actor) spawn(part func(*actor)) (done <-chan struct{}) {
	ended := make(chan struct{})
	a.running.Go(func() {
		defer close(ended)
		a.turn.Lock()
		defer a.turn.Unlock()
		if a.ctx.Err() == nil {
			part(a)
		}
	})
	return ended
}

// launch is spawn for an actor that can be stopped alone, with all those that it starts.
func (a *actor) launch(part func(*actor)) (stop func()) {
	ctx, stop := context.WithCancel(a.ctx)
	(&actor{a.world, ctx}).spawn(part)
	return stop
}

// together plays parts at the same time, and returns when all have ended.
func (a *actor) together(parts ...func(*actor)) {
	var all sync.WaitGroup
	for _, part := range parts {
		done := a.spawn(part)
		all.Go(func() { <-done })
	}
	a.await(all.Wait)
}

// await gives up the turn while it runs wait, which must not use the world.
func (a *actor) await(wait func()) {
	a.turn.Unlock()
	wait()
	a.turn.Lock()
	if a.ctx.Err() != nil {
		runtime.Goexit()
	}
}

// sleepUntil waits for a signal, but no longer than limit. The signal may be nil.
func (a *actor) sleepUntil(signal <-chan struct{}, limit time.Duration) {
	a.await(func() {
		select {
		case <-signal:
		case <-time.After(limit):
		case <-a.ctx.Done():
		}
	})
}

func (a *actor) sleep(length time.Duration)    { a.sleepUntil(nil, length) }
func (a *actor) sleepUpTo(limit time.Duration) { a.sleep(a.upTo(limit)) }

// within tries something twice a second until it works, and fails the seed after limit.
func (a *actor) within(limit time.Duration, what string, try func() (obstacle string)) {
	for began := time.Now(); ; a.sleep(500 * time.Millisecond) {
		late := time.Since(began) >= limit
		obstacle := try()
		if obstacle == "" {
			return
		}
		if late {
			a.failf("%s within %v: %s", what, limit, obstacle)
		}
	}
}

// failf fails the seed, and does not return.
func (a *actor) failf(format string, args ...any) {
	a.fail(format, args...)
	runtime.Goexit()
}

func (a *actor) must(err error) {
	if err != nil {
		a.failf("%v", err)
	}
}
