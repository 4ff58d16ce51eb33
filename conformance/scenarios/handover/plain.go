package handover

// Messages that were delivered at once, and the ways to find them.

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
)

const plainTopic, plainQueues = "plain", 2

// plain is a message of plainTopic. Its number decides all about it but its place.
type plain struct {
	receipt
	number int
}

func (p plain) queue() int32 { return int32(p.number % plainQueues) }
func (p plain) key() string  { return fmt.Sprint("key", p.number) }
func (p plain) id() string   { return fmt.Sprint("unique", p.number) }
func (p plain) tag() string  { return fmt.Sprint("tag", p.number%3) }
func (p plain) n() int       { return p.number % 5 }

// text is so long that each turn fills a segment.
func (p plain) text() string { return p.key() + strings.Repeat(".", 22_000) }

func (p plain) is(r message.Record) bool {
	return r.Queue == p.queue() && r.QueueOffset == p.QueueOffset && r.LogOffset == p.LogOffset && string(r.Body) == p.text()
}

func (s *handover) sendPlain(count int) {
	for range count {
		p := plain{number: len(s.plain)}
		p.receipt = s.send(plainTopic, p.queue(), p.text(),
			message.PropKeys, p.key(), message.PropUniqKey, p.id(), message.PropTags, p.tag(), "n", strconv.Itoa(p.n()))
		s.plain = append(s.plain, p)
	}
}

// requirePulls checks that a pull gives exactly the wanted messages, each where its receipt says.
func (s *handover) requirePulls(what string, wanted func(plain) bool, pairs ...any) {
	for queue := range int32(plainQueues) {
		want := slices.DeleteFunc(slices.Clone(s.plain), func(p plain) bool { return p.queue() != queue || !wanted(p) })
		s.Eventually(what+" on "+s.broker.Server().Name(), func() error {
			if got := s.pull(plainTopic, queue, pairs...); !slices.EqualFunc(want, got, plain.is) {
				return fmt.Errorf("queue %d gave %d messages, which are not the %d that it should", queue, len(got), len(want))
			}
			return nil
		})
	}
}

func (s *handover) checkPlain() {
	s.requirePulls("every plain message", func(plain) bool { return true })
	s.requirePulls("the messages with one tag", func(p plain) bool { return p.tag() == "tag1" }, "subscription", "tag1")
	var unindexed []string
	for _, p := range s.plain {
		require.True(s, slices.ContainsFunc(s.records(s.ok(ask(protocol.ViewMessageByID, "offset", p.LogOffset))), p.is), "the id of %s", p.key())
		for _, key := range []string{p.key(), p.id()} {
			reply := s.call(ask(protocol.QueryMessage, "topic", plainTopic, "key", key, "maxNum", 32, "beginTimestamp", 0, "endTimestamp", int64(math.MaxInt64)))
			if !slices.ContainsFunc(s.records(reply), p.is) {
				unindexed = append(unindexed, key)
			}
		}
	}
	// After any crash Java deletes the index file that is not full, and indexes only its replay again.
	if s.onJava() && !s.clean {
		s.Logf("Java finds %d of %d keys", 2*len(s.plain)-len(unindexed), 2*len(s.plain))
		return
	}
	assert.Empty(s, unindexed, "keys that %s does not find in turn %d", s.broker.Server().Name(), s.turn)
}

// checkFilters gives one group another expression in each turn, so Java comes
// back to a consumerFilter.json, and to bitmaps, that are out of date.
func (s *handover) checkFilters() {
	const group = "filtering"
	version := s.began[s.turn].UnixMilli()
	// Java can drop a topic's first filter, if it saves its filters at that moment.
	for range 2 {
		s.heartbeat(body.ConsumerData{
			Group: group, ConsumeType: body.ConsumePassively, MessageModel: body.Clustering, ConsumeFromWhere: body.FromFirstOffset,
			Subscriptions: []body.SubscriptionData{{Topic: plainTopic, Expression: fmt.Sprint("n > ", s.turn), ExpressionType: body.ExpressionSQL92, Version: version}},
		})
	}
	s.requirePulls("the messages that a filter selects", func(p plain) bool { return p.n() > s.turn },
		"consumerGroup", group, "sysFlag", 0, "expressionType", body.ExpressionSQL92, "subVersion", version)
}
