package sdkload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/goddard-mq/goddard/protocol/messaging"
)

const (
	heartbeatInterval = 10 * time.Second
	// RouteInterval is the longest cycle of an idle client.
	RouteInterval = 30 * time.Second

	// firstHeartbeats fill the server's table of header fields, as four idle minutes would.
	firstHeartbeats = 24
	startingAtOnce  = 64
)

// Idle starts a client for each target: a simple consumer if it has a group, and otherwise a
// producer. Each sends heartbeats and asks for its route as the Java SDK does, and a consumer
// always has a receive held. Once all have started, Idle calls observe and returns its result.
// If a call fails or a message arrives before then, observe's context ends and Idle fails.
func Idle(ctx context.Context, targets []Target, observe func(context.Context) error) error {
	group, running := errgroup.WithContext(ctx)
	starting := make(chan struct{}, startingAtOnce)
	take := func() bool {
		select {
		case starting <- struct{}{}:
			return true
		case <-running.Done():
			return false
		}
	}
	for i := 0; i < len(targets) && take(); i++ {
		group.Go(func() error {
			return fmt.Errorf("idle client %d: %w", i, idle(running, targets[i], func() { <-starting }))
		})
	}
	for range startingAtOnce {
		take()
	}
	group.Go(func() error {
		if err := running.Err(); err != nil {
			return err
		}
		if err := observe(running); err != nil {
			return err
		}
		return errFinished
	})
	if err := group.Wait(); !errors.Is(err, errFinished) {
		return err
	}
	return nil
}

// idle runs one client until it fails, which it does when ctx ends.
func idle(ctx context.Context, t Target, started func()) error {
	kind := messaging.ClientType_PRODUCER
	if t.Group != "" {
		kind = messaging.ClientType_SIMPLE_CONSUMER
	}
	c, err := startClient(ctx, t, kind)
	if err != nil {
		return err
	}
	defer c.close()
	for range firstHeartbeats {
		if err := c.ask("Heartbeat", c.heartbeat, checkReply); err != nil {
			return err
		}
	}
	if t.Group != "" {
		c.holdReceive(receiveRequest(t.Group, c.queues[0]))
	}
	c.queues = nil
	started()

	// Real clients did not all start within a few seconds, so their timers are spread out.
	heartbeatDue, routeDue := c.now.Add(rand.N(heartbeatInterval)), c.now.Add(rand.N(RouteInterval))
	for {
		switch {
		case c.now.Before(heartbeatDue) && c.now.Before(routeDue):
			err = c.exchange(c.now.Add(min(heartbeatDue.Sub(c.now), routeDue.Sub(c.now))))
		case heartbeatDue.Before(routeDue):
			heartbeatDue = heartbeatDue.Add(heartbeatInterval)
			err = c.ask("Heartbeat", c.heartbeat, checkReply)
		default:
			routeDue = routeDue.Add(RouteInterval)
			err = c.ask("QueryRoute", c.routeQuery, checkReply)
		}
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
	}
}

// holdReceive starts a receive, and another whenever it ends.
func (c *client) holdReceive(request []byte) {
	began := c.now
	c.receive(request, func([]byte) error { return errors.New("an idle consumer got a message") }, func() error {
		if held := c.now.Sub(began); held < longPoll/2 {
			return fmt.Errorf("the server held it for only %v", held)
		}
		c.holdReceive(request)
		return nil
	})
}
