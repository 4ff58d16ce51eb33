// Package registrar keeps a broker registered with every name server: on a
// period, at once when its topics change, and at once when a name server appears
// or returns. Each name server has its own goroutine, so a slow one delays no other.
package registrar

import (
	"context"
	"log/slog"
	"maps"
	"sync"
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

// Config says whom to tell what.
type Config struct {
	NameServers []string
	Header      header.RegisterBroker
	Permission  body.Perm // the broker's, which caps every topic's
	Period      time.Duration
	Timeout     time.Duration // of one registration
	Compress    bool
	// Force sends the topics every period, not only to a name server that lacks them.
	Force    bool
	Remoting remoting.Config
	Log      *slog.Logger

	// Topics returns the table, and the same pointer while it has not changed.
	Topics func() *body.TopicTable
	// OrderTopics takes the name server's order topics, and reports whether that
	// changed the table.
	OrderTopics func(map[string]string) bool
}

// Registrar is the broker's links to its name servers.
type Registrar struct {
	cfg     Config
	links   []*link
	stop    context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	encoded *body.TopicTable // what request was made from
	request *protocol.Frame
}

// Start begins registering, and waits a moment for the first round.
func Start(cfg Config) *Registrar {
	ctx, cancel := context.WithCancel(context.Background())
	r := &Registrar{cfg: cfg, stop: cancel}
	var rounds []<-chan struct{}
	for _, addr := range cfg.NameServers {
		l := &link{Registrar: r, addr: addr, kick: make(chan struct{}, 1), round: make(chan struct{})}
		r.links, rounds = append(r.links, l), append(rounds, l.round)
	}
	for _, l := range r.links {
		r.running.Go(func() { l.run(ctx) })
	}
	await(rounds)
	return r
}

// Announce registers the topics as they are now, and waits a moment for the name
// servers that are up, so that the caller's client finds the new routes.
func (r *Registrar) Announce() { await(r.kickAll()) }

func (r *Registrar) kickAll() (rounds []<-chan struct{}) {
	for _, l := range r.links {
		if round := l.ask(); round != nil {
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
	r.stop()
	r.running.Wait()
}

// registration returns the request for the table, which all links share.
func (r *Registrar) registration(table *body.TopicTable) *protocol.Frame {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.encoded == table {
		return r.request
	}
	var reg body.Registration
	reg.Table.DataVersion, reg.Table.Topics = table.DataVersion, table.Topics
	reg.Table.MappingDataVersion.Timestamp = time.Now().UnixMilli()
	if !r.cfg.Permission.Has(body.PermReadWrite) {
		reg.Table.Topics = maps.Clone(table.Topics)
		for name, topic := range reg.Table.Topics {
			topic.Perm &= r.cfg.Permission
			reg.Table.Topics[name] = topic
		}
	}
	h := r.cfg.Header
	var data []byte
	if !r.cfg.Compress {
		data, h.BodyCRC32 = reg.Encode(body.Plain)
	}
	// Some 100,000 topics outgrow a frame unless they are compressed.
	if h.Compressed = r.cfg.Compress || len(data) > protocol.MaxFrame-(64<<10); h.Compressed {
		data, h.BodyCRC32 = reg.Encode(body.Compressed)
	}
	r.encoded, r.request = table, protocol.NewRequest(protocol.RegisterBroker, header.Encode(&h), data)
	return r.request
}
