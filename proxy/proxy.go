// Package proxy serves RocketMQ's 5.x SDKs over gRPC, and remoting clients that have only
// the proxy's address. It stores no message. In cluster mode it is a program of its own,
// and in local mode it runs in a broker, which it then calls directly.
//
// This package only makes the parts under internal, and starts and stops them in order.
package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/metrics"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/proxy/backend"
	"github.com/goddard-mq/goddard/proxy/internal/access"
	"github.com/goddard-mq/goddard/proxy/internal/directory"
	"github.com/goddard-mq/goddard/proxy/internal/front"
	"github.com/goddard-mq/goddard/proxy/internal/grpcapi"
	"github.com/goddard-mq/goddard/proxy/internal/remote"
	"github.com/goddard-mq/goddard/proxy/internal/routes"
	"github.com/goddard-mq/goddard/store/vfs"
)

// stopPatience is how long a stop waits for the calls that are under way.
const stopPatience = 2 * time.Second

// Options are what a proxy takes besides its settings. The zero value works.
type Options struct {
	Log *slog.Logger
	// FS, Listen and Dial stand in for the disk and the network.
	FS     vfs.FS
	Listen func(addr string) (net.Listener, error)
	Dial   func(ctx context.Context, addr string) (net.Conn, error)

	// The rest is for local mode.

	// Ports, unless nil, have been taken already. The proxy owns them from now on.
	Ports *Ports
	Local backend.Local
	// LocalAccess has the checks that the proxy makes in Local's place.
	LocalAccess *backend.LocalAccess
	// Metrics, unless nil, is the broker's port, which counts the calls.
	Metrics *metrics.Port
	// NameServers, unless nil, lists them as they are now, in place of NamesrvAddr.
	NameServers func() []string
}

// Proxy is a running proxy.
type Proxy struct {
	cfg   conf.Proxy
	log   *slog.Logger
	ports *Ports

	endLife     context.CancelFunc
	nameServers *remoting.Client
	routes      *routes.Table
	guard       *access.Guard
	brokers     *remote.Brokers
	api         *grpcapi.API
	grpc        *grpcServer
	front       *front.Front
	server      *remoting.Server
	monitor     monitor
	close       func() error
}

// Start takes the ports and serves. It needs no other server to be up.
func Start(cfg *conf.Proxy, opts Options) (_ *Proxy, err error) {
	p := &Proxy{cfg: *cfg, log: cmp.Or(opts.Log, slog.New(slog.DiscardHandler)), ports: opts.Ports}
	if p.ports == nil {
		p.ports, err = Listen(cfg, opts.Listen)
	}
	if err != nil {
		return nil, err
	}
	if err := p.openMonitor(opts); err != nil {
		return nil, errors.Join(err, p.ports.Close())
	}
	if err := p.assemble(opts); err != nil {
		p.monitor.port.Close()
		return nil, errors.Join(err, p.ports.Close())
	}
	p.serveMonitor()
	p.close = sync.OnceValue(p.stop)
	return p, nil
}

