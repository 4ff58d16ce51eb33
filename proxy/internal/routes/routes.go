// Package routes owns what a proxy knows from the name servers: the queues of each topic,
// and the master of each broker group.
package routes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/proxy/internal/cache"
)

// nameServerPatience leaves time for another name server before a client gives up.
const nameServerPatience = time.Second

// longestOutage is how long a route outlives its brokers.
const longestOutage = 30 * time.Minute

// Table answers from memory, and is at most a few seconds behind the name servers.
type Table struct {
	calls       *remoting.Client
	nameServers func() []string
	last        atomic.Int32 // the index of the name server that last had an answer

	routes  *cache.Table[*Route]
	cluster *cache.Table[*body.ClusterInfo]
}

// New returns an empty Table, which asks nothing after life has ended.
func New(life context.Context, calls *remoting.Client, nameServers func() []string) *Table {
	return &Table{calls: calls, nameServers: nameServers, routes: cache.New[*Route](life), cluster: cache.New[*body.ClusterInfo](life)}
}

// Route returns a topic's route, which nobody may change. If no name server knows the
// topic, the error's code is TOPIC_NOT_EXIST.
func (t *Table) Route(ctx context.Context, topic string) (*Route, error) {
	return t.routes.Get(ctx, topic, t.fetchRoute)
}

func (t *Table) fetchRoute(ctx context.Context, topic string) (*Route, error) {
	var route body.Route
	err := t.ask(ctx, protocol.NewRequest(protocol.GetRouteInfoByTopic, header.Encode(&header.Route{Topic: topic}), nil), &route)
	if err == nil {
		return newRoute(route), nil
	}
	if last, known := t.routes.Last(topic); known && isMissing(err) && t.hasLostBroker(ctx, last) {
		return last, nil
	}
	return nil, err
}

func isMissing(err error) bool {
	refusal, refused := errors.AsType[*protocol.Error](err)
	return refused && refusal.Code == protocol.TopicNotExist
}

// hasLostBroker tells a topic whose brokers are down from one that has been deleted. Name
// servers forget both, and the first must not be auto-created anew on another broker.
func (t *Table) hasLostBroker(ctx context.Context, route *Route) bool {
	if time.Since(route.fetched) > longestOutage {
		return false
	}
	t.cluster.Doubt("")
	info, err := t.Cluster(ctx)
	return err != nil || slices.ContainsFunc(route.Brokers, func(b body.BrokerData) bool { return len(info.Brokers[b.BrokerName].Addrs) == 0 })
}

// Cluster returns every broker that the name servers know, which nobody may change.
func (t *Table) Cluster(ctx context.Context) (*body.ClusterInfo, error) {
	return t.cluster.Get(ctx, "", func(ctx context.Context, _ string) (*body.ClusterInfo, error) {
		info := new(body.ClusterInfo)
		return info, t.ask(ctx, protocol.NewRequest(protocol.GetBrokerClusterInfo, nil, nil), info)
	})
}

// Master returns the address of a broker group's master.
func (t *Table) Master(ctx context.Context, brokerName string) (string, error) {
	for range 2 {
		info, err := t.Cluster(ctx)
		if err != nil {
			return "", err
		}
		if addr := info.Brokers[brokerName].Addrs[body.MasterID]; addr != "" {
			return addr, nil
		}
		t.cluster.Doubt("")
	}
	return "", protocol.Errorf(protocol.ServiceNotAvailable, "the name servers know no master of the broker %.255q", brokerName)
}

// Doubt says that a broker did not do as a topic's route promised. The next look-up asks again.
func (t *Table) Doubt(topic string) {
	t.routes.Doubt(topic)
	t.cluster.Doubt("")
}

// ask tries the name servers in turn. One that has just started may not know what another
// does, so a refusal stands only if none has an answer.
func (t *Table) ask(ctx context.Context, req *protocol.Frame, content any) error {
	servers, first := t.nameServers(), int(t.last.Load())
	var refusal error
	failure := errors.New("none is set")
	for i := range servers {
		i = (first + i) % len(servers)
		one, cancel := context.WithTimeout(ctx, nameServerPatience)
		resp, err := t.calls.Call(one, servers[i], req)
		cancel()
		switch {
		case err != nil:
			failure = err
		case resp.Code == protocol.TopicNotExist:
			refusal = resp.Err()
		case resp.Code != protocol.Success:
			failure = errors.New(resp.Err().Error()) // as a refusal, it would remove the route
		default:
			t.last.Store(int32(i))
			return fastjson.Unmarshal(resp.Body, content)
		}
	}
	return cmp.Or(refusal, fmt.Errorf("no name server answers: %w", failure))
}
