package standalone_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/standalone"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

func startCluster(t *testing.T, opts standalone.Options) *standalone.Cluster {
	c, err := standalone.Start(opts)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Close()) })
	return c
}

func freeAddr(t *testing.T) string {
	port, err := oracle.ReservePort()
	require.NoError(t, err)
	t.Cleanup(port.Release)
	return oracle.Node{Port: port.Number}.Addr()
}

// visitor is a client that can reach only the addresses in its map, each of
// which leads to a port on loopback, as through NAT.
type visitor struct {
	*testing.T
	client *remoting.Client
}

func visit(t *testing.T, preamble string, reach map[string]string) visitor {
	client := remoting.NewClient(remoting.Config{Dial: func(ctx context.Context, addr string) (net.Conn, error) {
		if reach[addr] == "" {
			return nil, fmt.Errorf("%s is on another network", addr)
		}
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", reach[addr])
		if err == nil {
			_, err = io.WriteString(conn, preamble)
		}
		return conn, err
	}}, nil)
	t.Cleanup(func() { _ = client.Close() })
	return visitor{t, client}
}

func (v visitor) ask(addr string, code protocol.Code, fields protocol.Fields, content string) *protocol.Frame {
	resp, err := v.client.Call(v.Context(), addr, protocol.NewRequest(code, fields, []byte(content)))
	require.NoError(v, err)
	require.NoError(v, resp.Err())
	return resp
}

func (v visitor) send(addr string) message.OffsetID {
	h := header.Send{Topic: []byte("t"), DefaultTopic: []byte("TBW102"), DefaultQueues: 1, Properties: message.AppendProperty(nil, "KEYS", "k")}
	id, err := message.ParseOffsetID(v.ask(addr, protocol.SendMessageV2, h.Fields(protocol.SendMessageV2), "hello").Fields.Get("msgId"))
	require.NoError(v, err)
	return id
}

func (v visitor) records(addr string, code protocol.Code, h header.Header) []message.Record {
	records, err := message.DecodeAll(v.ask(addr, code, header.Encode(h), "").Body)
	require.NoError(v, err)
	require.NotEmpty(v, records)
	return records
}

func (v visitor) brokers(nameServer string) map[string]body.BrokerData {
	var info body.ClusterInfo
	require.NoError(v, fastjson.Unmarshal(v.ask(nameServer, protocol.GetBrokerClusterInfo, nil, "").Body, &info))
	return info.Brokers
}

