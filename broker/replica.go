package broker

// What the brokers of a group, and their controller, ask of each other: progress
// (45, 60, 61), addresses and links (905, 906, 907), epochs and roles (1007, 1008).
//
// Unlike Java, a notice only makes the broker ask its name servers or its controller.

import (
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
)

// afterCopies holds a reply that tells of progress until the slaves have the records
// behind it, since Java's slave believes it at once.
func afterCopies(serve handler) handler {
	return func(s *session, req *protocol.Frame) (*protocol.Frame, error) {
		resp, err := serve(s, req)
		if m := s.lead.Load(); m != nil {
			_ = m.Copied(s.store.End()) // a slave that lags so far is not elected
		}
		return resp, err
	}
}

func (s *session) delayOffsets(*protocol.Frame) (*protocol.Frame, error) {
	progress := *s.delays.Saved()
	if progress.Offsets == nil {
		progress.Offsets = map[int32]int64{}
	}
	return reply(nil, &progress)
}

func (s *session) timerCheckpoint(*protocol.Frame) (*protocol.Frame, error) {
	return protocol.NewResponse(protocol.Success, nil, s.timers.Checkpoint()), nil
}

func (s *session) timerMetrics(*protocol.Frame) (*protocol.Frame, error) {
	return reply(nil, s.timers.Metrics())
}

func (s *session) lowestIDChanged(*header.MinBrokerIDChange) (*protocol.Frame, error) {
	if standby := s.standby.Load(); standby != nil && s.seat == nil {
		nudge(standby.regroup)
		s.registrar.Prompt()
	}
	return done(nil)
}

func (s *session) exchangeAddresses(h *header.MasterAddresses) (*protocol.Frame, error) {
	switch standby := s.standby.Load(); {
	case h.HAAddr == "" && s.lead.Load() != nil:
		return reply(&header.MasterAddresses{Addr: s.Addr(), HAAddr: s.haAddr(), FlushOffset: header.Some(s.startEnd)}, nil)
	case h.HAAddr == "", standby == nil, s.seat != nil:
	case s.cfg.EnableSlaveActingMaster: // in which a master does not register until its slaves have come
		standby.welcome(header.MasterAddresses{Addr: h.Addr, HAAddr: h.HAAddr})
	default:
		standby.unlinked.Store(true)
		s.registrar.Prompt()
	}
	return withNoFields(protocol.NewResponse(protocol.Success, nil, nil)), nil
}

// replicaStatus describes the broker's replication links.
func (b *Broker) replicaStatus() body.HAStatus {
	if m := b.lead.Load(); m != nil {
		return m.Status()
	}
	if standby := b.standby.Load(); standby != nil {
		return standby.slave.Status()
	}
	return body.HAStatus{Slaves: []body.SlaveLink{}, Link: body.MasterLink{End: b.store.End()}}
}

func (s *session) haStatus(*protocol.Frame) (*protocol.Frame, error) {
	status := s.replicaStatus()
	return reply(nil, &status)
}

func (s *session) epochCache(*protocol.Frame) (*protocol.Frame, error) {
	if s.seat == nil {
		return nil, protocol.Errorf(protocol.SystemError, "only a broker in controller mode has epochs")
	}
	cache := body.EpochCache{
		ClusterName: s.cfg.BrokerClusterName, BrokerName: s.cfg.BrokerName, BrokerID: s.registrar.Identity().Header.BrokerID,
		Epochs: []body.EpochEntry{}, MaxOffset: s.store.End(),
	}
	for i, epoch := range s.replica.Epochs.All() {
		if cache.Epochs = append(cache.Epochs, body.EpochEntry{Epoch: epoch.Number, StartOffset: epoch.Start, EndOffset: body.OpenEpochEnd}); i > 0 {
			cache.Epochs[i-1].EndOffset = epoch.Start
		}
	}
	return reply(nil, &cache)
}

func (s *session) roleChanged(*header.Master) (*protocol.Frame, error) {
	if s.seat != nil {
		s.seat.Poke()
	}
	return done(nil)
}
