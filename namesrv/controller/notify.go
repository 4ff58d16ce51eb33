package controller

import (
	"context"
	"time"

	"github.com/goddard-mq/goddard/namesrv/controller/internal/election"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
)

const (
	// maxNotices bounds those under way. A broker that misses one learns the same when
	// it next asks, and ignores one whose epoch it has passed.
	maxNotices  = 4096
	dialTimeout = 3 * time.Second
)

// notify tells a group's brokers of their new master, all at once. The notice names no
// group, so it must not go to a dead broker's address, which another may have taken.
func (s *Server) notify(g *election.Group) {
	if !s.cfg.Load().NotifyBrokerRoleChanged {
		return
	}
	var addrs []string
	s.withLiveness(func(live *election.Liveness, now time.Time) {
		for _, m := range g.Members {
			if live.At(now).Alive(g, m.ID) {
				addrs = append(addrs, m.Addr)
			}
		}
	})
	master := masterOf(g)
	notice := protocol.NewRequest(protocol.NotifyBrokerRoleChanged, header.Encode(&master), fastjson.Marshal(g.SyncStateSet()))
	for _, addr := range addrs {
		select {
		case s.notices <- struct{}{}:
		default:
			s.log.Warn("dropped a notice of a new master: too many are under way", "to", addr)
			continue
		}
		s.workers.Go(func() {
			defer func() { <-s.notices }()
			ctx, cancel := context.WithTimeout(s.life, dialTimeout)
			defer cancel()
			if err := s.brokers.Notify(ctx, addr, notice); err != nil && s.life.Err() == nil {
				s.log.Warn("could not tell a broker of its new master", "broker", g.Name, "addr", addr, "cause", err)
			}
		})
	}
}

func masterOf(g *election.Group) header.Master {
	m := header.Master{Addr: g.Addr(g.Master), Epoch: header.Some(g.Epoch), SyncStateSetEpoch: header.Some(g.SetEpoch)}
	if g.Master != 0 {
		m.BrokerID = header.Some(g.Master)
	}
	return m
}
