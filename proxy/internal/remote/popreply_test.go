package remote

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/messaging"
	"github.com/goddard-mq/goddard/proxy/backend"
)

func FuzzPopReply(f *testing.F) {
	f.Add("0 2 5;1 2 0", "0 qo2%7 3;0 2 1", "0 1000 60000 1 1 b 2 7")
	f.Add("", ";; ", "")
	f.Fuzz(func(t *testing.T, starts, counts, mark string) {
		host := netip.MustParseAddrPort("10.0.0.1:1")
		record := message.Record{Topic: "T", Queue: 2, QueueOffset: 7, BornHost: host, StoreHost: host}
		record.Properties = record.Properties.With(message.PropPopHandle, mark[:min(len(mark), 1000)])
		reply := header.PopReply{Invisibility: header.Invisibility{PopTime: 1000}, StartOffsets: header.Some(starts), OrderCounts: header.Some(counts)}
		popped, err := poppedOf(backend.Subscription{Group: "G", Topic: "T"}, "b", &reply, record.AppendTo(nil))
		if err != nil {
			return
		}
		again, err := messaging.ParseHandle(popped[0].Handle.String())
		require.NoError(t, err)
		require.Equal(t, popped[0].Handle, again)
	})
}
