package accounting

// What operators do to topics, groups and permissions.

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
)

func (w *world) putTopic(name string, read, write int32, perm body.Perm) {
	h := &header.CreateTopic{Topic: name, ReadQueues: read, WriteQueues: write, Perm: int32(perm), FilterType: "SINGLE_TAG"}
	a := w.operator.insist(protocol.UpdateAndCreateTopic, h, nil)
	w.logf("put topic %s, with %d queues to read, %d to write and perm=%d: %v", name, read, write, perm, a)
	if !a.heard {
		w.maybeCreated = append(w.maybeCreated, name)
	}
	w.lookUp(name)
}

func (w *world) createTopic() {
	for _, name := range w.topicNames {
		if w.topics[name] == nil {
			queues := 1 + w.random.Int32N(2)
			w.putTopic(name, queues, queues, body.PermReadWrite)
		}
	}
}

// userTopic returns nil if the one that it picks does not exist.
func (w *world) userTopic() *topic { return w.topics[pick(w, w.topicNames)] }

// resizeTopic wants a warning if it puts unread messages out of reach.
func (w *world) resizeTopic() {
	t := w.userTopic()
	if t == nil {
		return
	}
	read := 1 + w.random.Int32N(maxQueues)
	write := read
	if w.oneIn(4) {
		write = 1 + w.random.Int32N(maxQueues)
	}
	strands := false
	for _, q := range t.queues[min(read, t.read):t.read] {
		for _, c := range w.cursorsOn(q) {
			strands = strands || !c.group.absent && slices.ContainsFunc(c.unread(), func(e *entry) bool { return e.offset >= q.min })
		}
	}
	w.warnings = nil
	w.putTopic(t.name, read, write, t.perm)
	w.observe()
	if !strands || w.server.crashed() {
		return
	}
	w.count("shrinks over unread messages")
	if !slices.ContainsFunc(w.warnings, func(text string) bool { return strings.Contains(text, t.name) }) {
		w.failf("unread messages of %s are out of reach, with no warning", t.name)
	}
}

func (w *world) deleteTopic() {
	if t := w.userTopic(); t != nil {
		w.removeTopic(t)
	}
	if w.oneIn(2) && !w.server.crashed() {
		w.createTopic()
	}
}

// removeTopic deletes a topic, and with it the retry topics of its pops unless
// those have messages of another.
func (w *world) removeTopic(t *topic) {
	if w.server.crashed() {
		return
	}
	affected := []*topic{t}
	for _, g := range w.groups {
		for _, name := range g.popRetryTopics(t.name) {
			if retry := w.topics[name]; retry != nil && !slices.Contains(affected, retry) {
				affected = append(affected, retry)
			}
		}
	}
	for _, retry := range affected[1:] {
		for _, g := range w.groups { // another group's retry topic may have the same name
			if g.popsRetriesIn(retry.name) {
				w.reading(g, retry)
			}
		}
	}
	for _, r := range w.readings {
		for _, c := range r.cursors {
			if slices.Contains(affected, r.topic) {
				c.allowed[deleted] = c.queue.end()
			}
		}
	}
	a := w.operator.ask(protocol.DeleteTopicInBroker, &header.TopicName{Topic: t.name}, nil)
	w.logf("delete topic %s: %v", t.name, a)
	if a.refused() {
		if !slices.ContainsFunc(w.groups, func(g *group) bool { return g.popsRetriesIn(t.name) }) {
			w.failf("the topic holds no other group's retries, and was not deleted")
		}
		return
	}
	w.count("deletions of topics")
	if !a.heard {
		for _, other := range affected {
			other.doomed = true
		}
		return
	}
	w.deleteRoute(t.name)
	w.orphanWaits(t)
	w.readOutput()
	w.dropTopic(t)
	for _, retry := range affected[1:] {
		_, missing := w.lookUp(retry.name)
		if missing {
			w.checkRetriesMayGo(retry)
			w.dropTopic(retry)
		}
		retry.doomed = !missing && w.server.crashed()
	}
	w.sleep(20 * time.Millisecond) // a pop's handle tells two topics of one name apart only by its time
}

// checkRetriesMayGo is for a retry topic that went with another topic.
func (w *world) checkRetriesMayGo(retry *topic) {
	for _, c := range w.cursorsOn(retry.queues[0]) {
		for _, e := range c.queue.entries {
			if c.joined && c.group.wants(e) && c.marks[e.offset]&(done|waived|chosen) == 0 && e.offset >= c.queue.min {
				w.failf("%v, which group %s is owed, was deleted with another topic", e, c.group.name)
			}
		}
	}
}

