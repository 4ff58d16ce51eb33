package dledger

// Finding and choosing the leader, through the DLedger port.

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/protocol/fastjson"
)

// call sends a request to a member's DLedger port.
func (g *group) call(n *suite.Node, request *protocol.Frame) (*protocol.Frame, error) {
	ctx, cancel := context.WithTimeout(g.t.Context(), askTimeout)
	defer cancel()
	return g.Client.Call(ctx, n.DLedgerAddr(), request)
}

func (g *group) ask(n *suite.Node, code protocol.Code, request, reply any) error {
	resp, err := g.call(n, dledger.Request(code, request))
	if err != nil {
		return fmt.Errorf("request %d to %s: %w", code, describe(n), err)
	}
	return fastjson.Unmarshal(resp.Body, reply)
}

func headFor(n *suite.Node, term int64) dledger.Head {
	return dledger.Head{Group: groupName, To: n.MemberID(), Term: term, Code: dledger.OK}
}

// leader returns the member that all the running ones follow.
func (g *group) leader() (*suite.Node, error) {
	running := g.running()
	var ids []string
	for _, n := range running {
		var reply dledger.MetadataReply
		if err := g.ask(n, dledger.GetMetadata, new(headFor(n, -1)), &reply); err != nil {
			return nil, err
		}
		ids = append(ids, reply.Leader)
	}
	i := slices.IndexFunc(running, func(n *suite.Node) bool { return n.MemberID() == ids[0] })
	if i < 0 || slices.Min(ids) != slices.Max(ids) {
		return nil, fmt.Errorf("the running members give their leader as %q", ids)
	}
	return running[i], nil
}

// master returns the leader, if the name server gives it as the master.
func (g *group) master() (*suite.Node, error) {
	leader, err := g.leader()
	if err != nil {
		return nil, err
	}
	members := g.Group
	members.Topic = g.Name // which every broker has
	addr, err := members.Routed(g.t.Context())
	if err == nil && addr != leader.Addr() {
		err = fmt.Errorf("%s leads, and the route gives %s", describe(leader), addr)
	}
	return leader, err
}

func (g *group) awaitMaster() (master *suite.Node) {
	g.t.Within(healing, "the group to have a master", func() (err error) {
		master, err = g.master()
		return err
	})
	return master
}

// transfer asks a leader to hand over, as DLedger's own command line does.
func (g *group) transfer(leader, successor *suite.Node) error {
	request := &dledger.Transfer{Head: headFor(leader, ballotOf(leader).Term), Old: leader.MemberID(), Successor: successor.MemberID()}
	var reply dledger.Head
	err := g.ask(leader, dledger.TransferLeadership, request, &reply)
	if err == nil && reply.Code != dledger.OK {
		err = fmt.Errorf("%s answers a transfer to %s with %v", describe(leader), describe(successor), reply.Code)
	}
	return err
}

// makeLeader transfers the lead until a member is the master.
func (g *group) makeLeader(n *suite.Node) {
	var answer error
	g.t.Within(healing, describe(n)+" to be the master", func() error {
		master, err := g.master()
		if err != nil || master == n {
			return err
		}
		last := answer
		answer = g.transfer(master, n)
		if answer != nil && fmt.Sprint(answer) != fmt.Sprint(last) {
			g.t.Logf("%v", answer)
		}
		return errors.Join(fmt.Errorf("%s is the master", describe(master)), answer)
	})
	g.t.Logf("%s leads in term %d", describe(n), ballotOf(n).Term)
}
