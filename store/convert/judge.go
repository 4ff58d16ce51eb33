package convert

// Whether a member may be behind its group.
//
// One store cannot prove that it is not: the others may have elected a leader after this
// member stopped, and nothing of that reaches its disk. It can only show that the member led
// the last term that it knew of. Proof takes other members' positions. A committed entry is
// on a majority, so among enough members one has it, and so has the one whose ledger is the
// latest by term and then by index. That is the rule by which the group elects its leader.

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/inspect"
)

// A Position is the last entry in a member's ledger. Both numbers are -1 if that is empty.
type Position struct {
	Member      string
	Term, Index int64
}

// PositionOf returns where a member's ledger ends, or why that says nothing of its group.
func PositionOf(view *inspect.Store) (Position, error) {
	switch l := view.Ledger; {
	case view.StartError() != nil:
		return Position{}, view.StartError()
	case l == nil:
		return Position{}, fmt.Errorf("%s is not the store of a DLedger member", view.Config.Root)
	case view.Running:
		return Position{}, fmt.Errorf("member %s is running, so its ledger may yet grow", l.Member)
	case l.Refilling:
		return Position{}, fmt.Errorf("member %s may lack entries that it had acknowledged", l.Member)
	default:
		return Position{l.Member, l.LastTerm, l.Last}, nil
	}
}

func (p Position) String() string { return fmt.Sprintf("%s=%d:%d", p.Member, p.Term, p.Index) }

// ParsePosition reads what String wrote.
func ParsePosition(text string) (Position, error) {
	member, numbers, _ := strings.Cut(text, "=")
	termText, indexText, _ := strings.Cut(numbers, ":")
	term, termErr := strconv.ParseInt(termText, 10, 64)
	index, indexErr := strconv.ParseInt(indexText, 10, 64)
	if member == "" || termErr != nil || indexErr != nil || min(term, index) < -1 || (term < 0) != (index < 0) {
		return Position{}, fmt.Errorf("%.80q is not ID=TERM:INDEX, as goddard store info prints it", text)
	}
	return Position{member, term, index}, nil
}

// judge sets the plan's grounds, or refuses.
func (c *converter) judge(view *inspect.Store, p *Plan) error {
	if err := c.checkPeers(p.Ledger.Member); err != nil {
		return err
	}
	notLeader, err := c.whyNotLeader(view)
	if err != nil {
		return err
	}
	doubt := c.doubt(view, notLeader)
	switch {
	case doubt != "" && !c.Force:
		return refuse("%s, or add --force to accept that acknowledged messages may be lost", doubt)
	case doubt != "":
		p.Grounds = "none, since the conversion is forced"
		p.warn("without --force it would be refused: %s", doubt)
	case len(c.Members) == 1:
		p.Grounds = "it is the group's only member"
	case c.hasProof():
		p.Grounds = fmt.Sprintf("no ledger is later than its own among %d of the %d members", 1+len(c.Peers), len(c.Members))
	default:
		p.Grounds = fmt.Sprintf("it led term %d, the last that it knew of", p.Ledger.Term)
		p.warn("one store cannot show whether the others elected a leader after this member stopped: " +
			"unless they had stopped before it, check them with --peer")
	}
	if notLeader != "" && len(c.Members) != 1 {
		p.warn("this member may not have been the last leader, so its topics, groups and offsets may be some seconds older than the leader's")
	}
	return nil
}

func (c *converter) checkPeers(self string) error {
	seen := []string{self}
	for _, peer := range c.Peers {
		if slices.Contains(seen, peer.Member) || c.Members != nil && !slices.Contains(c.Members, peer.Member) {
			return fmt.Errorf("--peer %s must be another member of the group, named once", peer)
		}
		seen = append(seen, peer.Member)
	}
	return nil
}

// hasProof reports whether every majority has a member whose position is known.
func (c *converter) hasProof() bool {
	majority := len(c.Members)/2 + 1
	return len(c.Members) > 0 && 1+len(c.Peers)+majority > len(c.Members)
}

// doubt says why the member may be behind and what to do, or is empty.
func (c *converter) doubt(view *inspect.Store, notLeader string) string {
	l := view.Ledger
	for _, peer := range c.Peers {
		if cmp.Or(cmp.Compare(peer.Term, l.LastTerm), cmp.Compare(peer.Index, l.Last)) > 0 {
			return fmt.Sprintf("member %s has entry %d of term %d, and this ledger ends at entry %d of term %d: convert that member",
				peer.Member, peer.Index, peer.Term, l.Last, l.LastTerm)
		}
	}
	switch {
	case view.Running:
		return "the member is running: stop the followers and then the leader"
	case !view.Clean:
		return "the member was not stopped cleanly: start the group, and stop the followers and then the leader with SIGTERM"
	case l.Refilling:
		return "the member may lack entries that it had acknowledged: convert another"
	case notLeader != "" && !c.hasProof():
		return "the member may be behind, since " + notLeader + ": convert the last leader, or give the other members' positions with --peer"
	}
	return ""
}

// whyNotLeader is empty if the member led the last term that it knows of.
func (c *converter) whyNotLeader(view *inspect.Store) (string, error) {
	l := view.Ledger
	switch {
	case l.LastTerm != l.Term:
		return fmt.Sprintf("it has seen term %d and its last entry is of term %d", l.Term, l.LastTerm), nil
	case l.Vote != l.Member:
		return fmt.Sprintf("it did not vote for itself in term %d", l.Term), nil
	}
	// A candidate that lost has voted for itself too. The term's entries tell who won.
	var marker string
	var host netip.AddrPort
	_, err := view.Walk(view.End-1-(view.End-1)%view.Config.SegmentSize, func(v message.View) error {
		switch e := view.Entry(); {
		case e == nil || e.Term() != l.Term:
		case store.IsMarker(v):
			marker = string(v.Body())
		case v.Properties().Get(message.PropRealTopic) == nil: // one that has waited keeps its first host
			host = v.StoreHost()
		}
		return nil
	}, func(inspect.Gap) error { return nil })
	switch {
	case marker != "" && marker != l.Member:
		return fmt.Sprintf("member %.40q led term %d", marker, l.Term), err
	case marker == "" && host.IsValid() && c.Host.IsValid() && host != c.Host:
		return fmt.Sprintf("the messages of term %d were stored by the broker at %s, and this one is at %s", l.Term, host, c.Host), err
	}
	return "", err
}
