package main

// Starting a DLedger group, and looking at its members.

import (
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/goddard-mq/goddard/conformance/harness/history"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
)

// startGroup starts a name server and three members, and makes the leader the rig's broker.
func (r *rig) startGroup(more oracle.Settings) (err error) {
	if r.nameServer, err = r.launch(r.server.NameServer, nil); err != nil {
		return err
	}
	var peers []string
	for range 3 {
		member, err := r.place(brokerSettings(more))
		if err != nil {
			return err
		}
		r.members = append(r.members, member)
		peers = append(peers, fmt.Sprint("127.0.0.1:", member.Port+1)) // a member opens no HA port
	}
	var booting errgroup.Group
	for i, member := range r.members {
		maps.Copy(member.Settings, oracle.DLedgerGroup(brokerName, peers, i))
		member.command = r.server.Broker(member.Node)
		booting.Go(func() error { return r.boot(member) })
	}
	if err := booting.Wait(); err != nil {
		return err
	}
	// Java's followers copy topics only now and then, so the one for failovers is made early.
	return r.await(func() error {
		if err := r.findLeader(); err != nil {
			return err
		}
		if err := r.group(outageTopic).CreateTopic(r.ctx, r.broker.Addr()); err != nil {
			return err
		}
		return r.warm(1)
	})
}

func (r *rig) group(topic string) *history.Group {
	g := &history.Group{Name: brokerName, Topic: topic, NameServer: r.nameServer.Addr(), Client: r.client}
	for _, member := range r.members {
		g.Brokers = append(g.Brokers, member.Addr())
	}
	return g
}

// findLeader asks the name server.
func (r *rig) findLeader() error {
	addr, err := r.group("TBW102").Routed(r.ctx)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(r.members, func(member *node) bool { return member.Addr() == addr })
	if i < 0 {
		return fmt.Errorf("the route leads to %s, which is no member", addr)
	}
	r.broker = r.members[i]
	return nil
}

// checkLeader fails if the lead has moved, since a figure would then be that of an election.
func (r *rig) checkLeader() error {
	leader := r.broker
	if err := r.findLeader(); err != nil || r.broker == leader {
		return err
	}
	return fmt.Errorf("the lead moved from %s to %s under load", leader.Addr(), r.broker.Addr())
}

// expendable returns a member that the group can do without: one that has ended, or else a follower.
func (r *rig) expendable() *node {
	if i := slices.IndexFunc(r.members, (*node).hasEnded); i >= 0 {
		return r.members[i]
	}
	return r.members[slices.IndexFunc(r.members, func(member *node) bool { return member != r.broker })]
}

func (n *node) hasEnded() bool {
	select {
	case <-n.Done():
		return true
	default:
		return false
	}
}

// stored returns how many messages a member shows in the first queues of a topic.
func (r *rig) stored(member *node, topic string, queues int) (count int64, _ error) {
	for queue := range int32(queues) {
		reply, err := r.call(member.Addr(), protocol.GetMaxOffset, &header.Queue{Topic: topic, ID: queue}, nil)
		var end header.Offset
		if err == nil {
			err = header.Decode(reply.Fields, &end)
		}
		if err != nil {
			return 0, err
		}
		count += end.Offset
	}
	return count, nil
}

// awaitStored is stored, once that is at least want.
func (r *rig) awaitStored(member *node, topic string, queues int, want int64) (has int64, err error) {
	err = r.await(func() (err error) {
		has, err = r.stored(member, topic, queues)
		if err == nil && has < want {
			err = fmt.Errorf("%s has %d of the %d messages of %s", member.Addr(), has, want, topic)
		}
		return err
	})
	return has, err
}

// awaitEven waits until every member shows as many messages as the leader.
func (r *rig) awaitEven(topic string, queues int) error {
	want, err := r.stored(r.broker, topic, queues)
	for _, member := range r.members {
		if err == nil {
			_, err = r.awaitStored(member, topic, queues, want)
		}
	}
	return err
}
