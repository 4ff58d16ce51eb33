package proxy

// The proxy's side of the HTTP port. In local mode the port is the broker's.

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/internal/metrics"
	"github.com/goddard-mq/goddard/protocol"
)

const nodeType = "proxy"

// probeInterval is the pause between a new proxy's tries of a name server, and probePatience
// is how long each may take.
const (
	probeInterval = 250 * time.Millisecond
	probePatience = 3 * time.Second
)

// A monitor is the HTTP port of a proxy in cluster mode. The proxy is ready once a name
// server has answered, and stays so: while the name servers are down it serves from the
// routes that it has, and a load balancer must not drop every proxy at once.
type monitor struct {
	port    *metrics.Port // nil unless configured
	reached atomic.Bool
	stop    context.CancelFunc
	probes  sync.WaitGroup
}

// openMonitor takes the HTTP port, if the settings ask for one.
func (p *Proxy) openMonitor(opts Options) (err error) {
	if opts.Local != nil {
		return nil
	}
	p.monitor.port, err = metrics.Open(metrics.Options{
		Settings: p.cfg.Metrics, Host: p.cfg.BindAddress, Cluster: p.cfg.ProxyClusterName, NodeType: nodeType, NodeID: p.cfg.ProxyName,
		Log: p.log, Listen: opts.Listen,
	})
	return err
}

// serveMonitor starts showing the proxy.
func (p *Proxy) serveMonitor() {
	m := &p.monitor
	if m.port == nil {
		return
	}
	var ctx context.Context
	ctx, m.stop = context.WithCancel(context.Background())
	for _, addr := range p.cfg.NamesrvAddr {
		m.probes.Go(func() { p.probe(ctx, addr) })
	}
	m.port.Serve(metrics.Source{Ready: m.ready, Collect: func(s *metrics.Scrape) {
		metrics.CollectLoad(s, p.server.Load())
		p.Collect(s)
	}})
}

// probe tries a name server until it or another has answered.
func (p *Proxy) probe(ctx context.Context, addr string) {
	for !p.monitor.reached.Load() {
		one, cancel := context.WithTimeout(ctx, probePatience)
		resp, err := p.nameServers.Call(one, addr, protocol.NewRequest(protocol.GetBrokerClusterInfo, nil, nil))
		cancel()
		if err == nil && resp.Code == protocol.Success {
			p.monitor.reached.Store(true)
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(probeInterval):
		}
	}
}

func (m *monitor) ready() error {
	if !m.reached.Load() {
		return errors.New("no name server has answered yet")
	}
	return nil
}

// withdraw says that the proxy is stopping. The port stays open.
func (m *monitor) withdraw() {
	m.port.Withdraw()
	if m.stop != nil {
		m.stop()
	}
	m.probes.Wait()
}

// Collect adds the proxy's metrics to a scrape.
func (p *Proxy) Collect(s *metrics.Scrape) {
	f := p.Figures()
	// As on Java, this one names the proxy even on a broker's port.
	s.Gauge("rocketmq_proxy_up", "Always 1.").Add(1,
		"cluster", p.cfg.ProxyClusterName, "node_id", p.cfg.ProxyName, "node_type", nodeType, "proxy_mode", strings.ToLower(string(p.cfg.Mode)))
	s.Gauge("goddard_proxy_connections", "Open gRPC connections.").Add(float64(f.Connections))
	s.Gauge("goddard_proxy_clients", "gRPC clients that the proxy knows.").Add(float64(f.Clients))
	s.Gauge("goddard_proxy_receives", "Receives that are under way, most of which wait for a message.").Add(float64(f.Receives))
	s.Gauge("goddard_proxy_renewed_handles", "Messages that the proxy keeps invisible for push consumers.").Add(float64(f.RenewedHandles))
}
