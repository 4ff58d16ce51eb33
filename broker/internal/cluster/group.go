package cluster

// The other brokers of this broker's group.

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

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

// memberGroupPatience is how long a name server may be silent before it is also asked as 4.x is.
const memberGroupPatience = 100 * time.Millisecond

// membersAt asks for the whole cluster unless its request for the group is soon answered.
// A name server of 4.x lacks that request, and does not even refuse it.
func (c *Client) membersAt(ctx context.Context, nameServer string) (map[int64]string, error) {
	cfg := c.settings.Get()
	ctx, cancel := context.WithCancel(ctx)
	var asking sync.WaitGroup
	defer asking.Wait()
	defer cancel()
	var group body.MemberGroup
	var groupErr error
	answered := make(chan struct{})
	asking.Go(func() {
		defer close(answered)
		h := header.GetMemberGroup{ClusterName: cfg.BrokerClusterName, BrokerName: cfg.BrokerName}
		_, groupErr = c.call(ctx, nameServer, protocol.NewRequest(protocol.GetBrokerMemberGroup, header.Encode(&h), nil), &group)
	})
	select {
	case <-answered:
		if refusal, ok := errors.AsType[*protocol.Error](groupErr); !ok || refusal.Code != protocol.RequestCodeNotSupported {
			return group.Group.Addrs, groupErr
		}
	case <-time.After(memberGroupPatience):
	}
	var all body.ClusterInfo
	_, err := c.call(ctx, nameServer, protocol.NewRequest(protocol.GetBrokerClusterInfo, nil, nil), &all)
	if err != nil {
		<-answered
		if groupErr == nil {
			return group.Group.Addrs, nil
		}
	}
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
