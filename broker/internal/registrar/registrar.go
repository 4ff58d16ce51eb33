// Package registrar keeps a broker registered with every name server: on a
// period, at once when its topics change, and at once when a name server appears
// or returns. Each name server has its own goroutine, so a slow one delays no other.
// A change to the topics is registered alone where that is safe: see link.registerChanges.
package registrar

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

const (
	// maxPeriod is Java's: name servers drop a broker after 120 s.
	maxPeriod = time.Minute
	// A name server that cannot be reached is tried at intervals in this range.
	firstRetry, lastRetry = 50 * time.Millisecond, time.Second
	// patience is how long a caller waits for name servers. Java's clients give
	// up on the broker after 3 s.
	patience = 1500 * time.Millisecond
)

// Identity is what may change while the broker runs.
type Identity struct {
	NameServers []string
	Header      header.RegisterBroker
	Permission  body.Perm // the broker's, which caps every topic's
	Withheld    bool      // the broker has no role yet, and does not register
}

// Topics is the broker's table. Each state of it has a serial number.
type Topics interface {
	Snapshot() (table *body.TopicTable, serial int64)
	// Since returns the topics stored after a state, or nil if it cannot tell.
	Since(serial int64) (part *body.TopicTable, next int64)
}

// Config says whom to tell what.
type Config struct {
	Identity
	Period    time.Duration
	Timeout   time.Duration // of one registration
	Heartbeat time.Duration // between signs of life, or 0 for none
	Compress  bool
	// Force sends the topics every period, not only to a name server that lacks them.
	Force    bool
	Remoting remoting.Config
	Log      *slog.Logger

	Topics Topics
	// OrderTopics takes the name server's order topics, and reports whether that
	// changed the table.
	OrderTopics func(map[string]string) bool
	// Master, unless nil, takes the master that a name server names to a slave.
	Master func(addr, haAddr string)
}

// Registrar is the broker's links to its name servers.
type Registrar struct {
	cfg      Config
	identity atomic.Pointer[Identity]
	running  sync.WaitGroup

	linksMu sync.Mutex
	links   map[string]*link // nil once stopped

	mu      sync.Mutex
	encoded content // what request was made from
	request *protocol.Frame
}

// content is what a name server has once it has taken a registration.
type content struct {
	*Identity
	serial       int64
	tableVersion body.DataVersion
}

// version differs for each permission that caps the topics, since a name server
// ignores the topics of a version that it has.
func (c content) version() body.DataVersion {
	v := c.tableVersion
	if !c.Permission.Has(body.PermReadWrite) {
		v.Timestamp -= 1 + int64(c.Permission)
	}
	return v
}

// New returns a Registrar that tells nobody anything until Start.
func New(cfg Config) *Registrar {
	r := &Registrar{cfg: cfg, links: map[string]*link{}}
	r.identity.Store(&cfg.Identity)
	return r
}

// Start begins registering, and waits a moment for the first round.
func (r *Registrar) Start() { r.Change(func(*Identity) {}) }

// NameServers returns their addresses, which nobody may change.
func (r *Registrar) NameServers() []string { return r.Identity().NameServers }

// SetNameServers is Change for their addresses.
func (r *Registrar) SetNameServers(addrs []string) {
	r.Change(func(id *Identity) { id.NameServers = addrs })
}

// Identity returns what is being registered, which nobody may change.
func (r *Registrar) Identity() *Identity { return r.identity.Load() }

// Change registers a changed copy of the identity, and waits as Announce does. The broker
// leaves the name servers that are no longer listed.
func (r *Registrar) Change(change func(*Identity)) { await(r.change(change)) }

func (r *Registrar) change(change func(*Identity)) (rounds []<-chan struct{}) {
	r.linksMu.Lock()
	defer r.linksMu.Unlock()
	if r.links == nil {
		return nil
	}
	next := *r.Identity()
	change(&next)
	r.identity.Store(&next)
	for addr, l := range r.links {
		if !slices.Contains(next.NameServers, addr) {
			l.stop()
			delete(r.links, addr)
		}
	}
	rounds = r.askAll(true)
	for _, addr := range next.NameServers {
		if r.links[addr] == nil {
			ctx, stop := context.WithCancel(context.Background())
			l := &link{Registrar: r, addr: addr, stop: stop, kick: make(chan struct{}, 1), round: make(chan struct{})}
			r.links[addr], rounds = l, append(rounds, l.round)
			r.running.Go(func() { l.run(ctx) })
		}
	}
	return rounds
}

// Announce registers the changes to the topics, and waits a moment for the name
// servers that are up, so that the caller's client finds the new routes.
func (r *Registrar) Announce() { await(r.kickAll(false)) }

// Prompt is Announce without the wait.
func (r *Registrar) Prompt() { r.kickAll(false) }

// Renew has the broker register now as it does on its period, whether or not anything has changed.
func (r *Registrar) Renew() { r.kickAll(true) }

func (r *Registrar) kickAll(renew bool) []<-chan struct{} {
	r.linksMu.Lock()
	defer r.linksMu.Unlock()
	return r.askAll(renew)
}

func (r *Registrar) askAll(renew bool) (rounds []<-chan struct{}) {
	for _, l := range r.links {
		if round := l.ask(renew); round != nil {
			rounds = append(rounds, round)
		}
	}
	return rounds
}

func await(rounds []<-chan struct{}) {
	timeout := time.NewTimer(patience)
	defer timeout.Stop()
	for _, round := range rounds {
		select {
		case <-round:
		case <-timeout.C:
			return
		}
	}
}

// Stop unregisters from every name server that is up.
func (r *Registrar) Stop() {
	r.linksMu.Lock()
	for _, l := range r.links {
		l.stop()
	}
	r.links = nil
	r.linksMu.Unlock()
	r.running.Wait()
}

// registration returns the request for a whole table, which all links share.
func (r *Registrar) registration(c content, table *body.TopicTable) *protocol.Frame {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.encoded != c {
		r.encoded, r.request = c, r.encode(c, table.Topics, false)
	}
	return r.request
}

func (r *Registrar) encode(c content, topics map[string]body.TopicConfig, partial bool) *protocol.Frame {
	var reg body.Registration
	reg.Table.DataVersion, reg.Table.Topics = c.version(), topics
	reg.Table.MappingDataVersion.Timestamp = time.Now().UnixMilli()
	if !c.Permission.Has(body.PermReadWrite) {
		reg.Table.Topics = maps.Clone(topics)
		for name, topic := range reg.Table.Topics {
			topic.Perm &= c.Permission
			reg.Table.Topics[name] = topic
		}
	}
	h := c.Header
	if partial {
		h.Partial = header.Some(true)
	}
	var data []byte
	if !r.cfg.Compress {
		data, h.BodyCRC32 = reg.Encode(body.Plain)
	}
	// Some 100,000 topics outgrow a frame unless they are compressed.
	if h.Compressed = r.cfg.Compress || len(data) > protocol.MaxFrame-(64<<10); h.Compressed {
		data, h.BodyCRC32 = reg.Encode(body.Compressed)
	}
	return protocol.NewRequest(protocol.RegisterBroker, header.Encode(&h), data)
}
