package cluster

// The other brokers of this broker's group.

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
)

// Members returns the addresses of the group's brokers by id, from the name server that answers first.
func (c *Client) Members(ctx context.Context) (map[int64]string, error) {
	ctx, cancel := context.WithTimeout(ctx, routePatience)
	var calls sync.WaitGroup
	defer calls.Wait()
	defer cancel()
	type answer struct {
		members map[int64]string
		err     error
	}
	servers := c.nameServers()
	answers := make(chan answer, len(servers))
	for _, addr := range servers {
		calls.Go(func() {
			members, err := c.membersAt(ctx, addr)
			answers <- answer{members, err}
		})
	}
	var err error
	for range servers {
		a := <-answers
		if len(a.members) > 0 { // one that has only just started knows nobody
			return a.members, nil
		}
		err = cmp.Or(a.err, err)
	}
	return nil, err
}

func (c *Client) membersAt(ctx context.Context, nameServer string) (map[int64]string, error) {
	cfg := c.settings.Get()
	var group body.MemberGroup
	h := header.GetMemberGroup{ClusterName: cfg.BrokerClusterName, BrokerName: cfg.BrokerName}
	_, err := c.call(ctx, nameServer, protocol.NewRequest(protocol.GetBrokerMemberGroup, header.Encode(&h), nil), &group)
	if refusal, ok := errors.AsType[*protocol.Error](err); !ok || refusal.Code != protocol.RequestCodeNotSupported {
		return group.Group.Addrs, err
	}
	var all body.ClusterInfo // which is all that 4.x has
	_, err = c.call(ctx, nameServer, protocol.NewRequest(protocol.GetBrokerClusterInfo, nil, nil), &all)
	return all.Brokers[cfg.BrokerName].Addrs, err
}

// Slaves returns the addresses of the slaves that the name servers know.
func (c *Client) Slaves(ctx context.Context) (addrs []string) {
	members, _ := c.Members(ctx) // the registrar reports a name server that is down
	for id, addr := range members {
		if id != body.MasterID && addr != c.settings.Get().Addr() {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// Greet tells a slave that its master has started, with a log that ended at logEnd.
func (c *Client) Greet(ctx context.Context, slave string, logEnd int64) error {
	cfg := c.settings.Get()
	h := header.MasterAddresses{Addr: cfg.Addr(), HAAddr: cfg.HAAddr(), FlushOffset: header.Some(logEnd)}
	_, err := c.call(ctx, slave, protocol.NewRequest(protocol.ExchangeBrokerHAInfo, header.Encode(&h), nil), nil)
	return err
}

// HAAddrOf asks a broker for its replication address, which it gives only as a master.
func (c *Client) HAAddrOf(ctx context.Context, master string) (string, error) {
	resp, err := c.call(ctx, master, protocol.NewRequest(protocol.ExchangeBrokerHAInfo, nil, nil), nil)
	if err != nil {
		return "", err
	}
	var h header.MasterAddresses
	err = header.Decode(resp.Fields, &h)
	return h.HAAddr, err
}
