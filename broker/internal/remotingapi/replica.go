package remotingapi

// What the brokers of a group, their name servers and their controller ask of each other.
// The requests for changes, for deletions and to copy progress are Goddard's own.

import (
	"github.com/goddard-mq/goddard/broker/internal/mirror"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
)

func (a *API) allOffsets(r *request) (*protocol.Frame, error) {
	table, err := a.core.Replicas.ConsumerOffsets(&r.Caller)
	if err != nil {
		return nil, err
	}
	return replyBytes(table.Reply(), nil)
}

func (a *API) delayOffsets(r *request) (*protocol.Frame, error) {
	saved, err := a.core.Replicas.DelayOffsets(&r.Caller)
	if err != nil {
		return nil, err
	}
	shown := *saved
	if shown.Offsets == nil {
		shown.Offsets = map[int32]int64{}
	}
	return replyJSON(&shown, nil)
}

func (a *API) timerCheckpoint(r *request) (*protocol.Frame, error) {
	return replyBytes(a.core.Replicas.TimerCheckpoint(&r.Caller))
}

func (a *API) timerMetrics(r *request) (*protocol.Frame, error) {
	return replyJSON(a.core.Replicas.TimerMetrics(&r.Caller))
}

func (a *API) lowestIDChanged(r *request, _ *header.MinBrokerIDChange) (*protocol.Frame, error) {
	return done(a.core.Replicas.MembersChanged(&r.Caller))
}

// exchangeAddresses is a master's greeting if it has a replication address, and otherwise a slave's question.
func (a *API) exchangeAddresses(r *request, h *header.MasterAddresses) (*protocol.Frame, error) {
	if h.HAAddr != "" {
		return withFields(done(a.core.Replicas.MasterStarted(&r.Caller, h.Addr, h.HAAddr, h.FlushOffset.Value)))
	}
	master, err := a.core.Replicas.AsMaster(&r.Caller)
	if master == nil {
		return withFields(done(err))
	}
	return reply(&header.MasterAddresses{Addr: master.Addr, HAAddr: master.HAAddr, FlushOffset: header.Some(master.StartEnd)}, nil, nil)
}

func (a *API) haStatus(r *request) (*protocol.Frame, error) {
	status, err := a.core.Replicas.Status(&r.Caller)
	return replyJSON(&status, err)
}

func (a *API) epochCache(r *request) (*protocol.Frame, error) {
	return replyJSON(a.core.Replicas.Epochs(&r.Caller))
}

func (a *API) roleChanged(r *request, _ *header.Master) (*protocol.Frame, error) {
	return done(a.core.Replicas.RoleChanged(&r.Caller))
}

func (a *API) copyProgress(r *request) (*protocol.Frame, error) {
	return done(a.core.Replicas.CopyProgress(&r.Caller))
}

func (a *API) listDeletions(r *request, proof *mirror.LogProof) (*protocol.Frame, error) {
	return replyJSON(a.core.Replicas.Deletions(&r.Caller, proof))
}

func (a *API) pollChanges(r *request, poll *mirror.Poll) (*protocol.Frame, error) {
	answer := r.later()
	err := a.core.Replicas.Changes(&r.Caller, poll, func(batch *mirror.Batch, err error) { answer(replyJSON(batch, err)) })
	if isDenied(err) {
		return nil, refusePoll(err)
	}
	return nil, err
}

// refusePoll has one code under both versions of access control. At that code a slave copies
// whole tables instead, and at ACL 1.0's own it would try again for ever.
func refusePoll(cause error) error { return protocol.Errorf(protocol.NoPermission, "%v", cause) }
