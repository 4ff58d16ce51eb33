package controller

// What the leader does unasked: it replaces masters, learns groups and commits marks.

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/internal/wakeup"
	"github.com/goddard-mq/goddard/namesrv/controller/internal/election"
	"github.com/goddard-mq/goddard/namesrv/controller/internal/quorum"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
)

const (
	// watchInterval is how late the leader may notice that heartbeats have stopped.
	watchInterval = 250 * time.Millisecond
	// Every markInterval the leader commits the marks of up to marksAtOnce groups, in turn.
	markInterval = 500 * time.Millisecond
	marksAtOnce  = 4
)

// watch runs until the server stops.
func (s *Server) watch() {
	for tick := time.Tick(watchInterval); ; {
		select {
		case <-s.life.Done():
			return
		case leads := <-s.member.Changes():
			if !leads {
				s.log.Info("this controller is no longer the leader")
			}
		case <-s.suspect:
		case <-tick:
		}
		// Whatever fails is tried again at the next tick.
		if err := s.replaceMasters(); err != nil && !errors.Is(err, quorum.ErrNotLeader) && s.life.Err() == nil {
			s.log.Error("cannot hold elections", "cause", err)
		}
	}
}

// alert has watch look at the groups now.
func (s *Server) alert() {
	wakeup.Send(s.suspect)
}

func (s *Server) replaceMasters() error {
	ctx, cancel := context.WithTimeout(s.life, decideTimeout)
	defer cancel()
	var due []string
	errs := s.asLeader(ctx, func(uint64) error {
		s.look(func(t *election.Table, live election.View) {
			for _, name := range live.Names() {
				g := t.Groups[name]
				room := g != nil || len(t.Groups) < election.MaxGroups
				if election.Orphaned(g, live) || room && election.Learn(g, name, live) != g {
					due = append(due, name)
				}
			}
		})
		return nil
	})
	for _, name := range due {
		_, _, err := s.holdElection(&header.ElectMaster{BrokerGroup: header.BrokerGroup{BrokerName: name}, BrokerID: header.AnyBroker})
		if _, thisGroupOnly := errors.AsType[*protocol.Error](err); err != nil && !thisGroupOnly {
			return err
		}
		errs = errors.Join(errs, err)
	}
	return errs
}

// holdElection is decide for an election. It logs what a group waits for, once.
func (s *Server) holdElection(h *header.ElectMaster) (after *election.Group, refusal, err error) {
	after, refusal, err = s.decide(h.BrokerName, func(g *election.Group, live election.View) (*election.Group, error) {
		return election.Elect(election.Learn(g, h.BrokerName, live), h, live, s.cfg.Load().ElectUncleanMaster)
	})
	if err != nil || refusal == nil || after == nil || after.Master != 0 || h.Designate {
		return after, refusal, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if refused, ok := errors.AsType[*protocol.Error](refusal); ok && s.waiting[after.Name] != refused.Remark {
		s.waiting[after.Name] = refused.Remark
		s.log.Warn("cannot elect a master yet", "broker", after.Name, "cause", refused.Remark)
	}
	return after, refusal, nil
}

// learn commits what the heartbeats show of a group beyond its record.
func (s *Server) learn(name string) error {
	_, _, err := s.decide(name, func(g *election.Group, live election.View) (*election.Group, error) {
		return election.Learn(g, name, live), nil
	})
	return err
}

// keepMarks runs until the server stops.
func (s *Server) keepMarks() {
	last := ""
	for tick := time.Tick(markInterval); ; {
		select {
		case <-s.life.Done():
			return
		case <-tick:
		}
		names := s.movedMarks()
		next, _ := slices.BinarySearch(names, last+"\x00")
		for i := range min(len(names), marksAtOnce) {
			last = names[(next+i)%len(names)]
			if !s.saveMark(last) {
				break
			}
		}
	}
}

// saveLastMarks is for a leader that is stopping, since the others may be stopping too.
func (s *Server) saveLastMarks() {
	giveUp := time.AfterFunc(time.Second, s.stop)
	defer giveUp.Stop()
	for _, name := range s.movedMarks() {
		if !s.saveMark(name) {
			return
		}
	}
}

// movedMarks lists in order the groups whose marks the leader has yet to commit.
func (s *Server) movedMarks() (names []string) {
	if s.member.Term() == 0 {
		return nil
	}
	s.look(func(t *election.Table, live election.View) {
		for name, g := range t.Groups {
			if live.Mark(g) != g.Mark {
				names = append(names, name)
			}
		}
	})
	slices.Sort(names)
	return names
}

// saveMark does not say why it fails: watch reports a quorum that cannot commit.
func (s *Server) saveMark(name string) (saved bool) {
	_, _, err := s.decide(name, func(g *election.Group, live election.View) (*election.Group, error) {
		return election.Marked(g, live), nil
	})
	return err == nil
}
