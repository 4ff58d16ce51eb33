package core

// Operators' requests that a consumer answers: its offsets, its state, and its verdict on
// one message. Unless one fails at once, it calls done later, on a goroutine of its own,
// so that a consumer that hangs holds up no other request.

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/goddard-mq/goddard/broker/internal/acl"
	"github.com/goddard-mq/goddard/broker/internal/clients"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
)

const (
	// maxAsking limits the requests that wait for consumers.
	maxAsking = 32
	// membersAtOnce limits the members that one request waits for together.
	membersAtOnce = 64
	// Java waits as long, though for each member's offsets in turn.
	memberPatience, offsetsPatience = 10 * time.Second, 5 * time.Second
)

// A Question is for one member of a consumer group.
type Question struct {
	Group, ClientID string
	// Params go to the consumer as they are.
	Params []clients.Param
}

// askLater runs ask, which may outlive the store.
func (m *Members) askLater(patience time.Duration, ask func(context.Context)) error {
	if m.asking.Add(1) > maxAsking {
		m.asking.Add(-1)
		return protocol.Errorf(protocol.SystemBusy, "%d requests are waiting for consumers, which is the limit", maxAsking)
	}
	go func() {
		defer m.asking.Add(-1)
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		ask(ctx)
	}()
	return nil
}

func (m *Members) member(q *Question) (clients.Peer, error) {
	if found := m.clients.ConsumersWithID(q.Group, q.ClientID); len(found) > 0 && q.ClientID != "" {
		return found[0].Peer, nil
	}
	return nil, protocol.Errorf(protocol.SystemError, "consumer %.255q of group %.255q is not online", q.ClientID, q.Group)
}

func (m *Members) askOne(peer clients.Peer, ask func(context.Context) (*clients.Answer, error), done func(*clients.Answer, error)) error {
	return m.askLater(memberPatience, func(ctx context.Context) {
		answer, err := ask(ctx)
		if errors.Is(err, context.DeadlineExceeded) {
			err = protocol.Errorf(protocol.ConsumeMsgTimeout, "the consumer at %s did not answer within %v", peer.RemoteAddr(), memberPatience)
		}
		done(answer, err)
	})
}

// AskRunningInfo asks a consumer for its state.
func (m *Members) AskRunningInfo(c *Caller, q Question, done func(*clients.Answer, error)) error {
	if err := m.admitToView(c, onGroup(q.Group)); err != nil {
		return err
	}
	peer, err := m.member(&q)
	if err != nil {
		return err
	}
	return m.askOne(peer, func(ctx context.Context) (*clients.Answer, error) { return peer.RunningInfo(ctx, q.Params) }, done)
}

// AskToConsume has a consumer consume one message, and say how that went.
func (m *Members) AskToConsume(c *Caller, q Question, ref MessageRef, done func(*clients.Answer, error)) error {
	stored, err := m.onMessage(c, ref.LogOffset)
	if err != nil {
		return err
	}
	if err := m.admit(c, acl.Sub, acl.RightsOrAdmin, onGroup(q.Group), ifNamed(onTopic(ref.Topic)), stored); err != nil {
		return err
	}
	peer, err := m.member(&q)
	if err != nil {
		return err
	}
	record, err := m.reader.Locate(ref.LogOffset)
	if err != nil {
		return err
	}
	direct := clients.DirectMessage{Record: &record}
	if topic, exists := m.topics.Get(ref.Topic); exists {
		direct.TopicSysFlag = &topic.SysFlag
	}
	if group, exists := m.groups.Get(q.Group); exists {
		direct.GroupSysFlag = &group.SysFlag
	}
	return m.askOne(peer, func(ctx context.Context) (*clients.Answer, error) {
		return peer.ConsumeDirectly(ctx, q.Params, &direct)
	}, done)
}

// MemberOffsets is the offsets that each member of a group holds, by client id.
type MemberOffsets map[string]map[body.MessageQueue]int64

// AskOffsets asks a group's members for their offsets in a topic, or with a client id
// only that one. It leaves out a member that does not answer, as Java does.
func (m *Members) AskOffsets(c *Caller, key offsets.Key, clientID string, done func(MemberOffsets, error)) error {
	if err := m.admitToView(c, onTopic(key.Topic), onGroup(key.Group)); err != nil {
		return err
	}
	if len(m.clients.ConsumerIDs(key.Group)) == 0 {
		return errNoMember(protocol.SystemError, key.Group)
	}
	members := m.clients.ConsumersWithID(key.Group, clientID)
	return m.askLater(offsetsPatience, func(ctx context.Context) { done(m.collectOffsets(ctx, key, members)) })
}

func (m *Members) collectOffsets(ctx context.Context, key offsets.Key, members []clients.Client) (MemberOffsets, error) {
	all, queues := MemberOffsets{}, 0
	var mu sync.Mutex
	var asking errgroup.Group
	asking.SetLimit(membersAtOnce)
	for _, member := range members {
		asking.Go(func() error {
			own, err := member.Peer.Offsets(ctx, key.Group, key.Topic)
			if err != nil {
				m.log.Warn("a consumer did not give its offsets", "group", key.Group, "client", member.ID, "error", err)
				return nil
			}
			mu.Lock()
			defer mu.Unlock()
			queues += len(own)
			if queues > maxListedQueues {
				return protocol.Errorf(protocol.SystemError, "the members report more than %d queues", maxListedQueues)
			}
			all[member.ID] = own
			return nil
		})
	}
	return all, asking.Wait()
}
