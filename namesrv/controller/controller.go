// Package controller elects the masters of broker groups that run in controller mode.
// It gives brokers their ids, keeps each group's in-sync set, and promotes a member of
// that set when the master's heartbeats stop or its connection closes.
//
// Controllers form a quorum on Raft, over the port at which brokers reach them. Every
// member takes heartbeats, and only the leader answers for the groups.
//
// Lock order: Server.turn, Server.mu, then the quorum's table.
package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/metrics"
	"github.com/goddard-mq/goddard/namesrv/controller/internal/election"
	"github.com/goddard-mq/goddard/namesrv/controller/internal/quorum"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

const (
	// closeTimeout is how long Close waits for a successor, and then for peers to take
	// their last replies.
	closeTimeout = 3 * time.Second
	// startTimeout is how long a quorum of one may take to elect itself.
	startTimeout = time.Minute
)

// Options hold what a server needs besides its settings. The zero value works.
type Options struct {
	// Log defaults to none.
	Log *slog.Logger
	// Listener replaces the configured address. Start owns it, even if it fails.
	Listener net.Listener
	// Dial reaches brokers and the other controllers.
	Dial func(ctx context.Context, addr string) (net.Conn, error)
	// Updating is held while the settings change. A name server, which saves its own in
	// the same file, shares it.
	Updating *sync.Mutex
}

// Server is a running controller.
type Server struct {
	log      *slog.Logger
	addr     string
	member   *quorum.Member
	port     *metrics.Port // nil unless configured, and inside a name server
	remoting *remoting.Server
	brokers  *remoting.Client
	notices  chan struct{} // holds a token for each notice under way

	updating *sync.Mutex
	cfg      atomic.Pointer[conf.Controller]

	turn chan struct{} // holds a token while a decision is made and committed
	term uint64        // the latest in which the table has caught up; guarded by turn

	mu      sync.Mutex
	live    election.Liveness
	awake   time.Time         // when this process was last seen to be running
	suspect chan struct{}     // says that a group may need an election
	waiting map[string]string // what each group without a master was last logged to wait for

	life    context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	close   func() error
}

// Start returns a server that is ready for requests, and is the leader if it is the
// only member. It keeps cfg, which must not change.
func Start(cfg *conf.Controller, opts Options) (*Server, error) {
	if opts.Log == nil {
		opts.Log = slog.New(slog.DiscardHandler)
	}
	if opts.Updating == nil {
		opts.Updating = new(sync.Mutex)
	}
	listener := opts.Listener
	if listener == nil {
		var err error
		if listener, err = net.Listen("tcp", cfg.ListenAddr()); err != nil {
			return nil, fmt.Errorf("%w: check bindAddress, and this controller's port in the list of peers", err)
		}
	}
	wire := remoting.Config{Codec: cfg.Codec, MaxFrame: cfg.MaxFrame, MaxIdle: cfg.MaxIdle, Log: opts.Log, Dial: opts.Dial}
	if err := cfg.Secure(&wire); err != nil {
		_ = listener.Close()
		return nil, err
	}
	port, err := metrics.Open(metrics.Options{Settings: cfg.Metrics, Host: cfg.BindAddress, NodeType: "controller", NodeID: cfg.Self, Log: opts.Log})
	if err != nil {
		_ = listener.Close()
		return nil, err
	}
	membership := quorumConfig(cfg)
	membership.Open, membership.Log = wire.Open, opts.Log
	member, err := quorum.Start(membership)
	if err != nil {
		port.Close()
		_ = listener.Close()
		return nil, err
	}
	s := &Server{
		log: opts.Log, addr: listener.Addr().String(), member: member, port: port, updating: opts.Updating,
		brokers: remoting.NewClient(wire, nil), notices: make(chan struct{}, maxNotices),
		turn: make(chan struct{}, 1), suspect: make(chan struct{}, 1), awake: time.Now(), waiting: map[string]string{},
	}
	s.cfg.Store(cfg)
	s.life, s.stop = context.WithCancel(context.Background())
	s.close = sync.OnceValue(s.shutDown)
	wire.Divert = remoting.Diversion{Prefix: quorum.Prefix, Take: member.Stream.Take}
	wire.Observe = port.Observer()
	requests := dispatch()
	s.remoting = remoting.NewServer(wire, func(conn *remoting.Conn) remoting.Handler {
		return &session{Server: s, conn: conn, requests: requests}
	})
	s.workers.Go(s.stayAwake)
	if len(cfg.Members) == 1 {
		if err := s.awaitLead(); err != nil {
			_ = listener.Close()
			return nil, errors.Join(err, s.Close())
		}
	}
	s.workers.Go(s.watch)
	s.workers.Go(s.keepMarks)
	s.remoting.Serve(listener)
	port.Serve(s.source())
	return s, nil
}

func quorumConfig(cfg *conf.Controller) quorum.Config {
	c := quorum.Config{Root: cfg.StorePath, Group: cfg.Group, Self: cfg.Self, Addrs: map[string]string{}}
	for _, m := range cfg.Members {
		c.Addrs[m.ID] = m.Addr
	}
	return c
}

func (s *Server) awaitLead() error {
	ctx, cancel := context.WithTimeout(s.life, startTimeout)
	defer cancel()
	select {
	case <-s.member.Changes():
		return s.asLeader(ctx, func(uint64) error { return nil })
	case <-ctx.Done():
		return fmt.Errorf("the controller could not elect itself within %v; is its disk working?", startTimeout)
	}
}

// Addr returns the address that the server listens on.
func (s *Server) Addr() string { return s.addr }

// Close hands the lead to another member, if it has it, and stops. It may be repeated.
func (s *Server) Close() error { return s.close() }

func (s *Server) shutDown() error {
	s.saveLastMarks()
	// Before the rest, so that our own hanging up deposes no master.
	s.stop()
	s.port.Close()
	resigning, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	s.member.Resign(resigning)
	replying, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	s.remoting.Shutdown(replying)
	s.workers.Wait()
	return errors.Join(s.brokers.Close(), s.member.Close())
}
