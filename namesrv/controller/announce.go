package controller

import (
	"log/slog"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/namesrv/controller/internal/election"
)

// announce follows a committed change.
func (s *Server) announce(before, after *election.Group) {
	if after == nil {
		s.stopWaiting(before.Name)
		s.log.Info("removed a group", "broker", before.Name)
		return
	}
	if before == nil {
		before = new(election.Group)
	}
	log := s.log.With("broker", after.Name, "epoch", after.Epoch)
	if !slices.Equal(before.Members, after.Members) {
		log.Info("a group's brokers changed", "ids", after.IDs(), "master", after.Master)
	}
	switch {
	case after.Recovering:
		if !before.Recovering {
			log.Warn("a group's brokers have ids or epochs that this quorum did not give; learning them")
		}
	case after.Master != 0 && after.Epoch > before.Epoch:
		s.announceMaster(log, before, after)
	case after.Master != before.Master && after.Master != 0:
		s.stopWaiting(after.Name)
		log.Info("learnt a group from the master that serves it", "id", after.Master, "inSync", after.InSync)
	case after.Master != before.Master:
		log.Warn("a group has no master, and waits for a broker of its in-sync set", "inSync", after.InSync)
	case after.SetEpoch != before.SetEpoch:
		log.Info("the in-sync set changed", "from", before.InSync, "to", after.InSync)
		s.withLiveness(func(live *election.Liveness, _ time.Time) {
			for _, id := range after.InSync {
				if !slices.Contains(before.InSync, id) {
					live.Vouch(after, id)
				}
			}
		})
	}
}

func (s *Server) announceMaster(log *slog.Logger, before, after *election.Group) {
	s.stopWaiting(after.Name)
	log.Info("elected a master", "id", after.Master, "addr", after.Addr(after.Master), "was", before.Master)
	switch trusted := slices.Concat(before.InSync, before.Former); {
	case before.Epoch == 0 || before.Recovering:
	case !slices.Contains(trusted, after.Master):
		log.Warn("the new master was not in sync, so acknowledged messages may be lost", "inSync", before.InSync, "confirmed", before.Mark.Offset, "held", after.Mark.Offset)
	case before.Master == 0 && after.Mark.Offset < before.Mark.Offset:
		log.Warn("the new master has less than was confirmed, and no broker has more", "confirmed", before.Mark.Offset, "held", after.Mark.Offset)
	}
	s.withLiveness(func(live *election.Liveness, now time.Time) { live.Expect(after, now) })
	s.notify(after)
}

func (s *Server) stopWaiting(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.waiting, name)
}
