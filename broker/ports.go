package broker

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strconv"

	"github.com/goddard-mq/goddard/broker/internal/settings"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/proxy"
)

// fastPortGap is how far under the main port Java's clients look for the fast one.
const fastPortGap = 2

// ports are the broker's listeners, but for that of its metrics.
type ports struct {
	main, fast, replication net.Listener
	extra                   conf.Bound
	extraHosts              map[string]netip.AddrPort // by a listener's name
	proxy                   *proxy.Ports              // nil without one
}

// listen takes every port or none. Where cfg asks for any free port, it is given the one that was found.
func listen(cfg *conf.Broker, opts Options, log *slog.Logger) (_ *ports, err error) {
	open := func(port int) (net.Listener, error) {
		addr := net.JoinHostPort(cfg.BindAddress, strconv.Itoa(port))
		if opts.Listen == nil {
			return net.Listen("tcp", addr)
		}
		return opts.Listen(addr)
	}
	p, anyHAPort := &ports{extraHosts: map[string]netip.AddrPort{}}, opts.AnyHAPort || cfg.ListenPort == 0
	if p.main, p.fast, err = listenForClients(cfg, open); err != nil {
		return nil, err
	}
	if p.replication, err = listenForSlaves(cfg, open, anyHAPort); err != nil {
		return nil, errors.Join(err, p.main.Close(), p.fast.Close())
	}
	if p.extra, err = cfg.ListenExtra(opts.Listen); err != nil {
		return nil, errors.Join(err, p.main.Close(), p.fast.Close(), p.replication.Close())
	}
	if opts.Proxy != nil {
		if p.proxy, err = proxy.Listen(opts.Proxy, opts.Listen); err != nil {
			return nil, errors.Join(err, p.close())
		}
	}
	for _, l := range cfg.AdvertisedListeners {
		host, digits, _ := net.SplitHostPort(l.Addr) // conf has checked it
		port, _ := strconv.Atoi(digits)
		p.extraHosts[l.Name] = settings.ResolveHost(log, "advertisedListeners", host, port)
	}
	return p, nil
}

func listenForClients(cfg *conf.Broker, open func(port int) (net.Listener, error)) (main, fast net.Listener, err error) {
	for tries := 1; ; tries++ {
		if main, err = open(cfg.ListenPort); err != nil {
			return nil, nil, fmt.Errorf("cannot take listenPort %d: %w", cfg.ListenPort, err)
		}
		port := portOf(main, cfg.ListenPort)
		if fast, err = open(port - fastPortGap); err == nil {
			cfg.ListenPort, cfg.HAListenPort = port, cmp.Or(cfg.HAListenPort, port+1)
			return main, fast, nil
		}
		err = errors.Join(fmt.Errorf("cannot take the fast port %d, which is listenPort - 2: %w", port-fastPortGap, err), main.Close())
		if cfg.ListenPort != 0 || tries == 100 {
			return nil, nil, err
		}
	}
}

func listenForSlaves(cfg *conf.Broker, open func(port int) (net.Listener, error), anyPort bool) (net.Listener, error) {
	if d := &cfg.DLedger; d.Enabled { // which has no other replication port
		l, err := open(d.Port())
		if err != nil {
			return nil, fmt.Errorf("cannot take port %d, which dLegerPeers gives to %s: %w", d.Port(), d.Self, err)
		}
		return l, nil
	}
	l, err := open(cfg.HAListenPort)
	if err != nil && anyPort {
		l, err = open(0)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot take haListenPort %d: %w", cfg.HAListenPort, err)
	}
	cfg.HAListenPort = portOf(l, cfg.HAListenPort)
	return l, nil
}

func portOf(l net.Listener, asked int) int {
	if tcp, ok := l.Addr().(*net.TCPAddr); ok {
		return tcp.Port
	}
	return asked
}

// hostOf returns the advertised address of the extra listener that took a connection, or zero.
func (p *ports) hostOf(conn *remoting.Conn) netip.AddrPort { return p.extraHosts[p.extra.NameOf(conn)] }

// close is for a start that has failed. Otherwise each listener is closed by the part that serves it.
func (p *ports) close() error {
	return errors.Join(p.main.Close(), p.fast.Close(), p.replication.Close(), p.extra.Close(), p.proxy.Close())
}
