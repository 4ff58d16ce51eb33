package main

// What a sender sees when a DLedger group loses its leader.

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/conformance/harness/history"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
)

const (
	outageTopic = "failover"
	// probePause follows each of a probe's sends, whatever its outcome. It bounds the error of the figures.
	probePause = 2 * time.Millisecond
)

func killLeaders(r *rig) error {
	return r.loseLeaders(groupKilled, 2*r.rounds+1, func(leader *node) error {
		leader.Kill()
		return nil
	})
}

func stopLeaders(r *rig) error {
	return r.loseLeaders(groupStopped, r.rounds, func(leader *node) error { return leader.Stop(r.ctx) })
}

// loseLeaders ends one leader after another, and starts each again before the next trial.
// A Java group waits out its timers for many seconds, so it gets one trial.
func (r *rig) loseLeaders(figure *row, trials int, end func(*node) error) error {
	if !isGoddard(r.server) {
		trials = 1
	}
	p := &probe{rig: r, group: r.group(outageTopic)}
	for range trials {
		if member := r.expendable(); member.hasEnded() {
			if err := r.boot(member); err != nil {
				return err
			}
		}
		if err := p.awaitWholeGroup(); err != nil {
			return err
		}
		pause, err := p.across(func() error { return end(r.broker) })
		if err != nil {
			return err
		}
		r.record(figure, pause.Seconds())
		if err := p.checkKept(); err != nil {
			return err
		}
	}
	return r.findLeader()
}

// A probe sends one message at a time to the master that the name server gives. It asks
// again before each send, so it has none of a client's delay in learning of a new route.
type probe struct {
	*rig
	group *history.Group
	tried int

	mu    sync.Mutex
	acked []history.Event
}

func (p *probe) send() error {
	master, err := p.group.Routed(p.ctx)
	if err != nil {
		return err
	}
	p.tried++
	text := fmt.Sprint("message ", p.tried)
	h := header.Send{ProducerGroup: []byte("probe"), Topic: []byte(outageTopic), DefaultTopic: []byte("TBW102"), DefaultQueues: 1, BornTime: time.Now().UnixMilli()}
	ctx, cancel := context.WithTimeout(p.ctx, 3*time.Second) // as in Java's producer
	defer cancel()
	reply, err := p.client.Call(ctx, master, protocol.NewRequest(protocol.SendMessageV2, h.Fields(protocol.SendMessageV2), []byte(text)))
	if err != nil {
		return err
	}
	var receipt header.SendReply
	if reply.Code != protocol.Success {
		return refusal(reply)
	} else if err := header.Decode(reply.Fields, &receipt); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.acked = append(p.acked, history.Event{Place: history.Place{Offset: receipt.QueueOffset}, Body: text, Broker: master, At: time.Now()})
	return nil
}

// awaitWholeGroup returns once every member has the topic, and a message that was sent just now.
func (p *probe) awaitWholeGroup() error {
	if err := errors.Join(p.await(p.send), p.findLeader()); err != nil {
		return err
	}
	for _, member := range p.members {
		if _, err := p.awaitStored(member, outageTopic, 1, p.acked[len(p.acked)-1].Offset+1); err != nil {
			return err
		}
		if err := p.await(func() error {
			_, err := p.call(member.Addr(), protocol.GetTopicStatsInfo, &header.TopicName{Topic: outageTopic}, nil)
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

// across sends while the leader ends, until another member has acknowledged a send after that.
// It returns the longest time without an acknowledgement.
func (p *probe) across(end func() error) (time.Duration, error) {
	ctx, stop := context.WithCancel(p.ctx)
	var sending sync.WaitGroup
	sending.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(probePause) {
			_ = p.send() // a failure shows as a pause
		}
	})
	time.Sleep(100 * time.Millisecond)
	began := time.Now()
	err := end()
	ended := time.Now()
	if err == nil {
		err = p.await(func() error {
			p.mu.Lock()
			defer p.mu.Unlock()
			if last := p.acked[len(p.acked)-1]; last.Broker == p.broker.Addr() || last.At.Before(ended) {
				return errors.New("no other member has acknowledged a send")
			}
			return nil
		})
	}
	stop()
	sending.Wait()
	return longestPause(p.acked, began), err
}

// longestPause returns the longest time without an event, from a moment until the last event.
func longestPause(events []history.Event, from time.Time) (longest time.Duration) {
	for _, e := range events {
		if e.At.After(from) {
			longest, from = max(longest, e.At.Sub(from)), e.At
		}
	}
	return longest
}

// checkKept fails unless the new leader has every acknowledged message, at the offset that its reply gave.
func (p *probe) checkKept() error {
	last := p.acked[len(p.acked)-1]
	leader := *p.group
	leader.Brokers = []string{last.Broker}
	return p.await(func() error { // Java fills its queues some time after it answers
		contents, err := leader.Read(p.ctx)
		if err != nil {
			return err
		}
		for _, e := range p.acked {
			if found := contents[last.Broker][e.Place]; found != e.Body {
				return fmt.Errorf("%q was acknowledged at %s, where the new leader has %q", e.Body, e.Place, found)
			}
		}
		return nil
	})
}
