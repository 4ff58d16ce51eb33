package check

// The move of one member of a DLedger group.

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/store/inspect"
)

// electionDecides passes a difference in what a DLedger member does not take from its settings.
// A running Java member lists the role and the id that it has at the moment.
func (c *checker) electionDecides(d conf.Difference) bool {
	return c.review.Broker.DLedger.Enabled &&
		slices.Contains([]string{"brokerRole", "brokerId", "inSyncReplicas", "minInSyncReplicas", "enableAutoInSyncReplicas", "haListenPort"}, d.Key)
}

func isLoopback(member conf.QuorumMember) bool {
	host, _, _ := net.SplitHostPort(member.Addr) // the settings have been checked
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && (ip.IsLoopback() || ip.IsUnspecified())
}

// checkGroup looks for what a start accepts, and is seldom meant.
func (c *checker) checkGroup() {
	b := c.review.Broker
	d := &b.DLedger
	if !d.Enabled {
		return
	}
	if local := slices.IndexFunc(d.Members, isLoopback); local >= 0 && slices.ContainsFunc(d.Members, func(m conf.QuorumMember) bool { return !isLoopback(m) }) {
		c.warn("dLegerPeers has %s at %s, which members on other machines cannot reach", d.Members[local].ID, d.Members[local].Addr)
	}
	if len(d.Members) == 1 {
		c.warn("this is the only member of its DLedger group, so the group takes no sends while it is replaced")
	}
	if int64(b.MaxMessageSize) > dledger.MaxEntry {
		c.warn("maxMessageSize is %d, but no DLedger entry can have more than %d bytes, so larger sends are refused", b.MaxMessageSize, dledger.MaxEntry)
	}
}

// checkLedger is for a store that a start would accept.
func (c *checker) checkLedger(ctx context.Context, s *inspect.Store) {
	l, d := s.Ledger, &c.review.Broker.DLedger
	if l == nil {
		return
	}
	switch {
	case l.Last < 0 && l.OrdinaryBytes > 0:
		c.warn("the store has an ordinary commit log and no ledger yet: every member needs the same copy of that log, which the group does not replicate")
	case l.Refilling && l.Last >= 0:
		c.warn("this member may lack entries that it had acknowledged: let a leader refill it before you stop another member, or start Java on it")
	}
	if l.Vote != "" && d.AddrOf(l.Vote) == "" && len(d.Members) > 0 {
		c.warn("this member last voted for %.40q, which is not in dLegerPeers: the list must be the same on every member", l.Vote)
	}
	switch {
	case s.State() != "crashed":
	case s.Ours:
		c.warn("Goddard did not stop cleanly, and Java would recover this ledger's consume queues wrongly: start Goddard and stop it with SIGTERM before you go back to Java")
	default:
		c.warn("Java did not stop cleanly: start Goddard on this store next, since Java's own recovery may cut a ledger's consume queues short")
	}
	if !c.Store.Holders.Any() && d.Port() > 0 && isListening(ctx, d.Port()) {
		c.warn("no broker has the store, yet something on this machine listens on port %d, which dLegerPeers gives this member", d.Port())
	}
}

// isListening dials and does not bind, which could keep a broker from starting.
func isListening(ctx context.Context, port int) bool {
	dialer := net.Dialer{Timeout: time.Second}
	conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
	if err == nil {
		_ = conn.Close() // nothing was sent
	}
	return err == nil
}
