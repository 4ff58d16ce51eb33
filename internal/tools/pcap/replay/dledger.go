package replay

// A DLedger group is replayed as one ordinary broker, without the traffic between its members.

import (
	"regexp"
	"slices"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/protocol"
)

// isBetweenMembers reports whether an event is a DLedger request, or any reply to one.
func isBetweenMembers(e *capture.Event) bool {
	return e.Frame != nil && (e.DLedger != nil || e.Request != nil && e.Request.DLedger != nil)
}

// dropDLedgerConns keeps a member's port from being taken for a broker.
func (s *script) dropDLedgerConns() {
	isDLedger := func(c *conn) bool { return c.hasDLedger && !c.hasOther }
	s.conns = slices.DeleteFunc(s.conns, isDLedger)
	s.exchanges = slices.DeleteFunc(s.exchanges, func(x *exchange) bool { return isDLedger(x.conn) })
}

// groupState matches a member's settings for its group, and its figures about it.
var groupState = regexp.MustCompile(`^body/(dLeger(Group|Peers|SelfId)|preferredLeaderId|table/dLedger\w+)$`)

// isOfDLedger reports whether a difference is in what only a member of a group has. Its log also
// ends elsewhere, since each entry has a header, and a Goddard leader adds entries of its own.
func (p *player) isOfDLedger(d mismatch) bool {
	switch d.code() {
	case protocol.GetBrokerConfig, protocol.GetBrokerRuntimeInfo:
		return groupState.MatchString(d.Path)
	case protocol.GetBrokerHAStatus:
		return p.betweenMembers > 0 && d.Path == "body/masterCommitLogMaxOffset"
	}
	return false
}
