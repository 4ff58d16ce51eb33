package forward

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

var errWhiteListed = errors.New("its white list would give the client every right of this broker's address")

// vet returns an error if requests must not go to this master. Java's ignores the mark, so
// one that has this broker on the white list of ACL 1.0 would let any client do anything.
// Such a master shows its settings to a request that is unsigned and marked as nobody's.
// It is asked once.
func (m *master) vet(ctx context.Context, conn *remoting.Conn) error {
	select {
	case m.vetting <- struct{}{}:
		defer func() { <-m.vetting }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if m.vetted {
		return m.verdict
	}
	nobody := netip.AddrPortFrom(netip.IPv4Unspecified(), 0)
	resp, err := conn.Call(ctx, Mark(protocol.NewRequest(protocol.GetBrokerConfig, nil, nil), nobody, ""))
	if err != nil {
		return err
	}
	if resp.Code == protocol.SystemBusy || resp.Code == protocol.GoAway { // which says nothing of its rights
		return resp.Err()
	}
	m.vetted = true
	if slices.Contains(strings.Fields(string(resp.Body)), "aclEnable=true") {
		m.verdict = errWhiteListed
	}
	return m.verdict
}
