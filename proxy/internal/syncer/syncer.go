// Package syncer trades the members of consumer groups with Java's proxies.
//
// Those keep their clients from the brokers, and write each consumer's heartbeats to a topic
// that they all read. A Syncer writes the front's consumers there, and reads theirs. It passes
// over what Goddard's proxies write, since the brokers know those members, and know sooner
// when they have gone.
//
// Java's proxies create the topic when they start. Where it does not exist there is nobody to
// trade with, so a Syncer never creates it. It works only while it has members or is asked
// for some, and then begins with the records of the last Expiry, so its first answer is whole.
package syncer

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/proxy/internal/routes"
)

const (
	// period is how often the topic's route is looked up, and a failure is tried again.
	period = 2 * time.Second
	// patience is how long a server has to answer.
	patience = 2 * time.Second
)

// Config is what a Syncer needs.
type Config struct {
	Topic string
	// Expiry is the silence after which a member counts as gone.
	Expiry time.Duration
	Routes *routes.Table
	Calls  *remoting.Client
	Log    *slog.Logger
}

// A Syncer's methods may be called concurrently.
type Syncer struct {
	cfg  Config
	life context.Context
	end  context.CancelFunc
	work sync.WaitGroup
	wake chan struct{} // there is news to write

	mu     sync.Mutex
	own    map[string]map[connection]*Member // by group
	news   map[key]news
	others roster
	used   time.Time
	// shift is nil while the Syncer rests.
	shift *shift
}

// A shift is one stretch of work.
type shift struct {
	// caughtUp is closed once every queue has been read to its end, or has failed.
	caughtUp chan struct{}
	// topicExists is what the last look-up found. Syncer.mu guards it.
	topicExists bool
}

type connection struct{ addr, proxyAddr string }

type key struct {
	group string
	connection
}

func keyOf(m *Member) key { return key{m.Group, connection{m.Addr, m.ProxyAddr}} }

// New returns a Syncer at rest. It must be closed.
func New(cfg Config) *Syncer {
	s := &Syncer{cfg: cfg, wake: make(chan struct{}, 1), own: map[string]map[connection]*Member{}, news: map[key]news{}}
	s.life, s.end = context.WithCancel(context.Background())
	return s
}

// Join tells Java's proxies of a heartbeat of one of the front's consumers. It does not wait.
func (s *Syncer) Join(m *Member) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.own[m.Group] == nil {
		s.own[m.Group] = map[connection]*Member{}
	}
	s.own[m.Group][keyOf(m).connection] = m
	s.use()
	s.report(m, true)
}

// Leave undoes Join, if that was called. It does not wait.
func (s *Syncer) Leave(m *Member) {
	s.mu.Lock()
	defer s.mu.Unlock()
	members, c := s.own[m.Group], keyOf(m).connection
	if members[c] == nil {
		return
	}
	delete(members, c)
	if len(members) == 0 {
		delete(s.own, m.Group)
	}
	s.use()
	s.report(m, false)
}

// Members returns a group's members on Java's proxies. It fails if ctx ends before they are known.
func (s *Syncer) Members(ctx context.Context, group string) ([]*Member, error) {
	s.mu.Lock()
	s.use()
	current := s.shift
	s.mu.Unlock()
	if current != nil {
		select {
		case <-current.caughtUp:
		case <-ctx.Done():
			return nil, protocol.Errorf(protocol.ServiceNotAvailable, "the proxy is still reading the topic %s, for the members on Java's proxies", s.cfg.Topic)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.others.members(group), nil
}

// Close tells Java's proxies that all of the front's consumers have left, if it can do so soon.
func (s *Syncer) Close() {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.work.Wait()

	s.mu.Lock()
	for _, members := range s.own {
		for _, m := range members {
			s.report(m, false)
		}
	}
	clear(s.own)
	s.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	s.write(ctx)
}

// use begins a shift, unless there is one. s.mu is held.
func (s *Syncer) use() {
	s.used = time.Now()
	if s.shift != nil || s.life.Err() != nil {
		return
	}
	next := &shift{caughtUp: make(chan struct{})}
	s.shift = next
	s.work.Go(func() { s.run(next) })
}

// run keeps a reader on each of the topic's queues, until the Syncer rests or is closed.
func (s *Syncer) run(current *shift) {
	ctx, cancel := context.WithCancel(s.life)
	defer cancel()
	s.work.Go(func() { s.keepWriting(ctx) })
	readers := map[queue]context.CancelFunc{}
	var catchingUp sync.WaitGroup
	s.followRoute(ctx, current, readers, &catchingUp)
	catchingUp.Wait()
	close(current.caughtUp)

	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for !s.rests() {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		s.followRoute(ctx, current, readers, new(sync.WaitGroup))
		s.mu.Lock()
		s.rebalance(s.others.expire(time.Now().Add(-s.cfg.Expiry)))
		s.mu.Unlock()
	}
}

// rests ends the shift if the Syncer has had no use for long.
func (s *Syncer) rests() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.own) > 0 || time.Since(s.used) < s.cfg.Expiry {
		return false
	}
	s.shift, s.others = nil, roster{}
	clear(s.news)
	return true
}

// rebalance tells the front's members of some groups that Java's have changed. s.mu is held.
func (s *Syncer) rebalance(groups map[string]bool) {
	for group := range groups {
		notice := protocol.NewRequest(protocol.NotifyConsumerIDsChanged, header.Encode(&header.ConsumerGroup{Group: group}), nil)
		for _, m := range s.own[group] {
			if m.MessageModel != body.Broadcasting {
				_ = m.Conn.Notify(notice) // a member that misses it rebalances on its own timer
			}
		}
	}
}