func TestEachClientIsGivenAddressesThatItCanReach(t *testing.T) {
	const outside, far = "192.0.2.1:30911", "[2001:db8::1]:40911"
	ns1, ns2, broker1, broker2 := freeAddr(t), freeAddr(t), freeAddr(t), freeAddr(t)
	c := startCluster(t, standalone.Options{
		NamesrvSettings: map[string]string{"extraListeners": "outside://" + ns1 + ";far://" + ns2},
		Settings: map[string]string{
			"extraListeners": "outside://" + broker1 + ";far://" + broker2, "advertisedListeners": "outside://" + outside + ";far://" + far,
		},
	})
	for i, network := range []struct{ nameServer, advertised, bound string }{
		{c.NamesrvAddr(), c.BrokerAddr(), c.BrokerAddr()}, {ns1, outside, broker1}, {ns2, far, broker2}, {c.NamesrvAddr(), c.BrokerAddr(), c.BrokerAddr()},
	} {
		v := visit(t, "", map[string]string{"ns": network.nameServer, network.advertised: network.bound})
		var route body.Route
		require.NoError(t, fastjson.Unmarshal(v.ask("ns", protocol.GetRouteInfoByTopic, header.Encode(&header.Route{Topic: "TBW102"}), "").Body, &route))
		addr := route.Brokers[0].Addrs[body.MasterID]
		assert.Equal(t, network.advertised, addr)
		assert.Equal(t, addr, v.brokers("ns")["broker-a"].Addrs[body.MasterID])
		assert.Contains(t, string(v.ask("ns", protocol.GetSystemTopicListFromNS, nil, "").Body), addr)

		id := v.send(addr)
		queue := header.PopQueue{Group: fmt.Sprint("g", i), Topic: "t"}
		for code, h := range map[protocol.Code]header.Header{
			protocol.ViewMessageByID: &header.Offset{Offset: id.LogOffset},
			protocol.PullMessage:     &header.Pull{Group: "g", Topic: "t", MaxCount: 32, Subscription: "*", SysFlag: header.PullSubscribes},
			protocol.QueryMessage:    &header.QueryMessage{Topic: "t", Key: "k", MaxCount: 32, EndTime: 1 << 62},
			protocol.PeekMessage:     &header.Peek{PopQueue: queue, MaxCount: 32},
			protocol.PopMessage:      &header.Pop{Notification: header.Notification{PopQueue: queue}, MaxCount: 32, InvisibleMillis: 60_000},
		} {
			if pop, ok := h.(*header.Pop); ok {
				pop.Group += "-pops"
			}
			for _, record := range v.records(id.Host.String(), code, h) {
				assert.Equal(t, addr, record.StoreHost.String(), code.RequestName())
				assert.Equal(t, "hello", string(record.Body))
			}
		}
	}

	plain, err := c.AddBroker("broker-b", map[string]string{"extraListeners": "", "advertisedListeners": ""})
	require.NoError(t, err)
	assert.Equal(t, plain, visit(t, "", map[string]string{"ns": ns1}).brokers("ns")["broker-b"].Addrs[body.MasterID])
	_, err = c.AddBroker("broker-c", nil)
	assert.ErrorContains(t, err, "cannot open outside of extraListeners")
}

func TestBornHostIsTheProxysClient(t *testing.T) {
	trust := map[string]string{"trustedProxies": "127.0.0.1"}
	c := startCluster(t, standalone.Options{Settings: trust, NamesrvSettings: trust})
	v := visit(t, "PROXY TCP4 192.0.2.7 192.0.2.1 4000 10911\r\n", map[string]string{"ns": c.NamesrvAddr(), "broker": c.BrokerAddr()})
	assert.Len(t, v.brokers("ns"), 1)
	record := v.records("broker", protocol.ViewMessageByID, &header.Offset{Offset: v.send("broker").LogOffset})[0]
	assert.Equal(t, netip.MustParseAddrPort("192.0.2.7:4000"), record.BornHost)
}

func TestBrokerFollowsAnAddressServer(t *testing.T) {
	a, b := startCluster(t, standalone.Options{NoBroker: true}), startCluster(t, standalone.Options{NoBroker: true})
	var page atomic.Value
	page.Store(a.NamesrvAddr())
	web := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) { fmt.Fprintln(out, page.Load()) }))
	t.Cleanup(web.Close)
	addr, err := a.AddBroker("broker-a", map[string]string{
		"namesrvAddr": "", "fetchNamesrvAddrByAddressServer": "true", "fetchNamesrvAddrInterval": "20",
		"rmqAddressServerDomain": strings.TrimPrefix(web.URL, "http://"),
	})
	require.NoError(t, err)
	v := visit(t, "", map[string]string{"a": a.NamesrvAddr(), "b": b.NamesrvAddr(), "broker": addr})
	onlyOn := func(has, lacks string) {
		require.Eventually(t, func() bool { return len(v.brokers(has)) == 1 && len(v.brokers(lacks)) == 0 }, time.Minute, 5*time.Millisecond)
	}
	onlyOn("a", "b")
	page.Store(b.NamesrvAddr())
	onlyOn("b", "a")
	v.ask("broker", protocol.UpdateBrokerConfig, nil, "namesrvAddr="+a.NamesrvAddr())
	onlyOn("a", "b")
}
