// Package namesrv is the name server. Brokers register their topics with it, and
// clients ask it for a topic's route: the brokers that hold its queues. It also keeps
// a small key-value config, its only state on disk.
//
// Requests are answered on their connection's goroutine, so each peer's take effect
// in order, and none after its connection's end has been seen.
//
// Lock order: Server.updating, Server.mu, then routeCache.mu.
package namesrv

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/metrics"
	"github.com/goddard-mq/goddard/namesrv/controller"
	"github.com/goddard-mq/goddard/namesrv/internal/kv"
	"github.com/goddard-mq/goddard/namesrv/internal/routes"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/store/vfs"
)

// closeTimeout is how long Close waits for peers to take their last replies.
const closeTimeout = 3 * time.Second

// Options hold what a server needs besides its settings. The zero value works.
type Options struct {
	// Log defaults to none.
	Log *slog.Logger
	// Listener replaces the configured address. Start owns it, even if it fails.
	Listener net.Listener
	// ControllerListener does the same for the controller, if the settings ask for one.
	ControllerListener net.Listener
	// Listen stands in for the network when extraListeners are opened.
	Listen func(addr string) (net.Listener, error)
	// FS holds the KV config. It defaults to the real disk.
	FS vfs.FS
	// Dial reaches brokers, which notifyMinBrokerIdChanged and a controller call for.
	Dial func(ctx context.Context, addr string) (net.Conn, error)
}

// Server is a running name server.
type Server struct {
	log      *slog.Logger
	addr     string
	started  time.Time
	remoting *remoting.Server
	kv       *kv.Store
	port     *metrics.Port // nil unless configured
	notifier *notifier
	noRoute  noRouteLog

	controller *controller.Server // or nil

	updating sync.Mutex // held while the settings change
	cfg      atomic.Pointer[conf.Namesrv]
	rescan   chan struct{} // says that the settings have changed

	mu    sync.RWMutex
	table *routes.Table
	cache routeCache // filled under mu's read lock, and emptied under its write lock

	stop    context.CancelFunc
	workers sync.WaitGroup
}

// Start returns a server that is ready for requests. It keeps cfg, which must not
// change. A start that fails has written nothing.
func Start(cfg *conf.Namesrv, opts Options) (*Server, error) {
	if opts.Log == nil {
		opts.Log = slog.New(slog.DiscardHandler)
	}
	if opts.FS == nil {
		opts.FS = vfs.OS()
	}
	listener := opts.Listener
	if listener == nil {
		var err error
		if listener, err = net.Listen("tcp", net.JoinHostPort(cfg.BindAddress, strconv.Itoa(cfg.ListenPort))); err != nil {
			return nil, fmt.Errorf("%w: check listenPort and bindAddress", err)
		}
	}
	wire := remoting.Config{Codec: cfg.Codec, MaxFrame: cfg.MaxFrame, MaxIdle: cfg.MaxIdle, Log: opts.Log, Dial: opts.Dial}
	extra, err := cfg.ListenExtra(opts.Listen)
	if err == nil {
		err = cfg.Secure(&wire)
	}
	var port *metrics.Port
	if err == nil {
		port, err = openPort(cfg, opts, listener.Addr().String())
	}
	var store *kv.Store
	if err == nil {
		store, err = kv.Open(opts.FS, opts.Log, cfg.KVConfigPath)
	}
	if err != nil {
		port.Close()
		_, _ = listener.Close(), extra.Close()
		return nil, err
	}

	ctx, stop := context.WithCancel(context.Background())
	s := &Server{
		log:      opts.Log,
		addr:     listener.Addr().String(),
		started:  time.Now(),
		kv:       store,
		port:     port,
		notifier: newNotifier(wire),
		rescan:   make(chan struct{}, 1),
		table:    routes.New(routes.DefaultLimits()),
		stop:     stop,
	}
	s.cfg.Store(cfg)
	s.workers.Go(func() { s.expire(ctx) })
	s.workers.Go(func() { s.notifier.run(ctx) })
	requests := dispatch()
	wire.Observe = port.Observer()
	s.remoting = remoting.NewServer(wire, func(conn *remoting.Conn) remoting.Handler {
		return &session{Server: s, conn: conn, requests: requests, listener: extra.NameOf(conn)}
	})
	s.remoting.Serve(listener)
	for _, l := range extra.All {
		s.remoting.Serve(l)
	}
	if err := s.startController(cfg, opts); err != nil {
		return nil, err
	}
	port.Serve(metrics.Source{Collect: s.collect, Ready: s.ready})
	return s, nil
}

// Addr returns the address that the server listens on.
func (s *Server) Addr() string { return s.addr }

// Close answers the requests that have been read, and stops. It may be repeated.
func (s *Server) Close() error {
	// First, so that brokers are not told of each other's leaving as we hang up.
	s.stop()
	s.port.Close()
	s.workers.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	s.remoting.Shutdown(ctx)
	return s.closeController()
}

// read runs a query of the table.
func read[T any](s *Server, query func(*routes.Table) T) T {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return query(s.table)
}

// change runs a change of the table, and forgets the routes that it outdates.
func (s *Server) change(apply func(*routes.Table)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.table.Revision()
	apply(s.table)
	if s.table.Revision() != before {
		s.cache.clear()
	}
}

// forgetRoutes follows a change of something else that routes are made from. Taking
// the lock waits out any query that saw the old state and has yet to be cached.
func (s *Server) forgetRoutes() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cache.clear()
}
