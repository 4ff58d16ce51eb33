package replay

import (
	"bytes"
	"fmt"
	"net/netip"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/pcap/record"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
)

func (p *player) dial(addr string, calls []*exchange) (*link, error) {
	return dial(p.ctx, addr, &link{
		timeout: p.opts.Timeout, answer: answerer(calls), now: func() time.Time { return time.Unix(0, p.now.Load()) },
	})
}

// connect opens a connection at its first request, and again if the server has closed it.
func (p *player) connect(c *conn) (err error) {
	if c.link != nil && !c.link.isClosed() {
		return nil
	}
	addr := c.server.addr
	// A VIP port is not among the addresses that the user gave.
	if own, err := netip.ParseAddrPort(addr); c.vip && err == nil && !p.opts.isExternal() {
		addr = netip.AddrPortFrom(own.Addr(), own.Port()-record.VIPBelow).String()
	}
	if c.link, err = p.dial(addr, c.calls); err != nil {
		return fmt.Errorf("reach the stand-in for %s: %w", c.server, err)
	}
	local := c.link.socket.LocalAddr().String()
	c.server.comparer.Declare(c.Client.String(), local)
	c.server.comparer.Declare(c.Origin.String(), local)
	for alias := range c.aliases {
		c.server.comparer.Declare(alias, local)
	}
	return nil
}

func (p *player) hangUp(x *exchange) {
	if c := x.conn; c.link != nil {
		c.link.hangUp(p.patience)
		p.reportUnclaimed(c, x.ended.Add(time.Nanosecond))
		p.awaitDeparture(x, c.link.socket.LocalAddr().String())
		c.link = nil
		p.noteChanges(x)
	}
}

// awaitDeparture waits until a server has forgotten the client or the broker on
// a connection, which it may do after it has closed its end.
func (p *player) awaitDeparture(x *exchange, local string) {
	if len(x.writes) == 0 {
		return
	}
	l, err := p.dial(x.conn.server.addr, nil)
	if err != nil {
		return // The next request will say so.
	}
	defer l.hangUp(0)
	deadline := time.Now().Add(p.patience)
	await := func(addr string, code protocol.Code, fields protocol.Fields) {
		for pause := time.Millisecond; ; pause *= 2 {
			if reply, err := (admin{p, l}).call(code, fields, nil); err != nil || !bytes.Contains(reply.Body, []byte(addr+`"`)) {
				return
			}
			if time.Now().After(deadline) {
				shorten(&p.patience)
				return
			}
			p.sleep(min(pause, 200*time.Millisecond))
		}
	}
	for _, c := range x.writes {
		if c.table == members {
			await(local, protocol.GetConsumerConnectionList, protocol.Fields{}.With("consumerGroup", c.name))
		}
	}
	for _, b := range x.conn.registrants {
		await(b.addrs[0], protocol.GetBrokerClusterInfo, nil)
	}
}

func shorten(wait *time.Duration) { *wait = max(*wait/2, leastPatience) }

// fence returns once the server has taken up all that was sent on a connection.
func (p *player) fence(c *conn) {
	request := protocol.NewRequest(protocol.CheckClientConfig, nil, []byte("{}"))
	if !c.server.isBroker {
		request = protocol.NewRequest(protocol.GetKVConfig, header.Encode(&header.KVKey{Namespace: "replay", Key: "fence"}), nil)
	}
	c.link.send(request).wait(p.opts.Timeout)
}
