package clients

import (
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/body"
)

type peer uint16

// connection is a Peer that is asked nothing.
type connection struct {
	Peer
	port peer
}

func (c connection) RemoteAddr() netip.AddrPort {
	return netip.AddrPortFrom(netip.IPv6Loopback(), uint16(c.port))
}

func TestAFullTableKeepsItsMembersAndEmptiesAsTheyLeave(t *testing.T) {
	table, huge := New(slog.New(slog.DiscardHandler)), strings.Repeat("x", maxBytes/32) // the member and its group each count it
	beat := func(c peer) error {
		_, err := table.Consume(Client{Peer: connection{port: c}, ID: "id"}, Beat{ConsumerData: body.ConsumerData{
			Group: fmt.Sprint(c), Subscriptions: []body.SubscriptionData{{Topic: "t", Expression: huge}},
		}})
		return err
	}
	for c := range peer(15) {
		require.NoError(t, beat(c))
		require.NoError(t, table.Produce(Client{Peer: connection{port: c}, ID: "id"}, "shared"))
	}
	assert.ErrorIs(t, beat(15), ErrFull)
	assert.Nil(t, table.Consumers("15"))
	for c := range peer(15) {
		assert.NoError(t, beat(c))
		table.Drop(connection{port: c})
	}
	assert.Zero(t, table.bytes)
	assert.Empty(t, table.groups)
	assert.Empty(t, table.joined)
	assert.Empty(t, table.producers)
}

func TestMembersThatWouldLoseMessagesAreNamedOnce(t *testing.T) {
	var log strings.Builder
	table := New(slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn})))
	beat := func(c peer, id, tags string) string {
		log.Reset()
		_, err := table.Consume(Client{Peer: connection{port: c}, ID: id}, Beat{ConsumerData: body.ConsumerData{
			Group: "g", Subscriptions: []body.SubscriptionData{{Topic: "t", Expression: tags}},
		}})
		require.NoError(t, err)
		return log.String()
	}
	assert.Empty(t, beat(1, "one", "a"))
	assert.Regexp(t, `one client id.*client=one peer=\S+:2 otherPeer=\S+:1`, beat(2, "one", "a"))
	assert.Contains(t, beat(3, "two", "b"), `client=two subscriptions="t: b" otherClient=one otherSubscriptions="t: a"`)
	assert.Empty(t, beat(3, "two", "b")+beat(1, "one", "a"))
}
