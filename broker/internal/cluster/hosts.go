package cluster

// Where the group's brokers connect from, which is who may copy the log while access control is on.

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/ha"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// lookupPatience bounds each of the two steps of a look-up of the group.
const lookupPatience = 1500 * time.Millisecond

// GroupHosts returns the addresses from which the rest of the group may connect.
// replicas lists the brokers that the replication mode knows of by itself.
func (c *Client) GroupHosts(ctx context.Context, replicas func(context.Context) ([]string, error)) ([]netip.Addr, error) {
	others, err := c.otherBrokers(ctx, replicas)
	return c.hostsOf(ctx, others), err
}

// MemberHosts returns the IP addresses of the other members of a DLedger group.
func (c *Client) MemberHosts(ctx context.Context, members []conf.QuorumMember) ([]netip.Addr, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupPatience)
	defer cancel()
	found := make([][]netip.Addr, len(members))
	var lookups sync.WaitGroup
	for i, member := range members {
		host, _, _ := net.SplitHostPort(member.Addr) // conf has checked it
		lookups.Go(func() { found[i] = resolveHost(ctx, host) })
	}
	lookups.Wait()
	all := slices.Concat(found...)
	if len(all) == 0 && len(members) > 0 {
		return nil, errors.New("no host in dLegerPeers can be resolved")
	}
	if slices.ContainsFunc(all, isLocal) {
		all = append(all, ha.ThisHost())
	}
	return all, nil
}

// otherBrokers returns the main addresses of the rest of the group. It asks every name
// server and the controller, since only one may have heard of a new slave yet.
func (c *Client) otherBrokers(ctx context.Context, replicas func(context.Context) ([]string, error)) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupPatience)
	defer cancel()
	servers := c.nameServers()
	found, failed := make([][]string, len(servers)+1), make([]error, len(servers)+1)
	var calls sync.WaitGroup
	for i, addr := range servers {
		calls.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, routePatience)
			defer cancel()
			members, err := c.membersAt(ctx, addr)
			found[i], failed[i] = slices.Collect(maps.Values(members)), err
		})
	}
	found[len(servers)], failed[len(servers)] = replicas(ctx)
	calls.Wait()
	all := slices.Concat(found...)
	if len(all) == 0 { // not even this broker
		return nil, errors.Join(append(failed, errors.New("no name server or controller knows the group"))...)
	}
	slices.Sort(all)
	all = slices.DeleteFunc(slices.Compact(all), func(addr string) bool { return addr == c.settings.Get().Addr() })
	return all[:min(len(all), ha.MaxLinks)], nil
}

// hostsOf returns the addresses of each broker's host name, and of its brokerIP2.
func (c *Client) hostsOf(ctx context.Context, brokers []string) []netip.Addr {
	ctx, cancel := context.WithTimeout(ctx, lookupPatience)
	defer cancel()
	main, second := make([][]netip.Addr, len(brokers)), make([][]netip.Addr, len(brokers))
	var calls sync.WaitGroup
	for i, addr := range brokers {
		host, _, _ := net.SplitHostPort(addr)
		calls.Go(func() { main[i] = resolveHost(ctx, host) })
		calls.Go(func() { second[i] = resolveHost(ctx, c.replicationHostOf(ctx, addr)) })
	}
	calls.Wait()
	all := slices.Concat(main...)
	if slices.ContainsFunc(all, isLocal) {
		all = append(all, ha.ThisHost())
	}
	// A brokerIP2 that was detected may be one that every machine has, such as Docker's bridge.
	return append(all, slices.DeleteFunc(slices.Concat(second...), isLocal)...)
}

// replicationHostOf returns a broker's brokerIP2, or "" if it does not tell. The request
// is unsigned: anyone can register an address, and a signature can be used again.
func (c *Client) replicationHostOf(ctx context.Context, addr string) string {
	wire := c.wire
	wire.Sign = nil
	client := remoting.NewClient(wire, nil)
	defer client.Close() //nolint:errcheck // it never fails
	resp, err := client.Call(ctx, addr, protocol.NewRequest(protocol.GetBrokerConfig, nil, nil))
	if err != nil || resp.Code != protocol.Success {
		return ""
	}
	return conf.ParseJavaSettings(resp.Body, resp.Version).Values["brokerIP2"]
}

func resolveHost(ctx context.Context, host string) []netip.Addr {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}
	}
	if host == "" {
		return nil
	}
	addrs, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host) // its connection is refused, and that is logged
	return addrs
}

func isLocal(addr netip.Addr) bool {
	addr = addr.Unmap()
	if addr.IsLoopback() {
		return true
	}
	own, _ := net.InterfaceAddrs() // without them, only loopback is local
	return slices.ContainsFunc(own, func(a net.Addr) bool {
		prefix, _ := netip.ParsePrefix(a.String())
		return prefix.Addr() == addr
	})
}
