package containers

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"
)

// createNetwork makes the network twice. Only Docker knows which subnet is
// free, yet it lets containers choose addresses only in a subnet that the
// caller named. Another run may take the subnet in between.
func (e *Engine) createNetwork(ctx context.Context) error {
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	before, err := ownAddresses()
	if err != nil {
		return err
	}
	options := client.NetworkCreateOptions{Driver: "bridge", Internal: true, Labels: e.labels()}
	for range 5 {
		var free network.IPAMConfig
		if free, err = e.freeSubnet(ctx, options); err != nil {
			break
		}
		named := options
		named.IPAM = &network.IPAM{Config: []network.IPAMConfig{free}}
		if _, err = e.docker.NetworkCreate(ctx, e.name, named); err == nil {
			e.subnet, e.gateway, e.lastHost = free.Subnet, free.Gateway, free.Gateway
			return e.checkBridge(before)
		}
	}
	return fmt.Errorf("%w: Docker made no network: %w", ErrUnavailable, err)
}

func (e *Engine) freeSubnet(ctx context.Context, options client.NetworkCreateOptions) (network.IPAMConfig, error) {
	if _, err := e.docker.NetworkCreate(ctx, e.name, options); err != nil {
		return network.IPAMConfig{}, err
	}
	made, err := e.docker.NetworkInspect(ctx, e.name, client.NetworkInspectOptions{})
	if err != nil {
		return network.IPAMConfig{}, err
	}
	if _, err := e.docker.NetworkRemove(ctx, e.name, client.NetworkRemoveOptions{}); err != nil {
		return network.IPAMConfig{}, err
	}
	for _, config := range made.Network.IPAM.Config {
		if subnet := config.Subnet.Masked(); subnet.Addr().Is4() {
			return network.IPAMConfig{Subnet: subnet, Gateway: subnet.Addr().Next()}, nil
		}
	}
	return network.IPAMConfig{}, fmt.Errorf("network %s has no IPv4 subnet", e.name)
}

// checkBridge looks for the network's gateway among this machine's addresses.
// It dials nothing: if the bridge is elsewhere, those addresses are strangers'.
func (e *Engine) checkBridge(before []netip.Addr) error {
	now, err := ownAddresses()
	if err != nil {
		return err
	}
	if slices.Contains(now, e.gateway) && !slices.Contains(before, e.gateway) {
		return nil
	}
	return fmt.Errorf("%w: this machine cannot reach the addresses of containers at %q, as with Docker Desktop "+
		"or a remote or rootless engine; use an engine that runs here as root, such as Debian's docker.io",
		ErrUnavailable, e.docker.DaemonHost())
}

func ownAddresses() ([]netip.Addr, error) {
	addrs, err := net.InterfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("list this machine's addresses: %w", err)
	}
	var own []netip.Addr
	for _, addr := range addrs {
		if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
			own = append(own, prefix.Addr())
		}
	}
	return own, nil
}

// nextAddress returns an address for one node. None is given twice, so a client
// that outlives its cluster never reaches another.
func (e *Engine) nextAddress() (netip.Addr, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	host := e.lastHost.Next()
	if broadcast := !e.subnet.Contains(host.Next()); broadcast {
		return netip.Addr{}, fmt.Errorf("subnet %s has no address left: give Docker larger default-address-pools", e.subnet)
	}
	e.lastHost = host
	return host, nil
}

// endpoint fixes the hardware address too, so that peers' ARP caches stay
// right when a node is replaced or reconnected.
func endpoint(host netip.Addr) *network.EndpointSettings {
	ip := host.As4()
	return &network.EndpointSettings{
		IPAMConfig: &network.EndpointIPAMConfig{IPv4Address: host},
		MacAddress: network.HardwareAddr{0x02, 0x42, ip[0], ip[1], ip[2], ip[3]},
	}
}
