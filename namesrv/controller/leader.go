package controller

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/namesrv/controller/internal/election"
	"github.com/goddard-mq/goddard/namesrv/controller/internal/quorum"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
)

const (
	// decideTimeout bounds a request's wait for its turn and for the quorum.
	decideTimeout = 5 * time.Second
	// watchInterval is how late the leader may notice that heartbeats have stopped.
	watchInterval = 250 * time.Millisecond
	// stall is a gap in this process's running after which heartbeats may lie unread.
	stall = 2 * time.Second
)

// asLeader runs f while no other decision is under way, on a table that holds all that
// earlier leaders decided.
func (s *Server) asLeader(ctx context.Context, f func(term uint64) error) error {
	if s.member.Term() == 0 {
		return quorum.ErrNotLeader
	}
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	term := s.member.Term()
	if term == 0 || s.life.Err() != nil {
		return quorum.ErrNotLeader
	}
	if term != s.term {
		if err := s.member.CatchUp(ctx); err != nil {
			return err
		}
		s.term = term
		s.withLiveness(func(live *election.Liveness, now time.Time) { live.RestartTimeouts(now) })
		s.log.Info("this controller is the leader", "term", term)
	}
	return f(term)
}

// withLiveness is the only way to the heartbeats, so that whoever runs first after a stall
// knows of it.
func (s *Server) withLiveness(f func(live *election.Liveness, now time.Time)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if now.Sub(s.awake) > stall {
		s.live.RestartTimeouts(now)
	}
	s.awake = now
	f(&s.live, now)
}

func (s *Server) stayAwake() {
	ticker := time.NewTicker(stall / 4)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			s.withLiveness((*election.Liveness).Forget)
		case <-s.life.Done():
			return
		}
	}
}

func (s *Server) look(f func(*election.Table, election.View)) {
	s.withLiveness(func(live *election.Liveness, now time.Time) {
		s.member.Read(func(t *election.Table) { f(t, live.At(now)) })
	})
}

// read runs a query whose answer holds only if it returns nil. Java's deposed leader
// answers from its old table until it learns better.
func (s *Server) read(query func(*election.Table, election.View)) error {
	ctx, cancel := context.WithTimeout(s.life, decideTimeout)
	defer cancel()
	var term uint64
	err := s.asLeader(ctx, func(t uint64) error {
		term = t
		s.look(query)
		return nil
	})
	if err != nil {
		return err
	}
	return s.member.Confirm(ctx, term)
}

// A decision is one of package election's.
type decision func(*election.Group, election.View) (*election.Group, error)

// decide commits what a decision makes of a group, and returns the group as it now is.
// refusal is the decision's own error. Both hold only if err is nil.
func (s *Server) decide(name string, d decision) (after *election.Group, refusal, err error) {
	ctx, cancel := context.WithTimeout(s.life, decideTimeout)
	defer cancel()
	var before *election.Group
	var term, revision uint64
	err = s.asLeader(ctx, func(t uint64) error {
		term = t
		var full bool
		s.look(func(table *election.Table, live election.View) {
			before, revision, full = table.Groups[name], table.Revision, len(table.Groups) >= election.MaxGroups
			after, refusal = d(before, live)
		})
		if after == before {
			return nil
		}
		if before == nil && full {
			return protocol.Errorf(protocol.ControllerInvalidRequest, "the controller holds its limit of %d groups", election.MaxGroups)
		}
		if after != nil {
			if err := after.Check(); err != nil {
				return protocol.Errorf(protocol.ControllerInvalidRequest, "%v", err)
			}
		}
		if err := s.member.Commit(ctx, election.Change{After: revision, Name: name, Group: after}); err != nil {
			return err
		}
		s.announce(before, after)
		return nil
	})
	if err == nil && after == before {
		err = s.member.Confirm(ctx, term)
	}
	return after, refusal, err
}

// announce follows a committed change.
func (s *Server) announce(before, after *election.Group) {
	if after == nil {
		s.log.Info("removed a group", "broker", before.Name)
		return
	}
	log := s.log.With("broker", after.Name, "epoch", after.Epoch)
	switch {
	case before == nil || !slices.Equal(before.Members, after.Members):
		log.Info("a group's brokers changed", "ids", after.IDs(), "master", after.Master)
	case after.Epoch == before.Epoch:
		log.Info("the in-sync set changed", "from", before.InSync, "to", after.InSync)
	case after.Master == 0:
		log.Warn("a group has no master, and waits for a broker of its in-sync set", "inSync", after.InSync)
	default:
		log.Info("elected a master", "id", after.Master, "addr", after.Addr(after.Master), "was", before.Master)
		if before.Epoch > 0 && !slices.Contains(before.InSync, after.Master) {
			log.Warn("the new master was not in sync, so acknowledged messages may be lost", "inSync", before.InSync)
		}
		s.withLiveness(func(live *election.Liveness, now time.Time) { live.Expect(after, now) })
		s.notify(after)
	}
}

// watch replaces masters that are gone, until the server stops.
func (s *Server) watch() {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for {
		select {
		case <-s.life.Done():
			return
		case leads := <-s.member.Changes():
			if !leads {
				s.log.Info("this controller is no longer the leader")
			}
		case <-s.suspect:
		case <-ticker.C:
		}
		// Whatever fails is tried again at the next tick.
		if err := s.replaceMasters(); err != nil && !errors.Is(err, quorum.ErrNotLeader) && s.life.Err() == nil {
			s.log.Error("cannot hold elections", "cause", err)
		}
	}
}

func (s *Server) replaceMasters() error {
	ctx, cancel := context.WithTimeout(s.life, decideTimeout)
	defer cancel()
	var orphans []string
	errs := s.asLeader(ctx, func(uint64) error {
		s.look(func(t *election.Table, live election.View) {
			for name, g := range t.Groups {
				if election.Orphaned(g, live) {
					orphans = append(orphans, name)
				}
			}
		})
		return nil
	})
	for _, name := range orphans {
		h := &header.ElectMaster{BrokerGroup: header.BrokerGroup{BrokerName: name}, BrokerID: header.AnyBroker}
		_, _, err := s.decide(name, s.election(h))
		if _, thisGroupOnly := errors.AsType[*protocol.Error](err); err != nil && !thisGroupOnly {
			return err
		}
		errs = errors.Join(errs, err)
	}
	return errs
}

func (s *Server) election(h *header.ElectMaster) decision {
	return func(g *election.Group, live election.View) (*election.Group, error) {
		return election.Elect(g, h, live, s.cfg.Load().ElectUncleanMaster)
	}
}
