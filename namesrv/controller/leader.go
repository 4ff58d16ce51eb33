package controller

import (
	"context"
	"time"

	"github.com/goddard-mq/goddard/namesrv/controller/internal/election"
	"github.com/goddard-mq/goddard/namesrv/controller/internal/quorum"
	"github.com/goddard-mq/goddard/protocol"
)

const (
	// decideTimeout bounds a request's wait for its turn and for the quorum.
	decideTimeout = 5 * time.Second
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
