package registrar

import (
	"context"
	"log/slog"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/memnet"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

type noTopics struct{}

func (noTopics) Snapshot() (*body.TopicTable, int64)   { return new(body.TopicTable), 1 }
func (noTopics) Since(int64) (*body.TopicTable, int64) { return nil, 0 }

func TestABrokerThatIsWithheldWhileItDialsDoesNotRegister(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const addr = "10.0.0.1:9876"
		var network memnet.Network
		var registrations atomic.Int32
		nameServer := remoting.NewServer(remoting.Config{}, remoting.Answer(func(_ *remoting.Conn, req *protocol.Frame) *protocol.Frame {
			if req.Code == protocol.RegisterBroker {
				registrations.Add(1)
			}
			return protocol.NewResponse(protocol.Success, nil, nil)
		}))
		defer nameServer.Shutdown(t.Context())
		listener, err := network.Listen(addr)
		require.NoError(t, err)
		nameServer.Serve(listener)

		r := New(Config{
			Identity: Identity{NameServers: []string{addr}}, Period: time.Minute, Timeout: time.Second, Log: slog.New(slog.DiscardHandler), Topics: noTopics{},
			Remoting: remoting.Config{Dial: func(ctx context.Context, addr string) (net.Conn, error) {
				time.Sleep(200 * time.Millisecond)
				return network.Dial(ctx, addr)
			}},
		})
		defer r.Stop()
		time.AfterFunc(100*time.Millisecond, func() { r.Change(func(id *Identity) { id.Withheld = true }) })
		r.Start()
		time.Sleep(5 * time.Second)
		require.Zero(t, registrations.Load())

		r.Change(func(id *Identity) { id.Withheld = false })
		require.EqualValues(t, 1, registrations.Load())
	})
}
