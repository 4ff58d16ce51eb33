package accounting

// The model of topics: which there are, and what lies in their queues.

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
)

const (
	retryPrefix      = "%RETRY%"
	deadLetterPrefix = "%DLQ%"
	maxQueues        = 4
)

// topic lasts from a creation to a deletion. One that is made again is another.
type topic struct {
	name        string
	read, write int32
	perm        body.Perm
	queues      [maxQueues]*queue
	deleted     bool
	// doomed says that a crash cut its deletion short, so that it may be gone or whole.
	doomed bool
}

type queue struct {
	topic   *topic
	id      int32
	entries []*entry // by offset, those that have expired too
	min     int64
}

func (q *queue) end() int64 { return int64(len(q.entries)) }

func (q *queue) String() string { return fmt.Sprintf("%s/%d", q.topic.name, q.id) }

// entry is one copy of a message in a queue.
type entry struct {
	*sent
	queue     *queue
	offset    int64
	logOffset int64
	storeTime int64 // by the broker
	revived   bool  // by the broker, after a pop
	retries   int32
	seen      time.Time
	run       int
	// owner is the one group that a retry is for, and source is the topic that it popped.
	owner  *group
	source *topic
}

func (e *entry) String() string { return fmt.Sprintf("%v at %v@%d", e.sent, e.queue, e.offset) }

// isGroupTopic reports whether the broker makes a topic by itself, for a group.
func isGroupTopic(name string) bool {
	return strings.HasPrefix(name, retryPrefix) || strings.HasPrefix(name, deadLetterPrefix)
}

// liveTopics returns the topics in an order that depends only on the seed.
func (w *world) liveTopics() (all []*topic) {
	for _, name := range slices.Sorted(maps.Keys(w.topics)) {
		all = append(all, w.topics[name])
	}
	return all
}

// lookUp asks the broker for a topic. If it has one, so has the model, with the same settings.
func (w *world) lookUp(name string) (found *topic, missing bool) {
	a := w.operator.ask(protocol.GetTopicConfig, &header.TopicName{Topic: name}, nil)
	if !a.ok() {
		return nil, a.heard
	}
	var config body.TopicConfigAndMapping
	w.decodeBody(a, &config)
	t := w.topics[name]
	if t == nil {
		t = &topic{name: name}
		for id := range t.queues {
			t.queues[id] = &queue{topic: t, id: int32(id)}
		}
		w.topics[name] = t
	}
	if t.read != config.ReadQueues || t.write != config.WriteQueues || t.perm != config.Perm {
		w.routesChanged = time.Now()
	}
	t.read, t.write, t.perm = config.ReadQueues, config.WriteQueues, config.Perm
	return t, false
}

// reviewTopics is for a start. Only a request that a crash cut short may have
// made or removed a topic.
func (w *world) reviewTopics() {
	for _, t := range w.liveTopics() {
		_, missing := w.lookUp(t.name)
		switch {
		case missing && t.doomed:
			w.dropTopic(t)
		case missing:
			w.failf("topic %s is gone, and nobody deleted it", t.name)
		}
		t.doomed = false
	}
	for _, name := range w.topicNames {
		if w.topics[name] != nil {
			continue
		}
		if t, _ := w.lookUp(name); t != nil && !slices.Contains(w.maybeCreated, name) {
			w.failf("topic %s is there, and nobody created it", name)
		}
	}
	w.maybeCreated = nil
}

// dropTopic closes the books on a deleted topic.
func (w *world) dropTopic(t *topic) {
	t.deleted, w.routesChanged = true, time.Now()
	delete(w.topics, t.name)
	w.orphanWaits(t)
	for _, r := range w.readings {
		for _, c := range r.cursors {
			if slices.Contains(r.group.popRetryTopics(t.name), r.topic.name) { // it may stay, for another group
				c.stored, c.reached, c.origin = 0, 0, 0
			}
			c.markWhere(waived, func(e *entry) bool { return e.source == t || t.doomed && r.topic == t })
		}
		if r.topic == t {
			w.closeBooks(r)
			r.group.formerTopics[t.name] = true
		}
	}
	w.readings = slices.DeleteFunc(w.readings, func(r *reading) bool { return r.topic == t })
}
