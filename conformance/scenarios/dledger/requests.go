package dledger

// Requests to a member's client port.

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/goddard-mq/goddard/conformance/harness/history"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

// request sends one with these names and values in its header. A refusal comes with an error.
func (g *group) request(n *suite.Node, code protocol.Code, pairs ...any) (*protocol.Frame, error) {
	var fields protocol.Fields
	for pair := range slices.Chunk(pairs, 2) {
		fields = fields.With(fmt.Sprint(pair[0]), fmt.Sprint(pair[1]))
	}
	return g.callBroker(n, protocol.NewRequest(code, fields, nil))
}

func (g *group) callBroker(n *suite.Node, request *protocol.Frame) (*protocol.Frame, error) {
	ctx, cancel := context.WithTimeout(g.t.Context(), suite.Patience)
	defer cancel()
	reply, err := g.Client.Call(ctx, n.Addr(), request)
	if err != nil {
		return nil, err
	}
	return reply, reply.Err()
}

// send goes to the topic that is named after the group, which every member has from its start.
func (g *group) send(n *suite.Node, content []byte) (*protocol.Frame, error) {
	return g.sendTo(n, g.Name, content)
}

func (g *group) sendTo(n *suite.Node, topic string, content []byte) (*protocol.Frame, error) {
	h := header.Send{ProducerGroup: []byte("filler"), Topic: []byte(topic), DefaultTopic: []byte("TBW102")}
	return g.callBroker(n, protocol.NewRequest(protocol.SendMessageV2, h.Fields(protocol.SendMessageV2), content))
}

// fill has the master store more than that many data files hold, from several senders at once.
func (g *group) fill(master *suite.Node, segments int) {
	const senders, size = 8, 1 << 10
	g.t.Together(senders, func(int) {
		for range segments * segmentSize / senders / size {
			g.t.Eventually("a send to "+master.Addr(), func() error {
				_, err := g.send(master, bytes.Repeat([]byte("."), size))
				return err
			})
		}
	})
}

// offsetOf returns the offset that a request about a queue is answered with.
func (g *group) offsetOf(n *suite.Node, code protocol.Code, consumers, topic string, queue int) (int64, error) {
	reply, err := g.request(n, code, "consumerGroup", consumers, "topic", topic, "queueId", queue, "setZeroIfNotFound", false)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", describe(n), err)
	}
	return strconv.ParseInt(reply.Fields.Get("offset"), 10, 64)
}

// commitOffset moves the offset of a group that no consumer runs in, so that nothing but
// copying brings it to another member.
func (g *group) commitOffset(master *suite.Node, offset int64) {
	g.t.Eventually("an offset to be committed", func() error {
		_, err := g.request(master, protocol.UpdateConsumerOffset,
			"consumerGroup", history.Consumers, "topic", g.Topic, "queueId", 0, "commitOffset", offset)
		return err
	})
}

// awaitOffset waits until a member has the offset of commitOffset, or a later one.
func (g *group) awaitOffset(n *suite.Node, want int64) {
	since := time.Now()
	g.t.Within(healing, describe(n)+" to copy the group's offset", func() error {
		offset, err := g.offsetOf(n, protocol.QueryConsumerOffset, history.Consumers, g.Topic, 0)
		if err == nil && offset < want {
			err = fmt.Errorf("it has %d, and not %d", offset, want)
		}
		return err
	})
	g.t.Logf("%s had the group's offset after %.1fs", describe(n), time.Since(since).Seconds())
}

// assertOffset does not wait: a master must have the offset from the moment that it is routed.
func (g *group) assertOffset(master *suite.Node, least int64) {
	offset, err := g.offsetOf(master, protocol.QueryConsumerOffset, history.Consumers, g.Topic, 0)
	if assert.NoError(g.t, err) {
		assert.GreaterOrEqual(g.t, offset, least, "the group's offset on %s", describe(master))
	}
}

// finds returns an error unless a member gives a message for its key and for its offset id.
func (g *group) finds(n *suite.Node, sent suite.Sent) error {
	isThere := func(reply *protocol.Frame, err error) error {
		if err != nil {
			return err
		}
		records, err := message.DecodeAll(reply.Body)
		if err == nil && !slices.ContainsFunc(records, func(r message.Record) bool { return bytes.Equal(r.Body, sent.Body) }) {
			err = fmt.Errorf("it is not among the %d messages that were found", len(records))
		}
		return err
	}
	id, err := message.ParseOffsetID(sent.OffsetID)
	if err != nil {
		return err
	}
	byID := isThere(g.request(n, protocol.ViewMessageByID, "topic", sent.Topic, "offset", id.LogOffset))
	byKey := isThere(g.request(n, protocol.QueryMessage,
		"topic", sent.Topic, "key", sent.Keys[0], "maxNum", 32, "beginTimestamp", 0, "endTimestamp", int64(math.MaxInt64)))
	if errors.Join(byID, byKey) != nil {
		return fmt.Errorf("%q at %d: by offset id: %v; by key: %v", sent.Keys[0], id.LogOffset, byID, byKey) //nolint:errorlint // one may be nil
	}
	return nil
}
