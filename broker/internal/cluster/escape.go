package cluster

// Remote escape: a slave that acts as master delivers through another group.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

const escapeTimeout = 5 * time.Second

// destination is another group's master that takes a topic.
type destination struct {
	addr   string
	queues int32
}

// Escape sends records that are due to another group's master. It finds a destination
// for each before it sends any, so that one with none repeats no other.
func (c *Client) Escape(records []*message.Record) error {
	destinations := map[string]destination{}
	for _, r := range records {
		if _, found := destinations[r.Topic]; found {
			continue
		}
		to, err := c.destinationOf(r.Topic)
		if err != nil {
			return err
		}
		destinations[r.Topic] = to
	}
	for _, r := range records {
		if err := c.send(r, destinations[r.Topic]); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) destinationOf(topic string) (to destination, err error) {
	if topic == message.TimerTopic {
		return to, errors.New("a timer message that is not yet due needs the master")
	}
	route := cmp.Or(c.Route(topic), new(body.Route))
	for _, on := range route.Queues {
		if on.BrokerName == c.settings.Get().BrokerName || !on.Perm.Has(body.PermWrite) || on.WriteQueues <= 0 {
			continue
		}
		for _, group := range route.Brokers {
			if addr := group.Addrs[body.MasterID]; group.BrokerName == on.BrokerName && addr != "" {
				to = destination{addr, on.WriteQueues}
			}
		}
	}
	if to.addr == "" {
		return to, fmt.Errorf("no other group's master takes topic %s", topic)
	}
	return to, nil
}

func (c *Client) send(r *message.Record, to destination) error {
	h := header.Send{
		ProducerGroup: []byte("CLIENT_INNER_PRODUCER"), Topic: []byte(r.Topic), DefaultTopic: []byte("TBW102"), DefaultQueues: 1,
		Queue: rand.Int32N(to.queues), SysFlag: int32(r.SysFlag), BornTime: r.BornTime, Flag: r.Flag, ReconsumeTimes: r.ReconsumeTimes,
		Properties: r.Properties.Without(message.PropDelayLevel, message.PropTimerDelaySec, message.PropTimerDelayMs, message.PropTimerDeliverMs).
			With(message.PropWait, "true"),
	}
	ctx, cancel := context.WithTimeout(context.Background(), escapeTimeout)
	defer cancel()
	_, err := c.call(ctx, to.addr, protocol.NewRequest(protocol.SendMessageV2, h.Fields(protocol.SendMessageV2), r.Body), nil)
	if refusal, ok := errors.AsType[*protocol.Error](err); err != nil && (!ok || !isStored(refusal.Code)) {
		return fmt.Errorf("send it to %s: %w", to.addr, err)
	}
	return nil
}

// isStored reports whether a send that got this code is in the master's log.
func isStored(code protocol.Code) bool {
	return code == protocol.FlushDiskTimeout || code == protocol.FlushSlaveTimeout || code == protocol.SlaveNotAvailable
}
