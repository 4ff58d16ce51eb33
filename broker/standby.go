package broker

// A spell as slave: copying the log and the metadata, and with
// enableSlaveActingMaster, standing in for a master that is away.

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/ha"
	"github.com/goddard-mq/goddard/broker/internal/mirror"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/store"
)

const (
	mirrorPeriod = 3 * time.Second
	// mirrorGap is the least time between two copies of the metadata.
	mirrorGap = 200 * time.Millisecond
	// askPeriod is how often a slave without a link asks the name servers for its master.
	askPeriod = 3 * time.Second
	// returnPatience is how long a master that has greeted this slave has to register.
	returnPatience = 10 * time.Second
)

type standby struct {
	*Broker
	slave    *ha.Slave
	follower *mirror.Follower
	master   atomic.Pointer[header.MasterAddresses]
	remirror chan struct{}
	regroup  chan struct{}
	unlinked atomic.Bool // since the name servers were last asked

	mu       sync.Mutex // held while the duties stop, start or take progress
	stopWork func() error
	acting   bool
	// ahead holds from when it acts until the master has taken that progress and registered.
	ahead   bool
	greeted time.Time
}

func (b *Broker) newStandby(term ha.Term) *standby {
	s := &standby{Broker: b, remirror: make(chan struct{}, 1), regroup: make(chan struct{}, 1), stopWork: func() error { return nil }}
	s.master.Store(&header.MasterAddresses{Addr: term.MasterAddr})
	s.follower = mirror.Follow(b.mirrored(), s.exclusive)
	s.slave = ha.NewSlave(ha.SlaveConfig{Replica: b.replica, ID: term.Self, Dial: b.wire.Dial, Locate: s.locate, Cut: s.cut, Lost: s.lost})
	return s
}

func (s *standby) start() (end func(deposed bool) error) {
	s.mu.Lock()
	_ = s.restartWork(false, nil) // only a change can fail it
	s.mu.Unlock()
	stops := []func(){background(s.slave.Run), background(s.mirror)}
	if s.seat == nil && s.cfg.EnableSlaveActingMaster && s.cfg.EnableRemoteEscape {
		stops = append(stops, background(s.watchGroup))
	}
	return func(bool) error {
		for _, stop := range stops {
			stop()
		}
		s.standby.Store(nil)
		s.mu.Lock()
		defer s.mu.Unlock()
		defer s.appender.Follow()
		s.acting = false
		return s.stopWork()
	}
}

// restartWork stops the duties, makes a change if there is one, and starts those of
// a slave that acts as master or not. s.mu is held.
func (s *standby) restartWork(acting bool, change func() error) (err error) {
	if err := s.stopWork(); err != nil {
		s.log.Error("cannot save the progress of delays and timers", "error", err)
	}
	s.acting, s.stopWork = acting, func() error { return nil }
	s.appender.Follow()
	if change != nil {
		err = change()
	}
	if failed := s.reloadDuties(true, acting); failed != nil {
		s.log.Error("cannot load the state of delays and timers", "error", failed)
	} else if acting {
		s.appender.Escape(s.escape)
		s.stopWork = startAll(s.timers.Run, s.delays.Run)
	} else {
		s.stopWork = startAll(s.timers.Run)
	}
	return err
}

func (s *standby) cut(offset int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.restartWork(false, func() error {
		defer s.deletions.Cut()
		return errors.Join(s.store.Truncate(offset), s.progress.TakeBack())
	})
}

// locate returns the master's replication address.
func (s *standby) locate(ctx context.Context) (string, error) {
	known := *s.master.Load()
	switch {
	case s.seat != nil: // the name servers may still have the last master
		resp, err := s.routers.Call(ctx, known.Addr, protocol.NewRequest(protocol.ExchangeBrokerHAInfo, nil, nil))
		if err == nil {
			err = cmp.Or(resp.Err(), header.Decode(resp.Fields, &known))
		}
		if err == nil && known.HAAddr == "" {
			err = errors.New("the new master has not taken its role yet")
		}
		return known.HAAddr, err
	case len(s.cfg.HAMasterAddress) > 0:
		return s.cfg.HAMasterAddress[0], nil
	case known.HAAddr == "":
		return "", errors.New("no name server knows of a master")
	}
	return known.HAAddr, nil
}

