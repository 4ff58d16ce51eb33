// Package front is the proxy's remoting front: remoting clients use it as their name server
// and as every broker.
//
// Each client gets a connection of its own to each broker group that it uses, called a link,
// and its requests go down that link as it signed them. So a broker sees the client much as
// if it had dialled: it checks the client's own rights, lists it in its groups, tells it to
// rebalance, checks its transactions, and forgets it when the link closes. The members of a
// group therefore agree whichever Goddard proxies they use. Java's proxies keep their
// clients from the brokers, and package syncer trades members with those.
//
// The front has no queue of requests or replies. A client is read only as fast as its brokers
// take its requests, and its links only as fast as it takes their replies.
//
// Lock order: session.mu, then one of link.mu, Front.mu and the syncer's.
package front

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/proxy/backend"
	"github.com/goddard-mq/goddard/proxy/internal/routes"
	"github.com/goddard-mq/goddard/proxy/internal/syncer"
)

// Limits on what a client can make the front hold.
const (
	maxLinks   = 256    // broker groups of one client
	maxPending = 65_535 // requests on one link that await replies
	maxAsked   = 16     // brokers' requests that await one client's replies
	maxHalves  = 1024   // one client's transactions whose brokers are remembered

	// The requests that the front answers itself may take errandBytes at a time for one
	// client. Each counts as at least smallErrand.
	errandBytes, smallErrand = 1 << 20, 32 << 10
	// The last heartbeat of each client is kept. What it has beyond freeBeat counts against beatBytes.
	freeBeat, beatBytes = 16 << 10, 64 << 20
)

const (
	// lookupPatience and callPatience together are within the 3 s after which clients give up.
	lookupPatience, callPatience = time.Second, 1800 * time.Millisecond
	// closePatience is how long the requests that are on their way may delay a stop.
	closePatience = 2 * time.Second
)

// Config is what a Front needs.
type Config struct {
	Settings *conf.Proxy
	Routes   *routes.Table
	// Local is nil in cluster mode. The front asks it what it needs to know in the proxy's own name.
	Local backend.Local
	// Guard makes the proxy's own checks. It may be nil.
	Guard backend.Guard
	// Wire is for dialling brokers. Its Sign, the proxy's own signature, is put on no client's request.
	Wire remoting.Config
	Log  *slog.Logger
}

// A Front serves the connections of remoting clients. Until it has one it does no work.
type Front struct {
	cfg      Config
	handlers map[protocol.Code]handler
	calls    *remoting.Client // in the proxy's own name
	dialer   *dialer
	types    *topicTypes
	syncer   *syncer.Syncer
	beats    *semaphore.Weighted

	life context.Context
	end  context.CancelFunc
	work sync.WaitGroup

	mu       sync.Mutex
	sessions map[*session]struct{} // nil once closed
}

// New returns a Front. It must be closed.
func New(cfg Config) *Front {
	f := &Front{
		cfg: cfg, handlers: dispatchTable(), calls: remoting.NewClient(cfg.Wire, nil), dialer: newDialer(cfg.Wire),
		beats: semaphore.NewWeighted(beatBytes), sessions: map[*session]struct{}{},
	}
	f.life, f.end = context.WithCancel(context.Background())
	f.types = newTopicTypes(f.life, f.calls, cfg.Log)
	f.syncer = syncer.New(syncer.Config{
		Topic: cfg.Settings.HeartbeatSyncerTopicName, Expiry: cfg.Settings.ChannelExpiredTimeout, Routes: cfg.Routes, Calls: f.calls, Log: cfg.Log,
	})
	return f
}

// Accept returns the handler of a new connection.
func (f *Front) Accept(conn *remoting.Conn) remoting.Handler {
	s := newSession(f, conn)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.sessions != nil {
		f.sessions[s] = struct{}{}
	}
	return s
}

func (f *Front) forget(s *session) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.sessions, s)
}

func (f *Front) isLocal(l *link) bool { return f.cfg.Local != nil && f.cfg.Local.Leads(l.name) }

// spawn runs a task that Close waits for, unless it reports that the front is closed.
func (f *Front) spawn(task func()) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.sessions == nil {
		return false
	}
	f.work.Go(task)
	return true
}

var errStopping = protocol.Errorf(protocol.ServiceNotAvailable, "the proxy is stopping")

// Close lets brokers answer what they are not holding, and then ends every link and
// membership. It belongs between the server's Drain and its Shutdown.
func (f *Front) Close() {
	f.mu.Lock()
	sessions := slices.Collect(maps.Keys(f.sessions))
	f.sessions = nil
	f.mu.Unlock()

	deadline := time.Now().Add(closePatience)
	for _, s := range sessions {
		for s.awaitsPromptReply() && time.Now().Before(deadline) {
			time.Sleep(5 * time.Millisecond)
		}
	}
	f.end()
	f.work.Wait()
	f.syncer.Close()
	_ = f.calls.Close() // it never fails
}
