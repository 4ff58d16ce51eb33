package cluster

// The proxies, and what all gRPC clients have in common.

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/broker/accounting/internal/sdk"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol/messaging"
	"github.com/goddard-mq/goddard/proxy"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

const (
	proxyPort = 8081
	// anyBroker stands for the broker behind a proxy, which a gRPC client is not told.
	anyBroker = "a proxy"
)

// chooseProxies gives half of the seeds gRPC clients, in local mode or in cluster mode.
func (w *world) chooseProxies() {
	switch w.random.IntN(4) {
	case 0:
		w.gateways = w.brokers
		w.logf("each broker has a proxy in local mode")
	case 1:
		for id := byte(1); id <= 2; id++ {
			m := newMachine(fmt.Sprint("x", id), 4, id, proxyPort, (*actor).prepareProxy)
			m.disk = crashfs.New(w.random.Uint64())
			w.proxies = append(w.proxies, m)
		}
		w.gateways = w.proxies
		w.logf("two proxies run in cluster mode")
	}
}

// proxySettings keeps the times of renewal only in the seeds that have time for them.
func (w *world) proxySettings(m *machine) *conf.Proxy {
	cfg := conf.DefaultProxy()
	cfg.BindAddress, cfg.GRPCServerPort, cfg.RemotingListenPort, cfg.MinInvisible = m.host.String(), proxyPort, -1, time.Second
	cfg.NamesrvAddr, cfg.StateDir = []string{w.nameServer.addr}, "/state"
	// A proxy goes on renewing a message for a client that another proxy has told to drop it, until this time.
	cfg.RenewMax = renewedFor
	if !w.slowPops {
		cfg.RenewMax = time.Minute
		cfg.DefaultInvisible, cfg.RenewAhead, cfg.ChannelExpiredTimeout = 12*time.Second, 5*time.Second, 20*time.Second
	}
	return cfg
}

// localProxy returns nil unless the seed has proxies in local mode.
func (w *world) localProxy(m *machine, broker *conf.Broker) *conf.Proxy {
	if !slices.Contains(w.gateways, m) {
		return nil
	}
	cfg := w.proxySettings(m)
	cfg.Join(broker)
	return cfg
}

func (a *actor) prepareProxy(m *machine, r *run) func() (io.Closer, error) {
	cfg := a.proxySettings(m)
	r.mount(m.disk)
	return func() (io.Closer, error) {
		return proxy.Start(cfg, proxy.Options{FS: r.disk, Listen: r.process.Listen, Dial: r.process.Dial, Log: r.log})
	}
}

// disturbProxy is a fault of a proxy in cluster mode, beside whatever befalls the brokers.
func (a *actor) disturbProxy() {
	a.sleepUpTo(8 * time.Second)
	if len(a.proxies) == 0 || a.oneIn(3) {
		return
	}
	m := pick(a.world, a.proxies...)
	if m.busy {
		return
	}
	m.busy = true
	defer func() { m.busy = false }()
	a.count("faults of a proxy in cluster mode")
	mend := pick[fault](a.world, (*actor).takeDown, (*actor).takeDown, (*actor).pause, (*actor).cutAtRandom, (*actor).resetConnections)(a, m)
	a.sleepUpTo(4 * time.Second)
	mend()
}

// An sdkClient is one process of a gRPC SDK. It uses one proxy at a time, as behind a load
// balancer, and mostly moves to another when a call gets no reply.
type sdkClient struct {
	name  string
	conns []*sdk.Conn // one for each gateway
	using int
	moved chan struct{} // closed when using changes
}

// newSDKClient starts a process that lives as long as the actor. It passes the checks of transactions on.
func (a *actor) newSDKClient(name string, settings *messaging.Settings, checked func(*sdk.Check)) *sdkClient {
	process := a.network.Start(a.hostOf(name))
	c := &sdkClient{name: name, using: a.random.IntN(len(a.gateways)), moved: make(chan struct{})}
	a.sdkClients++
	for _, m := range a.gateways {
		conn := sdk.Dial(fmt.Sprint(name, "@", a.sdkClients), netip.AddrPortFrom(m.host, proxyPort).String(), process.Dial)
		c.conns = append(c.conns, conn)
	}
	silently := a.oneIn(2)
	a.running.Go(func() {
		<-a.ctx.Done()
		if silently {
			process.PowerOff()
		}
		for _, conn := range c.conns {
			conn.Close()
		}
	})
	a.spawn(func(a *actor) {
		for ; ; a.sleepUntil(c.moved, time.Second) {
			a.listen(c, settings, checked)
		}
	})
	a.spawn(func(a *actor) {
		for {
			a.sleep(8 * time.Second)
			a.invoke(c, callTimeout, func(ctx context.Context, conn *sdk.Conn) *messaging.Status { return conn.Heartbeat(ctx, settings) })
		}
	})
	return c
}

// listen keeps a Telemetry stream until that breaks, or the client moves.
func (a *actor) listen(c *sdkClient, settings *messaging.Settings, checked func(*sdk.Check)) {
	ctx, cancel := context.WithCancel(a.ctx)
	defer cancel()
	conn, moved := c.conns[c.using], c.moved
	a.running.Go(func() {
		select {
		case <-moved:
			cancel()
		case <-ctx.Done():
		}
	})
	a.await(func() { conn.Listen(ctx, settings, checked) })
}

// invoke makes a call, which must not use the world.
func (a *actor) invoke(c *sdkClient, timeout time.Duration, call func(context.Context, *sdk.Conn) *messaging.Status) answer {
	ctx, cancel := context.WithTimeout(a.ctx, timeout)
	defer cancel()
	used := c.using
	r := answer{from: anyBroker + " at " + a.gateways[used].name, span: span{began: time.Now()}}
	a.await(func() { r.status = call(ctx, c.conns[used]) })
	r.ended = time.Now()
	if r.status == nil && c.using == used && a.oneIn(2) {
		c.using = (used + 1) % len(c.conns)
		close(c.moved)
		c.moved = make(chan struct{})
		a.count("moves to another proxy")
	}
	return r
}
