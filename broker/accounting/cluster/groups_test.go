package cluster

// Consumer groups, and what all kinds of consumer have in common.

import (
	"slices"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
)

const (
	retryPrefix      = "%RETRY%"
	deadLetterPrefix = "%DLQ%"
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

// A group has one member at a time.
type group struct {
	name   string
	style  style
	sdk    sdkKind
	topics []string
	tag    string // the only one that it wants, if any
	// roams says that it pulls from slaves too, as with slaveReadEnable.
	roams bool
	bySQL bool
	// deletable groups start at the first message. Others ask to start at the end of
	// mainTopic, which no broker may let them do, since they joined it when it was empty.
	deletable bool
	stop      func() // nil while no member runs

	consumed map[*sent]bool
	// excused messages need not be consumed, because the group was deleted while it held them.
	excused   map[*sent]bool
	handed    map[int64]time.Time // when the group was last given each record, by its offset in the log
	sendBacks map[*sent][]answer
	reached   map[queueName]int64 // the furthest offset that the group may have had
	moves     []move
	// firstHanded is like handed, and pulls says where a consumer has stood at each time.
	firstHanded map[int64]time.Time
	pulls       []position
}

// A position is an offset to which a pull has brought a consumer.
type position struct {
	place
	when time.Time
}

func (w *world) chooseGroups() {
	for i, name := range []string{"billing", "mail", "search"}[:2+w.random.IntN(2)] {
		g := &group{
			name: name, style: pick(w, javaPush, goPush), topics: []string{mainTopic}, deletable: i == 2, roams: w.oneIn(5),
			consumed: map[*sent]bool{}, excused: map[*sent]bool{}, handed: map[int64]time.Time{},
			sendBacks: map[*sent][]answer{}, reached: map[queueName]int64{}, firstHanded: map[int64]time.Time{},
		}
		if i > 0 {
			g.style = pick(w, javaPush, goPush, orderly, popping, popping, poppingInOrder)
		}
		for _, topic := range []string{scratchTopic, autoTopic} {
			if w.oneIn(2) {
				g.topics = append(g.topics, topic)
			}
		}
		if w.oneIn(4) {
			g.tag, g.bySQL = "red", w.oneIn(2)
		}
		if len(w.gateways) > 0 && (i == 1 || i == 2 && w.oneIn(2)) {
			w.chooseSDK(g)
		}
		w.groups = append(w.groups, g)
		w.logf("group %s is %s%s of %v, with the tag %q", name, g.style, g.sdk, g.topics, g.tag)
	}
}

func (g *group) pops() bool { return g.style == popping || g.style == poppingInOrder }

func (g *group) retryTopic() string { return retryPrefix + g.name }

func (g *group) startsAtEnd(topic string) bool { return topic == mainTopic && !g.deletable }

func (g *group) wants(m *sent) bool {
	return slices.Contains(g.topics, m.topic) && (g.tag == "" || g.tag == m.tag)
}

// subscribed returns the topics that the client asks for.
func (g *group) subscribed() []string {
	if g.pops() {
		return g.topics
	}
	return append(slices.Clone(g.topics), g.retryTopic())
}

func (g *group) filter(topic string) (kind, expression string) {
	switch {
	case g.tag == "" || topic == g.retryTopic():
		return "TAG", "*"
	case g.bySQL:
		return "SQL92", "TAGS = '" + g.tag + "'"
	}
	return "TAG", g.tag
}

func (g *group) heartbeat() *body.Heartbeat {
	data := body.ConsumerData{Group: g.name, ConsumeType: body.ConsumePassively, MessageModel: body.Clustering, ConsumeFromWhere: body.FromLastOffset}
	if g.pops() {
		data.ConsumeType = body.ConsumePop
	}
	for _, topic := range g.subscribed() {
		sub := body.SubscriptionData{Topic: topic}
		sub.ExpressionType, sub.Expression = g.filter(topic)
		if sub.Expression == g.tag {
			sub.Tags, sub.Codes = []string{g.tag}, []int32{message.Hash(g.tag)}
		}
		data.Subscriptions = append(data.Subscriptions, sub)
	}
	return &body.Heartbeat{ClientID: g.name, Consumers: []body.ConsumerData{data}}
}

// A consumer is one process of a group's member.
type consumer struct {
	*group
	client *client
}

// startConsumer does nothing if the group's member runs.
func (a *actor) startConsumer(g *group) {
	if g.stop != nil {
		return
	}
	a.logf("%s: the consumer starts", g.name)
	g.stop = a.launch(func(a *actor) {
		if g.sdk != "" {
			a.receiveForEver(g)
		}
		c := &consumer{g, a.newClient(g.name)}
		if g.style == goPush {
			c.client.language = protocol.Go
		}
		refreshed := a.rebalancer(c)
		if g.pops() {
			refreshed = func() {}
			for _, topic := range g.topics {
				a.spawn(func(a *actor) { a.popForEver(c, topic) })
			}
		}
		a.keepInTouch(c.client, g.subscribed(), g.heartbeat(), refreshed)
	})
}

func (a *actor) killConsumer(g *group) {
	if g.stop != nil {
		a.logf("%s: the consumer is killed", g.name)
		g.stop()
		g.stop = nil
	}
}

// delivery is a message in a consumer's hands.
type delivery struct {
	entry
	record message.Record
}

// receive checks the records of a reply, and notes that they were shown.
func (a *actor) receive(g *group, r answer) []delivery {
	records, err := message.DecodeAll(r.Body)
	a.must(err)
	return a.take(g, r, records)
}

func (a *actor) take(g *group, r answer, records []message.Record) (all []delivery) {
	for _, record := range records {
		e := a.entryOf(&record)
		// A pop shows a retry under the name of its first topic.
		if g.pops() && (record.ReconsumeTimes > 0 || strings.HasPrefix(e.at.topic, retryPrefix)) {
			e.at.topic = ""
		}
		if !g.wants(e.sent) {
			a.failf("group %s got %v, which was not meant for it", g.name, e)
		}
		if earlier, found := a.shown[e.position]; found && earlier.sent != e.sent {
			a.failf("%s shows %v, where %s showed %v at %s s", r.from, e, earlier.by, earlier.entry, a.stamp(earlier.when))
		}
		a.shown[e.position], g.handed[e.position] = sighting{e, r.from, r.ended}, r.ended
		if g.firstHanded[e.position].IsZero() {
			g.firstHanded[e.position] = r.ended
		}
		all = append(all, delivery{e, record})
		a.logf("%s:   gets %v", g.name, e)
		a.count("deliveries to " + string(g.style) + string(g.sdk))
	}
	return all
}