// deleteGroup does as mqadmin does, which deletes the group's own topics too.
func (w *world) deleteGroup() {
	g := pick(w, w.groups)
	g.stopConsumer()
	h := &header.DeleteGroup{Group: g.name, CleanOffsets: w.oneIn(2)}
	w.server.disarm()
	a := w.operator.insist(protocol.DeleteSubscriptionGroup, h, nil)
	w.logf("delete group %s, with cleanOffset=%v: %v", g.name, h.CleanOffsets, a)
	w.count("deletions of groups")
	g.absent, g.wasAbsent = true, true
	if h.CleanOffsets {
		w.forgetGroup(g)
	}
	for _, name := range []string{g.retryTopic(), deadLetterPrefix + g.name} {
		if t := w.topics[name]; t != nil {
			w.removeTopic(t)
		}
	}
}

func (w *world) changeTopicPermission() {
	t := w.topics[pick(w, pick(w, w.groups).subscribed())]
	if t == nil {
		return
	}
	perm := body.PermReadWrite
	if t.perm == perm {
		perm = pick(w, []body.Perm{body.PermRead, body.PermWrite})
	}
	w.putTopic(t.name, t.read, t.write, perm)
}

func (w *world) changeBrokerPermission() {
	w.setBrokerPermission(pick(w, []body.Perm{body.PermRead, body.PermRead, body.PermWrite, body.PermReadWrite, body.PermReadWrite}))
}

func (w *world) setBrokerPermission(perm body.Perm) {
	w.routesChanged = time.Now()
	w.settings["brokerPermission"] = strconv.Itoa(int(perm))
	a := w.operator.do(protocol.NewRequest(protocol.UpdateBrokerConfig, nil, []byte("brokerPermission="+w.settings["brokerPermission"])))
	w.logf("set brokerPermission=%d: %v", perm, a)
	if a.refused() {
		w.failf("the permission was not changed")
	}
}

func (w *world) changeGroupPermission() { w.putGroup(pick(w, w.groups), w.oneIn(2)) }

func (w *world) putGroup(g *group, mayConsume bool) {
	config := body.NewGroupConfig(g.name)
	config.ConsumeEnable = mayConsume
	if g.through != "" {
		config.ConsumeMessageOrderly, config.RetryMaxTimes = g.style == poppingInOrder, sdkRetries
	}
	a := w.operator.insist(protocol.UpdateAndCreateSubscriptionGroup, nil, &config)
	w.logf("put group %s, with consumeEnable=%v: %v", g.name, mayConsume, a)
}

// reopenAll puts every stored message within its groups' reach.
func (w *world) reopenAll() {
	w.setBrokerPermission(body.PermReadWrite)
	w.diskUsed.Store(10)
	for _, t := range w.liveTopics() {
		if !isGroupTopic(t.name) {
			w.putTopic(t.name, maxQueues, maxQueues, body.PermReadWrite)
		} else if t.perm != body.PermReadWrite {
			w.putTopic(t.name, t.read, t.write, body.PermReadWrite)
		}
	}
	for _, g := range w.groups {
		w.putGroup(g, true)
		g.hangUp() // which ends its long polls
	}
	w.observe()
}

func (w *world) clean() {
	code := pick(w, []protocol.Code{protocol.DeleteExpiredCommitLog, protocol.CleanExpiredConsumeQueue, protocol.CleanUnusedTopic})
	w.cleanBy(code)
}

// cleanBy lets a queue whose messages have all expired start again at 0.
func (w *world) cleanBy(code protocol.Code) {
	w.server.disarm()
	a := w.operator.insist(code, nil, nil)
	w.logf("clean by %s: %v", request(code, nil, nil).Name(), a)
	w.observe()
	for _, t := range w.liveTopics() {
		for _, q := range t.queues {
			if code != protocol.CleanExpiredConsumeQueue || q.min == 0 || q.min < q.end() {
				continue
			}
			if _, end, heard := w.extent(q); heard && end == 0 {
				w.renewQueue(q)
			}
		}
	}
	w.reviewQueues()
	w.sleep(time.Millisecond)
}

func (w *world) renewQueue(old *queue) {
	w.logf("  %v starts again at 0", old)
	w.count("queues that were cleaned away")
	q := &queue{topic: old.topic, id: old.id}
	for _, c := range w.cursorsOn(old) {
		w.checkPassed(c, old.end())
		*c = cursor{reading: c.reading, queue: q, marks: map[int64]marks{}, allowed: map[reason]int64{}, unplaced: !c.joined}
	}
	old.topic.queues[old.id] = q
}
