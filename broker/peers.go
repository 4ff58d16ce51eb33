package broker

// What a broker asks of the others in its cluster, unasked.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

const (
	// reclaimPatience bounds what slaves can add to a master's start.
	reclaimPatience = 3 * time.Second
	escapeTimeout   = 5 * time.Second
)

func (b *Broker) callPeer(ctx context.Context, addr string, req *protocol.Frame, into any) error {
	resp, err := b.routers.Call(ctx, addr, req)
	if err = cmp.Or(err, errOf(resp)); err != nil || into == nil {
		return err
	}
	return fastjson.Unmarshal(resp.Body, into)
}

func errOf(resp *protocol.Frame) error {
	if resp == nil {
		return nil
	}
	return resp.Err()
}

// groupMembers returns the addresses of the group's brokers by id, from the name server that answers first.
func (b *Broker) groupMembers(ctx context.Context, servers []string) (map[int64]string, error) {
	ctx, cancel := context.WithTimeout(ctx, routePatience)
	var calls sync.WaitGroup
	defer calls.Wait()
	defer cancel()
	type answer struct {
		members map[int64]string
		err     error
	}
	answers := make(chan answer, len(servers))
	for _, addr := range servers {
		calls.Go(func() {
			var group body.MemberGroup
			h := header.GetMemberGroup{ClusterName: b.cfg.BrokerClusterName, BrokerName: b.cfg.BrokerName}
			err := b.callPeer(ctx, addr, protocol.NewRequest(protocol.GetBrokerMemberGroup, header.Encode(&h), nil), &group)
			if refusal, ok := errors.AsType[*protocol.Error](err); ok && refusal.Code == protocol.RequestCodeNotSupported { // by 4.x
				var all body.ClusterInfo
				err = b.callPeer(ctx, addr, protocol.NewRequest(protocol.GetBrokerClusterInfo, nil, nil), &all)
				group.Group.Addrs = all.Brokers[b.cfg.BrokerName].Addrs
			}
			answers <- answer{group.Group.Addrs, err}
		})
	}
	var err error
	for range servers {
		// One that has only just started knows nobody.
		if a := <-answers; len(a.members) > 0 {
			return a.members, nil
		} else if a.err != nil {
			err = a.err
		}
	}
	return nil, err
}

// eachSlave visits the slaves that the name servers know.
func (b *Broker) eachSlave(ctx context.Context, nameServers []string, visit func(addr string)) {
	members, _ := b.groupMembers(ctx, nameServers) // the registrar reports a name server that is down
	for id, addr := range members {
		if id != body.MasterID && addr != b.Addr() {
			visit(addr)
		}
	}
}

func (b *Broker) greet(ctx context.Context, addr string) error {
	h := header.MasterAddresses{Addr: b.Addr(), HAAddr: b.haAddr(), FlushOffset: header.Some(b.startEnd)}
	return b.callPeer(ctx, addr, protocol.NewRequest(protocol.ExchangeBrokerHAInfo, header.Encode(&h), nil), nil)
}

// greetSlaves spares them the wait for their next registration. 4.x does not listen.
func (b *Broker) greetSlaves(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, reclaimPatience)
	defer cancel()
	b.eachSlave(ctx, b.registrar.Identity().NameServers, func(addr string) { _ = b.greet(ctx, addr) })
}

// reclaim takes back from the slaves what they did while this master was away.
func (b *Broker) reclaim(nameServers []string) {
	if b.startEnd == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), reclaimPatience)
	defer cancel()
	own, acted := b.mirrored(), b.cfg.EnableSlaveActingMaster && b.cfg.EnableRemoteEscape
	b.eachSlave(ctx, nameServers, func(addr string) {
		var err error
		if acted {
			err = b.greet(ctx, addr) // which has it stop
		}
		if err = cmp.Or(err, own.Reclaim(ctx, addr, acted)); err != nil {
			b.log.Warn("cannot ask a slave how far consumers came there, so they may get some messages again", "slave", addr, "error", err)
		}
	})
}

// escape sends records that are due to another group's master. It finds a place
// for each before it sends any, so that one with none repeats no other.
func (b *Broker) escape(records []*message.Record) error {
	type place struct {
		addr   string
		queues int32
	}
	places := map[string]place{}
	for _, r := range records {
		if _, found := places[r.Topic]; found {
			continue
		}
		if r.Topic == message.TimerTopic {
			return errors.New("a timer message that is not yet due needs the master")
		}
		route := cmp.Or(b.route(r.Topic), new(body.Route))
		for _, on := range route.Queues {
			for _, group := range route.Brokers {
				if addr := group.Addrs[body.MasterID]; group.BrokerName == on.BrokerName && on.BrokerName != b.cfg.BrokerName &&
					addr != "" && on.Perm.Has(body.PermWrite) && on.WriteQueues > 0 {
					places[r.Topic] = place{addr, on.WriteQueues}
				}
			}
		}
		if _, found := places[r.Topic]; !found {
			return fmt.Errorf("no other group's master takes topic %s", r.Topic)
		}
	}
	for _, r := range records {
		to := places[r.Topic]
		h := header.Send{
			ProducerGroup: []byte("CLIENT_INNER_PRODUCER"), Topic: []byte(r.Topic), DefaultTopic: []byte("TBW102"), DefaultQueues: 1,
			Queue: rand.Int32N(to.queues), SysFlag: int32(r.SysFlag), BornTime: r.BornTime, Flag: r.Flag, ReconsumeTimes: r.ReconsumeTimes,
			Properties: r.Properties.Without(message.PropDelayLevel, message.PropTimerDelaySec, message.PropTimerDelayMs, message.PropTimerDeliverMs).
				With(message.PropWait, "true"),
		}
		ctx, cancel := context.WithTimeout(context.Background(), escapeTimeout)
		err := b.callPeer(ctx, to.addr, protocol.NewRequest(protocol.SendMessageV2, h.Fields(protocol.SendMessageV2), r.Body), nil)
		cancel()
		if refusal, ok := errors.AsType[*protocol.Error](err); err != nil && (!ok || !isStored(refusal.Code)) {
			return fmt.Errorf("send it to %s: %w", to.addr, err)
		}
	}
	return nil
}

// isStored reports whether a send that got this code is in the master's log.
func isStored(code protocol.Code) bool {
	return code == protocol.FlushDiskTimeout || code == protocol.FlushSlaveTimeout || code == protocol.SlaveNotAvailable
}
