package remote

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/proxy/backend"
)

// maxLanes limits the connections to one broker, and so the members of one group that it
// lists. Further members are served all the same.
const maxLanes = 1024

const leavePatience = 3 * time.Second

// A roster is the proxy's clients as one broker knows them.
//
// A broker takes a connection for a member, so one connection can stand for only one client
// in each group. A lane is such a connection, and a client has a seat in some lane for each of
// its groups. There are thus as many lanes as the largest group has members. The broker
// lists each client by its own id, and what it asks of a client comes by that client's lane.
//
// Brokers.mu guards all of it.
type roster struct {
	lanes []*lane
	seats map[backend.Client]map[group]*lane
}

type lane struct {
	calls *remoting.Client
	// A nil holder keeps a seat until the broker has heard that its client has left.
	holders map[group]backend.Client
}

type group struct {
	name     string
	consumes bool
}

func (b broker) Join(ctx context.Context, client backend.Client, m *backend.Membership) (err error) {
	beats, err := b.seat(client, m)
	for l, beat := range beats {
		req := protocol.NewRequest(protocol.Heartbeat, nil, fastjson.Marshal(beat))
		req.Language = m.Language
		resp, failure := l.calls.Call(ctx, b.addr, req)
		if failure == nil {
			failure = resp.Err()
		}
		err = errors.Join(err, failure)
	}
	return err
}

// seat gives a client the seats that it lacks, and returns the heartbeat for each of its lanes.
func (b broker) seat(client backend.Client, m *backend.Membership) (beats map[*lane]*body.Heartbeat, err error) {
	b.all.mu.Lock()
	defer b.all.mu.Unlock()
	if b.all.rosters == nil {
		return nil, remoting.ErrClosed
	}
	r := b.all.rosters[b.addr]
	if r == nil {
		r = &roster{seats: map[backend.Client]map[group]*lane{}}
		b.all.rosters[b.addr] = r
	}
	if r.seats[client] == nil {
		r.seats[client] = map[group]*lane{}
	}
	beats = map[*lane]*body.Heartbeat{}
	beatFor := func(g group) *body.Heartbeat {
		l := r.seats[client][g]
		if l == nil {
			l = b.freeLane(r, g)
		}
		if l == nil {
			err = fmt.Errorf("broker %s lists only %d of this proxy's members of %s", b.name, maxLanes, g.name)
			return new(body.Heartbeat)
		}
		l.holders[g], r.seats[client][g] = client, l
		if beats[l] == nil {
			beats[l] = &body.Heartbeat{ClientID: m.ClientID}
		}
		return beats[l]
	}
	for _, producer := range m.Producers {
		beat := beatFor(group{name: producer.Group})
		beat.Producers = append(beat.Producers, producer)
	}
	for _, consumer := range m.Consumers {
		beat := beatFor(group{name: consumer.Group, consumes: true})
		beat.Consumers = append(beat.Consumers, consumer)
	}
	return beats, err
}

// freeLane returns a lane that has no member of a group, or nil at the limit.
func (b broker) freeLane(r *roster, g group) *lane {
	for _, l := range r.lanes {
		if _, taken := l.holders[g]; !taken {
			return l
		}
	}
	if len(r.lanes) == maxLanes {
		return nil
	}
	l := &lane{holders: map[group]backend.Client{}}
	l.calls = remoting.NewClient(b.all.wire, remoting.Answer(func(conn *remoting.Conn, req *protocol.Frame) *protocol.Frame {
		return b.answer(l, conn, req)
	}))
	r.lanes = append(r.lanes, l)
	return l
}

func (b broker) holder(l *lane, g group) backend.Client {
	b.all.mu.Lock()
	defer b.all.mu.Unlock()
	return l.holders[g]
}

func (b broker) Leave(client backend.Client) {
	b.all.mu.Lock()
	defer b.all.mu.Unlock()
	r := b.all.rosters[b.addr]
	if r == nil {
		return
	}
	seats := r.seats[client]
	delete(r.seats, client)
	for g, l := range seats {
		l.holders[g] = nil
	}
	b.all.background.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), leavePatience)
		defer cancel()
		for g, l := range seats {
			h := header.UnregisterClient{ClientID: "proxy", ProducerGroup: g.name} // a broker goes by the connection
			if g.consumes {
				h.ProducerGroup, h.ConsumerGroup = "", g.name
			}
			_, _ = l.calls.Call(ctx, b.addr, protocol.NewRequest(protocol.UnregisterClient, header.Encode(&h), nil)) // or else it expires
			b.vacate(r, l, g)
		}
	})
}

// vacate frees a seat, and closes a lane that has no other.
func (b broker) vacate(r *roster, l *lane, g group) {
	b.all.mu.Lock()
	defer b.all.mu.Unlock()
	delete(l.holders, g)
	if len(l.holders) > 0 {
		return
	}
	_ = l.calls.Close() // it cannot fail
	r.lanes = slices.DeleteFunc(r.lanes, func(other *lane) bool { return other == l })
	if len(r.lanes) == 0 && b.all.rosters[b.addr] == r {
		delete(b.all.rosters, b.addr)
	}
}
