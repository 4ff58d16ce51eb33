package accounting

// Consumer groups, and what all kinds of consumer have in common.

import (
	"slices"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
)

// A style is the client that a group runs.
type style string

const (
	javaPush       style = "Java's push consumer"
	goPush         style = "Go's push consumer"
	orderly        style = "an orderly consumer"
	popping        style = "a POP consumer"
	poppingInOrder style = "an ordered POP consumer"
)

// consumer is a group's one member. Its restart stands for a rebalance too.
type consumer interface {
	// act does some of the client's work, and reports whether there was any.
	act() bool
	// collect takes in the replies to requests that the broker held.
	collect()
	// forget drops all that the process knew.
	forget()
	// blockedUntil says until when the consumer may have to wait for messages that it dropped.
	blockedUntil() time.Time
}

type group struct {
	peer
	name       string
	style      style
	through    string // the gRPC consumer, if it is one
	topics     []string
	tag        string // the only one that it wants, if any
	bySQL      bool
	fromLatest bool
	consumer   consumer
	// formerTopics were deleted while the group read them.
	formerTopics map[string]bool
	// absent says that the group is deleted, until its next heartbeat makes it again.
	absent bool
	// wasAbsent says that retention has at some time had no regard to it.
	wasAbsent bool
}

func (w *world) addGroup(name string, s style, topics ...string) {
	g := &group{peer: peer{w: w}, name: name, style: s, topics: topics, fromLatest: !w.oneIn(4), formerTopics: map[string]bool{}}
	if w.oneIn(4) {
		g.tag, g.bySQL = "red", w.settings["enablePropertyFilter"] != ""
	}
	if s == goPush {
		g.language = protocol.Go
	}
	switch {
	case g.pops() && w.hasProxy() && !w.oneIn(4):
		push := !w.oneIn(3)
		g.consumer = newReceiver(g, push)
		g.through = map[bool]string{false: " behind a gRPC simple consumer", true: " behind a gRPC push consumer"}[push]
	case g.pops():
		g.consumer = &popper{group: g}
	default:
		g.consumer = newPuller(g)
	}
	w.groups = append(w.groups, g)
	w.logf("group %s is %s%s of %v, with the tag %q and fromLatest=%v", name, s, g.through, topics, g.tag, g.fromLatest)
}

func (w *world) groupNamed(name string) *group {
	for _, g := range w.groups {
		if g.name == name {
			return g
		}
	}
	return nil
}

func (g *group) pops() bool { return g.style == popping || g.style == poppingInOrder }

// popper returns nil if the group pulls.
func (g *group) popper() *popper {
	if c, is := g.consumer.(*receiver); is {
		return &c.popper
	}
	c, _ := g.consumer.(*popper)
	return c
}

func (g *group) retryTopic() string { return retryPrefix + g.name }

func (g *group) popRetryTopics(topic string) []string {
	return []string{g.retryTopic() + "_" + topic, g.retryTopic() + "+" + topic}
}

func (g *group) popsRetriesIn(name string) bool {
	return g.style == popping && slices.ContainsFunc(g.topics, func(topic string) bool { return slices.Contains(g.popRetryTopics(topic), name) })
}

// subscribed returns the topics that the client asks for.
func (g *group) subscribed() []string {
	if g.pops() || len(g.retryTopic()) > message.MaxTopicV2 {
		return g.topics
	}
	return append(slices.Clone(g.topics), g.retryTopic())
}

func (g *group) reads(topic string) bool { return slices.Contains(g.subscribed(), topic) }

// wants reports whether an entry of a topic that the group reads is meant for it.
func (g *group) wants(e *entry) bool {
	if e.owner != nil {
		return e.owner == g && (e.source == nil || !e.source.deleted)
	}
	return g.tag == "" || g.tag == e.tag
}

func (g *group) filter(topic string) (kind, expression string) {
	switch {
	case g.tag == "" || topic == g.retryTopic():
		return "TAG", "*"
	case g.bySQL:
		return "SQL92", "colour = '" + g.tag + "'"
	}
	return "TAG", g.tag
}

func (g *group) heartbeat() {
	sent := g.beat(func() *body.Heartbeat {
		data := body.ConsumerData{Group: g.name, ConsumeType: body.ConsumePassively, MessageModel: body.Clustering, ConsumeFromWhere: body.FromFirstOffset}
		if g.pops() {
			data.ConsumeType = body.ConsumePop
		}
		if g.fromLatest {
			data.ConsumeFromWhere = body.FromLastOffset
		}
		for _, topic := range g.subscribed() {
			kind, expression := g.filter(topic)
			sub := body.SubscriptionData{Topic: topic, ExpressionType: kind, Expression: expression}
			if expression == g.tag {
				sub.Tags, sub.Codes = []string{g.tag}, []int32{message.Hash(g.tag)}
			}
			data.Subscriptions = append(data.Subscriptions, sub)
		}
		return &body.Heartbeat{ClientID: "consumer", Consumers: []body.ConsumerData{data}}
	})
	if sent {
		g.absent = false
		g.w.lookUp(g.retryTopic())
	}
}

// cursorOf returns nil if the entry's topic or the group's offsets have been deleted since.
func (g *group) cursorOf(e *entry) *cursor {
	if r := g.w.findReading(g, e.queue.topic); r != nil && r.cursors[e.queue.id].queue == e.queue {
		return r.cursors[e.queue.id]
	}
	return nil
}

func (g *group) mark(e *entry, m marks) {
	if c := g.cursorOf(e); c != nil {
		c.marks[e.offset] |= m
	}
}

// has is true of an entry that no longer concerns the group.
func (g *group) has(e *entry, m marks) bool {
	c := g.cursorOf(e)
	return c == nil || c.marks[e.offset]&m != 0
}

// delivery is a message in a consumer's hands.
type delivery struct {
	*entry
	record   message.Record
	failures int32 // in this process
}

// receive checks the records of a reply, and marks them as handed out.
func (g *group) receive(a answer) []*delivery {
	records, err := message.DecodeAll(a.Body)
	g.w.must(err)
	return g.take(a, records)
}

func (g *group) take(a answer, records []message.Record) (all []*delivery) {
	w := g.w
	for _, record := range records {
		e := w.byLogOffset[record.LogOffset]
		if e == nil && !a.heard {
			continue
		}
		if e == nil || e.sent != w.identify(&record) || e.offset != record.QueueOffset {
			w.failf("group %s got %.20q as offset %d, which is not what was stored there", g.name, record.Body, record.QueueOffset)
		}
		if !g.wants(e) || e.queue.topic.deleted || e.owner == nil && !g.reads(e.queue.topic.name) {
			w.failf("group %s got %v, which was not meant for it", g.name, e)
		}
		c := w.reading(g, e.queue.topic).cursors[e.queue.id]
		c.marks[e.offset] |= handed
		c.reached = max(c.reached, e.offset+1)
		all = append(all, &delivery{entry: e, record: record})
		w.count("deliveries to " + string(g.style) + g.through)
	}
	return all
}

func (w *world) consume() { pick(w, w.groups).consumer.act() }

func (w *world) restartConsumer() { pick(w, w.groups).stopConsumer() }

func (g *group) stopConsumer() {
	g.w.logf("%s: the consumer is killed", g.name)
	g.hangUp()
	g.consumer.forget()
}
