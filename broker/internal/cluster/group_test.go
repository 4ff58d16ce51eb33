package cluster

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/settings"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/memnet"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

func TestTheGroupIsFoundAtANameServerThatLacksTheRequestForIt(t *testing.T) {
	want := map[int64]string{0: "127.0.0.1:10911", 2: "127.0.0.1:20911"}
	for name, refuse := range map[string]func(*protocol.Frame) *protocol.Frame{
		"with a refusal": remoting.NotSupported,
		"in silence":     func(*protocol.Frame) *protocol.Frame { return nil },
	} {
		synctest.Test(t, func(t *testing.T) {
			network := new(memnet.Network)
			listener, err := network.Listen("127.0.0.1:9876")
			require.NoError(t, err)
			server := remoting.NewServer(remoting.Config{}, remoting.Answer(func(_ *remoting.Conn, req *protocol.Frame) *protocol.Frame {
				if req.Code != protocol.GetBrokerClusterInfo {
					return refuse(req)
				}
				all := body.ClusterInfo{Brokers: map[string]body.BrokerData{"broker-a": {Addrs: want}}}
				return protocol.NewResponse(protocol.Success, nil, fastjson.Marshal(&all))
			}))
			server.Serve(listener)
			defer server.Shutdown(t.Context())

			cfg, err := conf.NewBroker(map[string]string{"brokerName": "broker-a", "brokerIP1": "127.0.0.1", "storePathRootDir": "/store"})
			require.NoError(t, err)
			wire := remoting.Config{Dial: network.Dial}
			calls := remoting.NewClient(wire, nil)
			defer calls.Close() //nolint:errcheck // it never fails
			client := New(calls, wire, settings.New(cfg, slog.New(slog.DiscardHandler), time.Now()), func() []string { return []string{"127.0.0.1:9876"} })
			members, err := client.Members(t.Context())
			require.NoError(t, err, name)
			assert.Equal(t, want, members, name)
		})
	}
}
