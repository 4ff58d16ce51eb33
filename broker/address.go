package broker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/goddard-mq/goddard/internal/conf"
)

// fastPortGap is how far under the main port Java's clients look for the fast one.
const fastPortGap = 2

// listen takes the main and the fast port. If cfg asks for any free port, it is
// given the one that was found.
func listen(cfg *conf.Broker, open func(string) (net.Listener, error)) (main, fast net.Listener, err error) {
	if open == nil {
		open = func(addr string) (net.Listener, error) { return net.Listen("tcp", addr) }
	}
	on := func(port int) (net.Listener, error) {
		return open(net.JoinHostPort(cfg.BindAddress, strconv.Itoa(port)))
	}
	for tries := 1; ; tries++ {
		if main, err = on(cfg.ListenPort); err != nil {
			return nil, nil, fmt.Errorf("cannot take listenPort %d: %w", cfg.ListenPort, err)
		}
		port := cfg.ListenPort
		if tcp, ok := main.Addr().(*net.TCPAddr); ok {
			port = tcp.Port
		}
		if fast, err = on(port - fastPortGap); err == nil {
			if cfg.ListenPort = port; cfg.HAListenPort == 0 {
				cfg.HAListenPort = port + 1
			}
			return main, fast, nil
		}
		err = errors.Join(fmt.Errorf("cannot take the fast port %d, which is listenPort - 2: %w", port-fastPortGap, err), main.Close())
		if cfg.ListenPort != 0 || tries == 100 {
			return nil, nil, err
		}
	}
}

// resolveStoreHost returns brokerIP1 as the numeric address that records need.
func (b *Broker) resolveStoreHost(cfg *conf.Broker) netip.AddrPort {
	return b.resolveHost("brokerIP1", cfg.BrokerIP1, cfg.ListenPort)
}

func (b *Broker) resolveHost(key, host string, port int) netip.AddrPort {
	ip, err := netip.ParseAddr(host)
	if err != nil {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		found, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		if ip = netip.IPv4Unspecified(); err != nil {
			// The name may be one that only clients can resolve, as with Docker.
			b.log.Warn(key+" does not resolve here, so look-ups by offset message id will not find this broker",
				key, host, "error", err)
		} else { // Java prefers IPv4
			ip = found[max(0, slices.IndexFunc(found, func(a netip.Addr) bool { return a.Unmap().Is4() }))]
		}
	}
	return netip.AddrPortFrom(ip.Unmap().WithZone(""), uint16(port))
}
