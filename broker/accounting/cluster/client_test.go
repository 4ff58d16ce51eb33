package cluster

// What all clients have in common: connections, requests and routes.

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/messaging"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// callTimeout is a little more than slaveTimeout, so that a client hears that code too.
const callTimeout = 3500 * time.Millisecond

// A client is one process, on a host of its own.
type client struct {
	name     string
	host     netip.Addr
	language protocol.Language
	conns    *remoting.Client
	routes   map[string]route // by topic
	// asked takes the broker's requests, on another goroutine. It may be nil.
	asked func(*remoting.Conn, *protocol.Frame)
}

type route struct {
	body.QueueData
	addrs map[int64]string // by broker id
}

func (r route) master() string { return r.addrs[body.MasterID] }

// source is where a consumer reads and commits: the master, or without one a slave.
func (r route) source() string {
	if len(r.addrs) == 0 {
		return ""
	}
	return r.addrs[slices.Min(slices.Collect(maps.Keys(r.addrs)))]
}

// hostOf gives a client's name the same host each time.
func (w *world) hostOf(name string) netip.Addr {
	if !slices.Contains(w.clientNames, name) {
		w.clientNames = append(w.clientNames, name)
	}
	return clientHost(slices.Index(w.clientNames, name))
}

// newClient starts a process that lives as long as the actor.
func (a *actor) newClient(name string) *client {
	c := &client{name: name, host: a.hostOf(name), routes: map[string]route{}}
	process := a.network.Start(c.host)
	c.conns = remoting.NewClient(remoting.Config{Dial: process.Dial}, remoting.Answer(func(conn *remoting.Conn, req *protocol.Frame) *protocol.Frame {
		if c.asked != nil {
			c.asked(conn, req)
		}
		return protocol.NewResponse(protocol.Success, nil, nil)
	}))
	a.running.Go(func() {
		<-a.ctx.Done()
		_ = c.conns.Close() // it never fails
	})
	return c
}

func clientHost(index int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, 3, byte(index + 1)}) }

// answer is what came of a request.
type answer struct {
	*protocol.Frame                   // nil if there was no reply
	status          *messaging.Status // in its place, from a proxy
	from            string
	span
}

// A span is the time from a request until its reply or its timeout.
type span struct{ began, ended time.Time }

func (r answer) is(code protocol.Code) bool { return r.Frame != nil && r.Code == code }

func (r answer) ok() bool { return r.is(protocol.Success) || r.status.GetCode() == messaging.Code_OK }

func (r answer) String() string {
	switch {
	case r.ok():
		return "ok from " + r.from
	case r.status != nil:
		return fmt.Sprintf("%v from %s (%.120s)", r.status.Code, r.from, r.status.Message)
	case r.Frame == nil:
		return "no reply from " + r.from
	}
	return fmt.Sprintf("code %d from %s (%.120s)", r.Code, r.from, r.Remark)
}

func request(code protocol.Code, h header.Header, content any) *protocol.Frame {
	req := protocol.NewRequest(code, nil, nil)
	if h != nil {
		req.Fields = header.Encode(h)
	}
	if content != nil {
		req.Body = fastjson.Marshal(content)
	}
	return req
}

// call sends a request to an address, which is empty if the client knows none.
func (a *actor) call(c *client, addr string, req *protocol.Frame, timeout time.Duration) answer {
	r := answer{from: a.nameOf(addr), span: span{began: time.Now()}}
	if addr != "" {
		ctx, cancel := context.WithTimeout(a.ctx, timeout)
		defer cancel()
		req.Language = c.language
		a.await(func() { r.Frame, _ = c.conns.Call(ctx, addr, req) })
	}
	r.ended = time.Now()
	return r
}

func (a *actor) ask(c *client, addr string, code protocol.Code, h header.Header, content any) answer {
	return a.call(c, addr, request(code, h, content), callTimeout)
}

func (a *actor) decodeHeader(r answer, into header.Header) { a.must(header.Decode(r.Fields, into)) }

func (a *actor) decodeBody(r answer, into any) { a.must(fastjson.Unmarshal(r.Body, into)) }

func (a *actor) offsetIn(r answer) int64 {
	var h header.Offset
	a.decodeHeader(r, &h)
	return h.Offset
}

// lookUp refreshes a route. As the official clients do, it keeps the old one if there is none.
func (a *actor) lookUp(c *client, topic string) route {
	if r := a.ask(c, a.nameServer.addr, protocol.GetRouteInfoByTopic, &header.Route{Topic: topic}, nil); r.ok() {
		var found body.Route
		a.decodeBody(r, &found)
		if len(found.Queues) > 0 && len(found.Brokers) > 0 {
			c.routes[topic] = route{found.Queues[0], found.Brokers[0].Addrs}
		}
	}
	return c.routes[topic]
}

// keepInTouch refreshes a client's routes, sends its heartbeat to every broker in them,
// and calls refreshed. Some clients do so every 30 s, as the official ones do, and some sooner.
func (a *actor) keepInTouch(c *client, topics []string, heartbeat *body.Heartbeat, refreshed func()) {
	period := pick[time.Duration](a.world, 2, 5, 10, 30) * time.Second
	for {
		for _, topic := range topics {
			a.lookUp(c, topic)
		}
		for _, addr := range c.routes[topics[0]].addrs {
			a.spawn(func(a *actor) { a.ask(c, addr, protocol.Heartbeat, nil, heartbeat) })
		}
		refreshed()
		if a.calm || c.routes[topics[0]].addrs == nil {
			a.sleep(3 * time.Second)
		} else {
			a.sleepUntil(a.reckoning, period)
		}
	}
}