func (p *Proxy) assemble(opts Options) (err error) {
	wire := remoting.Config{Codec: p.cfg.Codec, MaxFrame: p.cfg.MaxFrame, Log: p.log, Dial: opts.Dial, MaxIdle: p.cfg.ChannelExpiredTimeout}
	if err := p.cfg.Secure(&wire); err != nil {
		return err
	}
	signed := wire
	if credentials := p.cfg.InnerClientAuthenticationCredentials; credentials.AccessKey != "" {
		signed.Sign = credentials.Sign
	}
	if opts.NameServers == nil {
		opts.NameServers = func() []string { return p.cfg.NamesrvAddr }
	}
	var life context.Context
	life, p.endLife = context.WithCancel(context.Background())
	p.nameServers = remoting.NewClient(signed, nil)
	p.routes = routes.New(life, p.nameServers, opts.NameServers)
	p.guard = access.New(access.Config{
		Own: &p.cfg.Access, Cluster: p.cfg.RocketMQClusterName, Local: opts.LocalAccess, Routes: p.routes, Wire: wire, Log: p.log,
	})
	vetted := signed
	vetted.Dial = p.guard.Vet(signed.Dial)
	p.brokers = remote.New(vetted)

	p.api, err = grpcapi.New(grpcapi.Config{
		Settings: &p.cfg, Log: p.log, Observe: cmp.Or(opts.Metrics, p.monitor.port).CallObserver(),
		Guard: p.guard, FS: cmp.Or(opts.FS, vfs.OS()), HandlesPath: p.handlesPath(opts.Local != nil),
		Directory: directory.New(life, p.routes, opts.Local, p.brokers, p.cfg.RocketMQClusterName),
	})
	if err != nil {
		p.endLife()
		return err
	}
	p.grpc = newGRPCServer(&p.cfg, p.log, p.api.Service(), p.ports.grpc.Addr())
	p.front = front.New(front.Config{Settings: &p.cfg, Routes: p.routes, Local: opts.Local, Guard: p.guard, Wire: signed, Log: p.log})
	p.server = remoting.NewServer(p.grpc.share(wire), p.accept)
	p.ports.serve(p.server)
	return nil
}

// handlesPath tells apart the proxies that share a directory. A broker's store has only one.
func (p *Proxy) handlesPath(isLocal bool) string {
	switch {
	case p.cfg.StateDir == "":
		return ""
	case isLocal:
		return filepath.Join(p.cfg.StateDir, "handles")
	}
	return filepath.Join(p.cfg.StateDir, fmt.Sprintf("handles-%d", p.cfg.GRPCServerPort))
}

// accept takes a connection that does not speak HTTP/2.
func (p *Proxy) accept(conn *remoting.Conn) remoting.Handler {
	if conn.Listener().String() == p.Addr() {
		return remoting.Answer(func(*remoting.Conn, *protocol.Frame) *protocol.Frame {
			return protocol.ErrorResponse(protocol.Errorf(protocol.RequestCodeNotSupported, "remoting: not supported on a proxy's gRPC port; use the name server or the proxy's remotingListenPort"))
		})(conn)
	}
	return p.front.Accept(conn)
}

// Addr returns the address on which the proxy serves gRPC.
func (p *Proxy) Addr() string { return p.ports.grpc.Addr().String() }

// RemotingAddr returns the address of the remoting front, or "" if there is none.
func (p *Proxy) RemotingAddr() string {
	if p.ports.remoting == nil {
		return ""
	}
	return p.ports.remoting.Addr().String()
}

// Figures are counts of what a proxy holds for gRPC clients at one moment.
type Figures struct {
	Connections, Clients int
	// Receives are under way, and most of them wait for a message.
	Receives       int
	RenewedHandles int
}

// Figures returns them.
func (p *Proxy) Figures() Figures {
	f := p.api.Figures()
	return Figures{Connections: p.grpc.connections(), Clients: f.Clients, Receives: f.Receives, RenewedHandles: f.RenewedHandles}
}

// Close answers the calls that are under way, saves the renewed handles and stops.
func (p *Proxy) Close() error { return p.close() }

func (p *Proxy) stop() error {
	p.monitor.withdraw()
	defer p.monitor.port.Close()
	ctx, cancel := context.WithTimeout(context.Background(), stopPatience)
	defer cancel()
	p.server.Drain(ctx)
	var stopping sync.WaitGroup
	stopping.Go(p.front.Close)
	p.grpc.stop(ctx, func() {
		p.api.Stop()
		p.brokers.EndPolls()
	})
	stopping.Wait()
	p.server.Shutdown(ctx)
	unsaved := p.api.Close()
	p.endLife()
	p.guard.Close()
	return errors.Join(unsaved, p.brokers.Close(), p.nameServers.Close())
}
