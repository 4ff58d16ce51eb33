// Package quorum keeps the table of groups on every controller, with hashicorp/raft.
// It owns the controller's store, and the traffic between members.
package quorum

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/goddard-mq/goddard/namesrv/controller/internal/election"
)

const (
	// A follower stands for election after one to two timeouts of silence, and a leader
	// steps down after one without a majority.
	timeout = time.Second
	// aloneTimeout only delays the start of a quorum of one.
	aloneTimeout = 100 * time.Millisecond
	callTimeout  = 3 * time.Second
	// A snapshot is taken after this many entries, and as many stay in the log.
	snapshotEvery = 1024
)

// ErrNotLeader means that this member is not the leader, or ceased to be. A change
// that fails so may yet take effect.
var ErrNotLeader = errors.New("this controller is not the leader")

// Config describes one member.
type Config struct {
	Root        string // controllerStorePath
	Group, Self string
	Addrs       map[string]string // every member's, by id
	// Open connects to another member's port.
	Open func(ctx context.Context, addr string) (net.Conn, error)
	Log  *slog.Logger
}

func (c Config) identity() Identity {
	return Identity{Format: format, Group: c.Group, Self: c.Self, Members: slices.Sorted(maps.Keys(c.Addrs))}
}

// A Member is this process's part of the quorum.
type Member struct {
	// Stream must be given the connections that begin with Prefix.
	Stream *Stream

	raft  *raft.Raft
	store *store
	state *fsm
	// futures counts the calls to Raft that have no outcome yet, even if nobody waits for one.
	futures sync.WaitGroup
}

// Start runs a member on its store, which it creates if there is none.
func Start(cfg Config) (*Member, error) {
	err := refuseJava(cfg.Root)
	if err == nil && !Exists(cfg.Root) {
		err = Create(cfg, nil)
	}
	if err != nil {
		return nil, err
	}
	id, err := readIdentity(cfg.Root)
	if err != nil {
		return nil, err
	}
	if err := id.suits(cfg.identity()); err != nil {
		return nil, fmt.Errorf("the store in %s does not suit the settings: %w", cfg.Root, err)
	}
	log := raftLog(cfg.Log)
	store, _, err := open(cfg.Root, id, false, log)
	if err != nil {
		return nil, err
	}

	config := raft.DefaultConfig()
	config.LocalID, config.Logger, config.NoLegacyTelemetry = raft.ServerID(id.Self), log, true
	config.SnapshotThreshold, config.TrailingLogs = snapshotEvery, snapshotEvery
	config.CommitTimeout = timeout / 2 // followers answer nothing from their tables, so they can lag
	wait := timeout
	if len(id.Members) == 1 {
		wait = aloneTimeout
	}
	config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = wait, wait, wait

	m := &Member{Stream: newStream(id, cfg, log), store: store, state: new(fsm)}
	transport := raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: m.Stream, Logger: log, Timeout: callTimeout, MaxPool: 3,
		MaxRPCsInFlight: 1, // changes come one at a time
	})
	if m.raft, err = raft.NewRaft(config, m.state, store.logs, store.logs, store.snaps, transport); err != nil {
		return nil, errors.Join(err, transport.Close(), store.logs.Close())
	}
	return m, nil
}

// Leader returns the id of the leader as far as this member knows, or "".
func (m *Member) Leader() string {
	_, id := m.raft.LeaderWithID()
	return string(id)
}

// Changes signals, to one receiver, that this member has become leader or ceased to be.
func (m *Member) Changes() <-chan bool { return m.raft.LeaderCh() }

// Term returns the term in which this member leads, or 0 if it does not.
func (m *Member) Term() uint64 {
	term := m.raft.CurrentTerm()
	if m.raft.State() != raft.Leader {
		return 0
	}
	return term
}

// CatchUp returns once the table holds all that earlier leaders decided.
func (m *Member) CatchUp(ctx context.Context) error {
	if err := m.await(ctx, m.raft.Barrier(callTimeout)); err != nil {
		return err
	}
	m.state.mu.RLock()
	defer m.state.mu.RUnlock()
	return m.state.broken
}

// Confirm asks a majority whether this member still leads in that term.
func (m *Member) Confirm(ctx context.Context, term uint64) error {
	if err := m.await(ctx, m.raft.VerifyLeader()); err != nil {
		return err
	}
	if m.Term() != term {
		return ErrNotLeader
	}
	return nil
}

// Commit returns once a change is on a majority's disks and in the table.
func (m *Member) Commit(ctx context.Context, change election.Change) error {
	future := m.raft.Apply(encodeChange(change), callTimeout)
	if err := m.await(ctx, future); err != nil {
		return err
	}
	err, _ := future.Response().(error)
	return err
}

// await is Error with a context. A leader without a majority fails its futures when it
// steps down, but one on a stalled disk does not.
func (m *Member) await(ctx context.Context, future raft.Future) error {
	done := make(chan error, 1)
	m.futures.Go(func() { done <- future.Error() })
	select {
	case <-ctx.Done():
		return fmt.Errorf("wait for the quorum: %w", ctx.Err())
	case err := <-done:
		for _, lost := range []error{raft.ErrNotLeader, raft.ErrLeadershipLost, raft.ErrLeadershipTransferInProgress, raft.ErrRaftShutdown} {
			if errors.Is(err, lost) {
				return ErrNotLeader
			}
		}
		return err
	}
}

// Read passes the table to a function that must not keep or change it.
func (m *Member) Read(read func(*election.Table)) {
	m.state.mu.RLock()
	defer m.state.mu.RUnlock()
	read(&m.state.table)
}

// Resign hands the lead to another member, which spares the quorum a timeout.
func (m *Member) Resign(ctx context.Context) {
	if len(m.store.Members) > 1 && m.Term() != 0 {
		_ = m.await(ctx, m.raft.LeadershipTransfer()) // without a successor there is an election
	}
}

// Close stops the member and closes its store. No other call may be under way.
func (m *Member) Close() error {
	// Raft never answers what is in its queues when it shuts down.
	answered := make(chan struct{})
	go func() {
		m.futures.Wait()
		close(answered)
	}()
	select {
	case <-answered:
	case <-time.After(callTimeout):
	}
	stopping := m.raft.Shutdown()
	_ = m.Stream.Close() // which ends the calls that the stop waits for
	return errors.Join(stopping.Error(), m.store.logs.Close())
}