func (s *standby) lost() {
	if s.unlinked.Store(true); s.seat != nil {
		s.seat.Poke()
	}
}

// learn takes word of where the master is, outside controller mode.
func (s *standby) learn(master header.MasterAddresses) {
	if old := s.master.Swap(&master); *old == master && !s.unlinked.Load() {
		return
	}
	if len(s.cfg.HAMasterAddress) > 0 {
		master.HAAddr = s.cfg.HAMasterAddress[0]
	}
	s.slave.Moved(master.HAAddr)
	nudge(s.remirror)
}

// copied has a topic that is new to this slave looked up at once.
func (s *standby) copied(ends []store.QueueEnd) {
	for _, end := range ends {
		if _, known := s.topics.Get(end.Topic); !known && !s.topics.IsSystem(end.Topic) {
			nudge(s.remirror)
		}
	}
}

func (b *Broker) mirrored() mirror.Broker {
	return mirror.Broker{
		Client: b.routers, Log: b.log, Store: b.store,
		Topics: b.topics, Groups: b.groups, Modes: b.modes, Offsets: b.offsets, Delays: b.delays, Timers: b.timers,
		Deletions: b.deletions,
	}
}

// exclusive implements [mirror.Exclusive].
func (s *standby) exclusive(change func(ahead bool) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.standby.Load() != s {
		return errors.New("this broker's role has changed")
	}
	return change(s.ahead)
}

func (s *standby) mirror(ctx context.Context) {
	asked, complaint := time.Now(), ""
	for {
		if addr := s.master.Load().Addr; addr != "" && addr != s.Addr() {
			changed, err := s.follower.Round(ctx, addr)
			if changed {
				s.registrar.Prompt()
			}
			if err == nil {
				complaint = ""
			} else if ctx.Err() == nil && err.Error() != complaint {
				complaint = err.Error()
				s.log.Warn("cannot copy the master's metadata; trying until it works", "cause", err)
			}
		}
		// Only the reply to a registration names the master's replication address.
		if s.seat == nil && time.Since(asked) >= askPeriod && (s.unlinked.Swap(false) || s.master.Load().Addr == "") {
			asked = time.Now()
			s.registrar.Prompt()
		}
		if !pause(ctx, mirrorGap) {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-s.remirror:
		case <-time.After(mirrorPeriod - mirrorGap):
		}
	}
}

// watchGroup has this slave act as master while it has the group's lowest id.
func (s *standby) watchGroup(ctx context.Context) {
	for {
		if members, err := s.groupMembers(ctx, s.registrar.Identity().NameServers); err == nil && len(members) > 0 {
			s.mu.Lock()
			lowest := slices.Min(slices.Collect(maps.Keys(members))) == s.cfg.BrokerID
			s.act(lowest && time.Since(s.greeted) >= returnPatience)
			_, back := members[body.MasterID]
			s.ahead = s.acting || s.ahead && !back
			s.mu.Unlock()
		}
		select {
		case <-ctx.Done():
			return
		case <-s.regroup:
		case <-time.After(s.cfg.SyncBrokerMemberGroupPeriod):
		}
	}
}

// act is called with s.mu held.
func (s *standby) act(acting bool) {
	if acting != s.acting {
		s.log.Info("the delivery of delayed and timer messages has moved", "toThisSlave", acting)
		_ = s.restartWork(acting, nil) // only a change can fail it
	}
}

// welcome is for a master that has started, and is about to take its progress back.
func (s *standby) welcome(master header.MasterAddresses) {
	s.mu.Lock()
	s.greeted = time.Now()
	s.act(false)
	s.mu.Unlock()
	s.learn(master)
}

func nudge(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
