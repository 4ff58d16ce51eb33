// Package cluster owns what a broker asks of the other servers: routes and the members
// of its group from name servers, and calls to other brokers.
package cluster

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/settings"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// routePatience leaves time for another name server before a client gives up.
const routePatience = time.Second

// Client calls name servers and other brokers.
type Client struct {
	calls       *remoting.Client
	wire        remoting.Config
	settings    *settings.Live
	nameServers func() []string
	lastRouter  atomic.Int32 // the index of the name server that last knew a route
}

// New returns a Client. calls is made from wire, and nameServers lists them as they are now.
func New(calls *remoting.Client, wire remoting.Config, live *settings.Live, nameServers func() []string) *Client {
	return &Client{calls: calls, wire: wire, settings: live, nameServers: nameServers}
}

// call returns the reply, unless it is a refusal, and decodes its body into content unless that is nil.
func (c *Client) call(ctx context.Context, addr string, req *protocol.Frame, content any) (*protocol.Frame, error) {
	resp, err := c.calls.Call(ctx, addr, req)
	if err == nil {
		err = resp.Err()
	}
	if err == nil && content != nil {
		err = fastjson.Unmarshal(resp.Body, content)
	}
	return resp, err
}

// Route asks the name servers in turn for a topic's route. It returns nil if none knows it.
func (c *Client) Route(topic string) *body.Route {
	servers, first := c.nameServers(), int(c.lastRouter.Load())
	for i := range servers {
		i = (first + i) % len(servers)
		route := new(body.Route)
		ctx, cancel := context.WithTimeout(context.Background(), routePatience)
		_, err := c.call(ctx, servers[i], protocol.NewRequest(protocol.GetRouteInfoByTopic, header.Encode(&header.Route{Topic: topic}), nil), route)
		cancel()
		if err == nil {
			c.lastRouter.Store(int32(i))
			return route
		}
	}
	return nil
}
