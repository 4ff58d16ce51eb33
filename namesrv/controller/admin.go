package controller

import (
	"fmt"
	"slices"

	"github.com/goddard-mq/goddard/namesrv/controller/internal/election"
	"github.com/goddard-mq/goddard/namesrv/internal/remoteconf"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
)

// This file has the requests that only mqadmin sends.

// maxIDList is several times the longest list of one group's ids.
const maxIDList = 4096

func (s *session) syncStateData(req *protocol.Frame) (*protocol.Frame, error) {
	var names []string
	if len(req.Body) > 0 {
		if err := fastjson.Unmarshal(req.Body, &names); err != nil {
			return nil, protocol.Annotate(err, "the list of broker names")
		}
	}
	if len(names) == 0 || len(names) > election.MaxGroups {
		return nil, fmt.Errorf("the body must list 1 to %d broker names", election.MaxGroups)
	}
	data := body.SyncStateData{Groups: map[string]body.Replicas{}}
	err := s.read(func(t *election.Table, live election.View) {
		for _, name := range names {
			if g := t.Groups[name]; g != nil {
				data.Groups[name] = replicasOf(g, live)
			}
		}
	})
	return reply(nil, nil, data), err
}

func replicasOf(g *election.Group, live election.View) body.Replicas {
	r := body.Replicas{MasterID: g.Master, MasterAddr: g.Addr(g.Master), MasterEpoch: g.Epoch, SyncStateSetEpoch: g.SetEpoch}
	for _, m := range g.Members {
		list := &r.NotInSync
		if slices.Contains(g.InSync, m.ID) {
			list = &r.InSync
		}
		*list = append(*list, body.Replica{BrokerName: g.Name, ID: m.ID, Addr: m.Addr, Alive: live.Alive(g, m.ID)})
	}
	return r
}

func (s *session) clean(h *header.CleanBrokerData, _ *protocol.Frame) (*protocol.Frame, error) {
	if len(h.BrokerIDs) > maxIDList {
		return nil, protocol.Errorf(protocol.ControllerInvalidCleanBrokerMetadata, "the list of broker ids is over %d bytes", maxIDList)
	}
	_, refusal, err := s.decide(h.BrokerName, func(g *election.Group, live election.View) (*election.Group, error) {
		return election.Clean(g, h, live)
	})
	return reply(refusal, nil, nil), err
}

func (s *session) settings(*protocol.Frame) (*protocol.Frame, error) {
	return protocol.NewResponse(protocol.Success, nil, []byte(s.cfg.Load().Text())), nil
}

// updateSettings changes this member alone, as on Java. It takes only the typed
// settings that conf allows, and all or none.
func (s *session) updateSettings(req *protocol.Frame) (*protocol.Frame, error) {
	s.updating.Lock()
	defer s.updating.Unlock()
	next, err := s.cfg.Load().Update(req.Body)
	if err := remoteconf.Refusal(s.log, s.conn.RemoteAddr(), err); err != nil {
		return nil, err
	}
	s.cfg.Store(next)
	s.log.Info("changed the controller's settings", "peer", s.conn.RemoteAddr(), "change", string(req.Body))
	return reply(nil, nil, nil), nil
}
