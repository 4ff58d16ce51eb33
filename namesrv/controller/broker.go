package controller

import (
	"errors"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/namesrv/controller/internal/election"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
)

// This file has the requests that brokers send, in the order in which they first do.

func (s *session) metadata(*protocol.Frame) (*protocol.Frame, error) {
	cfg := s.cfg.Load()
	h := header.ControllerMetadata{Group: cfg.Group, LeaderID: s.member.Leader()}
	h.IsLeader = h.LeaderID == cfg.Self
	for _, m := range cfg.Members {
		h.Peers += m.ID + ":" + m.Addr + ";"
		if m.ID == h.LeaderID {
			h.LeaderAddr = m.Addr
		}
	}
	return reply(nil, &h, nil), nil
}

func (s *session) nextID(h *header.BrokerGroup, _ *protocol.Frame) (*protocol.Frame, error) {
	if err := s.learn(h.BrokerName); err != nil {
		return nil, err
	}
	answer := header.NextBrokerIDReply{BrokerGroup: *h}
	err := s.read(func(t *election.Table, _ election.View) {
		answer.NextBrokerID = election.NextID(t.Groups[h.BrokerName])
	})
	return reply(nil, &answer, nil), err
}

func (s *session) claimID(h *header.ApplyBrokerID, _ *protocol.Frame) (*protocol.Frame, error) {
	_, refusal, err := s.decide(h.BrokerName, func(g *election.Group, live election.View) (*election.Group, error) {
		return election.Claim(election.Learn(g, h.BrokerName, live), h)
	})
	s.explain("refused a broker an id", h.BrokerName, refusal, err)
	return reply(refusal, &h.BrokerGroup, nil), err
}

func (s *session) register(h *header.RegisterReplica, _ *protocol.Frame) (*protocol.Frame, error) {
	var masterAlive bool
	g, refusal, err := s.decide(h.BrokerName, func(g *election.Group, live election.View) (*election.Group, error) {
		g = election.Learn(g, h.BrokerName, live)
		masterAlive = g != nil && live.Alive(g, g.Master)
		return election.Register(g, h)
	})
	s.explain("refused a broker's registration", h.BrokerName, refusal, err)
	answer := header.RegisterReplicaReply{BrokerGroup: h.BrokerGroup}
	if err != nil || refusal != nil {
		return reply(refusal, &answer, nil), err
	}
	if masterAlive && g.Master != 0 {
		answer.Master = masterOf(g)
	}
	return reply(nil, &answer, g.SyncStateSet()), nil
}

// explain logs a refusal that a broker would only retry for ever.
func (s *session) explain(message, name string, refusal, err error) {
	if _, refused := errors.AsType[*protocol.Error](err); refused {
		refusal = err
	} else if err != nil {
		return
	}
	if refusal != nil {
		s.log.Warn(message, "broker", name, "peer", s.conn.RemoteAddr(), "cause", refusal)
	}
}

func (s *session) heartbeat(h *header.BrokerHeartbeat, req *protocol.Frame) (_ *protocol.Frame, err error) {
	if !h.BrokerID.Set {
		return nil, protocol.Errorf(protocol.ControllerInvalidRequest, "a heartbeat to a controller needs a brokerId")
	}
	s.beats = true
	orphaned := false
	s.withLiveness(func(live *election.Liveness, now time.Time) {
		s.member.Read(func(t *election.Table) {
			g := t.Groups[h.BrokerName]
			err = live.Beat(h, g, s.conn, now)
			orphaned = g != nil && g.Master == h.BrokerID.Value && election.Orphaned(g, live.At(now))
		})
	})
	if orphaned {
		s.alert()
	}
	if err == nil {
		s.refused = ""
		return reply(nil, nil, nil), nil
	}
	if err.Error() != s.refused {
		s.refused = err.Error()
		s.log.Warn("refused a heartbeat", "broker", h.BrokerName, "peer", s.conn.RemoteAddr(), "cause", err)
	}
	if req.Flag&protocol.FlagOneWay != 0 { // so that it is not logged again
		return reply(nil, nil, nil), nil
	}
	if _, coded := errors.AsType[*protocol.Error](err); !coded {
		err = protocol.Errorf(protocol.ControllerInvalidRequest, "%v", err)
	}
	return nil, err
}

func (s *session) elect(h *header.ElectMaster, _ *protocol.Frame) (*protocol.Frame, error) {
	if h.EndedEpoch.Set {
		s.withLiveness(func(live *election.Liveness, now time.Time) {
			s.member.Read(func(t *election.Table) { live.End(t.Groups[h.BrokerName], h.EndedEpoch.Value, now) })
		})
	}
	if h.Designate {
		if refusal := s.endLease(h); refusal != nil {
			return reply(refusal, new(header.Master), nil), nil
		}
	}
	g, refusal, err := s.holdElection(h)
	if err != nil {
		return nil, err
	}
	if failure, ok := errors.AsType[*protocol.Error](refusal); ok && failure.Code != protocol.ControllerMasterStillExist {
		return reply(refusal, new(header.Master), nil), nil
	}
	master, outcome := masterOf(g), body.Election{InSync: g.InSync}
	if refusal == nil {
		outcome.Group = &body.Members{Cluster: g.Cluster, BrokerName: g.Name, Addrs: map[int64]string{}}
		for _, m := range g.Members {
			outcome.Group.Addrs[m.ID] = m.Addr
		}
	}
	resp := reply(refusal, &master, outcome)
	if h.Designate { // 5.5's mqadmin throws on the bare keys that Java's controller writes
		resp.Body = fastjson.Standard.Marshal(outcome)
	}
	return resp, nil
}

func (s *session) replicaInfo(h *header.GetReplicaInfo, _ *protocol.Frame) (*protocol.Frame, error) {
	g, refusal, err := s.decide(h.BrokerName, func(g *election.Group, live election.View) (*election.Group, error) {
		if g = election.Learn(g, h.BrokerName, live); g != nil && g.Recovering {
			// To hear of no master would stop one that is serving.
			return g, protocol.Errorf(protocol.ControllerBrokerMetadataNotExist, "%s", election.Recovery(g, live))
		}
		return g, nil
	})
	if err != nil || refusal != nil {
		return reply(refusal, new(header.Master), nil), err
	}
	if g == nil {
		return reply(protocol.Errorf(protocol.ControllerBrokerMetadataNotExist, "there is no group %.200q", h.BrokerName), new(header.Master), nil), nil
	}
	master := masterOf(g)
	master.SyncStateSetEpoch.Set = false
	return reply(nil, &master, g.SyncStateSet()), nil
}

func (s *session) alter(h *header.AlterSyncStateSet, req *protocol.Frame) (*protocol.Frame, error) {
	var set body.SyncStateSet
	if err := fastjson.Unmarshal(req.Body, &set); err != nil {
		return nil, protocol.Annotate(err, "the new in-sync set")
	}
	// Here a long list holds up nobody else, and what is cut off could not all be members.
	slices.Sort(set.Members)
	set.Members = slices.Compact(set.Members)
	set.Members = set.Members[:min(len(set.Members), election.MaxMembers+1)]
	g, refusal, err := s.decide(h.BrokerName, func(g *election.Group, live election.View) (*election.Group, error) {
		return election.Alter(election.Learn(g, h.BrokerName, live), h, set, live)
	})
	if err != nil || refusal != nil {
		return reply(refusal, new(header.AlterSyncStateSetReply), nil), err
	}
	return reply(nil, &header.AlterSyncStateSetReply{SyncStateSetEpoch: g.SetEpoch}, g.SyncStateSet()), nil
}
