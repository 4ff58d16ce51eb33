package broker

// The proxy in local mode.

import (
	"github.com/goddard-mq/goddard/broker/internal/proxyapi"
	"github.com/goddard-mq/goddard/internal/metrics"
	"github.com/goddard-mq/goddard/proxy"
)

// startProxy serves the proxy's ports, if the broker has them.
func (b *Broker) startProxy(opts Options) (err error) {
	if opts.Proxy == nil {
		return nil
	}
	b.proxy, err = proxy.Start(opts.Proxy, proxy.Options{
		Log: b.log, FS: b.bareFS, Dial: opts.Dial, Ports: b.ports.proxy, Metrics: b.metrics, NameServers: b.registrar.NameServers,
		Local:       proxyapi.New(proxyapi.Config{Core: b.core, Role: &b.role, BrokerName: b.cfg.BrokerName}),
		LocalAccess: proxyapi.Access(&b.cfg, b.live.Get().Addr(), b.accounts, b.users),
	})
	if err != nil {
		return err
	}
	b.metrics.Serve(metrics.Source{Ready: b.ready, Collect: func(s *metrics.Scrape) {
		b.reporter.Collect(s)
		b.proxy.Collect(s)
	}})
	return nil
}

// stopProxy comes before the broker stops serving, since the proxy's last calls need it.
func (b *Broker) stopProxy() error {
	if b.proxy == nil {
		return nil
	}
	return b.proxy.Close()
}

// Proxy returns the broker's proxy, or nil if it has none.
func (b *Broker) Proxy() *proxy.Proxy { return b.proxy }

// ProxyAddr returns the address on which the broker serves gRPC, or "".
func (b *Broker) ProxyAddr() string {
	if b.proxy == nil {
		return ""
	}
	return b.proxy.Addr()
}
