package front

// A client's links: which address each leads to, and when it is opened again.

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/protocol"
)

const (
	// addressLife is how long a link is used before the routes are asked whether its broker has moved.
	addressLife = time.Second
	// Requests wait for a link to open, and so their client is not read. They wait no later than
	// callPatience after it was begun, or than silentPatience if the last one met only silence.
	silentPatience = 100 * time.Millisecond
	// redialPause is how long a failure to open a link stands.
	redialPause = 200 * time.Millisecond
)

// linkTo returns an open link to a broker group.
func (s *session) linkTo(name string) (*link, error) {
	s.mu.Lock()
	l := s.links[name]
	current := l != nil && l.isOpen() && time.Since(l.confirmed) < addressLife
	s.mu.Unlock()
	if current {
		return l, nil
	}
	addr, err := s.addressOf(name)
	if l, err = s.latestLink(name, addr, err); err != nil {
		return nil, err
	}
	return l, l.await()
}

// addressOf returns the address of a group's master, or else that of its first slave, from which consumers can still read.
func (s *session) addressOf(name string) (string, error) {
	ctx, cancel := context.WithTimeout(s.life, lookupPatience)
	defer cancel()
	table := s.front.cfg.Routes
	cluster, err := table.Cluster(ctx)
	if err != nil {
		return "", err
	}
	if addrs := cluster.Brokers[name].Addrs; len(addrs) > 0 {
		return addrs[slices.Min(slices.Collect(maps.Keys(addrs)))], nil
	}
	return table.Master(ctx, name)
}

// latestLink returns the link to use after a look-up of a group's address, and begins it if need be.
func (s *session) latestLink(name, addr string, lookupErr error) (*link, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last, known := s.links[name]
	switch {
	case lookupErr != nil && last != nil && last.isOpen(): // a name server that has just started knows nothing
		last.confirmed = time.Now()
		return last, nil
	case lookupErr != nil:
		if last == nil || last.isOver() {
			delete(s.links, name)
		}
		return nil, unavailable(name, lookupErr)
	case last != nil && last.addr == addr && !last.isOver():
		last.confirmed = time.Now()
		return last, nil
	case !known && len(s.links) >= maxLinks:
		return nil, protocol.Errorf(protocol.SystemError, "the client uses %d broker groups, which is the proxy's limit", maxLinks)
	}
	patience := callPatience
	if last != nil && last.addr == addr && last.isSettled() && errors.Is(last.err, context.DeadlineExceeded) {
		patience = silentPatience
	}
	l := newLink(s, name, addr, patience)
	if !s.front.spawn(l.run) {
		l.end()
		return nil, errStopping
	}
	if last != nil {
		last.retire()
	}
	s.links[name] = l
	return l, nil
}

// note adds broker groups to those that get the client's heartbeats, as far as there is room.
func (s *session) note(names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		if _, known := s.links[name]; !known && len(s.links) < maxLinks {
			s.links[name] = nil
		}
	}
}

// brokers lists the groups that get the client's heartbeats.
func (s *session) brokers() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.links))
}

func (s *session) awaitsPromptReply() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.links {
		if l != nil && l.awaitsPromptReply() {
			return true
		}
	}
	return false
}

// askAll puts a client's request to several broker groups at once, and returns their replies
// in order. A group that does not answer within patience gets a refusal in its place.
func (s *session) askAll(names []string, req *protocol.Frame, patience time.Duration) []*protocol.Frame {
	ctx, cancel := context.WithTimeout(s.life, patience)
	defer cancel()
	replies := make([]*protocol.Frame, len(names))
	var all sync.WaitGroup
	for i, name := range names {
		all.Go(func() {
			l, err := s.linkTo(name)
			if err == nil {
				replies[i], err = l.call(ctx, req)
			}
			if err != nil {
				replies[i] = protocol.ErrorResponse(err)
			}
		})
	}
	all.Wait()
	return replies
}

// unavailable is the refusal after which a producer tries another broker group.
func unavailable(name string, cause error) error {
	if refusal, ok := errors.AsType[*protocol.Error](cause); ok && refusal.Code == protocol.NoPermission {
		return cause
	}
	return protocol.Errorf(protocol.ServiceNotAvailable, "the proxy cannot reach the broker %.255q: %v", name, cause)
}
