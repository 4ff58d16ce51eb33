// Package sessions owns a proxy's gRPC clients: what each produces or consumes, its
// telemetry stream, and its membership of groups on the brokers.
//
// No call needs a session to be served, so a client loses nothing when a proxy restarts.
// A session is what lets brokers list the client and ask things of it, and its end is
// what gives a push consumer's messages back.
//
// Lock order: Session.joining, Table.mu, Session.mu.
package sessions

import (
	"context"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/messaging"
	"github.com/goddard-mq/goddard/proxy/internal/directory"
	"github.com/goddard-mq/goddard/proxy/internal/renewal"
)

const (
	// A session counts as sessionBytes, each of its topics as topicBytes, and both with their text.
	sessionBytes, topicBytes = 2048, 256
	maxBytes                 = 256 << 20

	// streamlessPatience is three heartbeats. An SDK opens a broken stream again within seconds.
	streamlessPatience = 30 * time.Second
	sweepPeriod        = 5 * time.Second
)

func errFull() error {
	return messaging.Errorf(messaging.Code_TOO_MANY_REQUESTS, "the proxy's clients and their subscriptions would pass their limit of %d MiB", maxBytes>>20)
}

// Config is what sessions work with.
type Config struct {
	Log       *slog.Logger
	Directory *directory.Directory
	Renewals  *renewal.Table
	// Expiry is the silence after which a client counts as gone.
	Expiry time.Duration
}

// An Identity is whose a session is. Another user's client with the same id has its own.
type Identity struct{ User, ClientID string }

// holder is the name under which a client's messages are renewed.
func (id Identity) holder() string { return id.User + "\n" + id.ClientID }

// Table is all the sessions.
type Table struct {
	cfg   Config
	bytes atomic.Int64
	began time.Time

	mu       sync.RWMutex
	sessions map[Identity]*Session
}

// New returns an empty table.
func New(cfg Config) *Table {
	return &Table{cfg: cfg, began: time.Now(), sessions: map[Identity]*Session{}}
}

// Len returns the number of sessions.
func (t *Table) Len() int {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return len(t.sessions)
}

func (t *Table) find(id Identity) *Session {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.sessions[id]
}

// reserve counts more bytes, or fewer, if there is room.
func (t *Table) reserve(growth int) bool {
	if t.bytes.Add(int64(growth)) > maxBytes && growth > 0 {
		t.bytes.Add(-int64(growth))
		return false
	}
	return true
}

// Touch notes a sign of life, and returns the client's session, which may be new.
func (t *Table) Touch(id Identity, addr netip.AddrPort, language protocol.Language) (*Session, error) {
	if s := t.find(id); s != nil && s.touch(addr) {
		return s, nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.sessions[id]; s != nil && s.touch(addr) {
		return s, nil
	}
	size := sessionBytes + 2*(len(id.User)+len(id.ClientID))
	if !t.reserve(size) {
		return nil, errFull()
	}
	now := time.Now()
	s := &Session{table: t, id: id, holder: id.holder(), language: language, began: now, addr: addr, seen: now, bytes: size}
	t.sessions[id] = s
	return s, nil
}

// End is for a client that has said that it stops.
func (t *Table) End(id Identity) {
	if s := t.find(id); s != nil {
		t.end(s)
	} else { // it may hold messages from before a restart
		t.cfg.Renewals.Release(id.holder())
	}
}

func (t *Table) end(s *Session) {
	t.mu.Lock()
	if t.sessions[s.id] == s {
		delete(t.sessions, s.id)
	}
	s.mu.Lock()
	s.ended = true
	t.reserve(-s.bytes)
	s.bytes = 0
	s.mu.Unlock()
	t.mu.Unlock()
	t.cfg.Renewals.Release(s.holder)
	s.leaveAll()
}

func (t *Table) all() []*Session {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.Collect(maps.Values(t.sessions))
}

// Run ends the sessions of clients that have gone, until ctx ends.
func (t *Table) Run(ctx context.Context) {
	ticker := time.NewTicker(sweepPeriod)
	defer ticker.Stop()
	restored := t.cfg.Renewals.Clients()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		for _, s := range t.all() {
			if s.hasExpired() {
				t.cfg.Log.Info("a gRPC client has fallen silent", "client", s.id.ClientID, "peer", s.Addr())
				t.end(s)
			}
		}
		if restored != nil && time.Since(t.began) > t.cfg.Expiry {
			t.releaseAbsent(restored)
			restored = nil
		}
	}
}

// releaseAbsent gives back the messages of clients that have not returned since a restart.
func (t *Table) releaseAbsent(holders []string) {
	present := map[string]bool{}
	for _, s := range t.all() {
		present[s.holder] = true
	}
	for _, holder := range holders {
		if !present[holder] {
			t.cfg.Renewals.Release(holder)
		}
	}
}
