package backfill

import (
	"math"
	"strconv"
	"strings"

	"github.com/goddard-mq/goddard/broker/internal/relay"
	"github.com/goddard-mq/goddard/broker/internal/retrytopic"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// Properties by which a broker marks the copies that it makes of a waiting message.
const (
	propTimerDue   = "TIMER_OUT_MS"
	propTimerRolls = "TIMER_ROLL_TIMES"
	propChecks     = "TRANSACTION_CHECK_TIMES"
)

// findings are what the records after a mark need, and the tables lack.
//
// Only a record that a client's request made shows what the master's tables held. A
// broker delivers a waiting message whatever has become of its queue, so such a copy
// shows nothing. The record in which it waited does, if that is after the mark too.
type findings struct {
	Config
	mark   mark
	queues map[string]int32 // how many each topic needs
	groups map[string]bool
}

// search reads only the queues that the tables lack, and those whose records name others.
func search(cfg Config, from mark) (*findings, error) {
	f := &findings{Config: cfg, mark: from, queues: map[string]int32{}, groups: map[string]bool{}}
	for _, queue := range cfg.Store.Queues() {
		if !f.lacksQueue(queue.QueueID) && !isWaitingTopic(queue.Topic) && !f.lacksOwner(queue.Topic) {
			continue
		}
		first, err := f.firstAfterMark(queue.QueueID)
		if err == nil {
			_, err = cfg.Relay.Scan(queue.QueueID, first, math.MaxInt64, f.visit, relay.IgnoreDamage)
		}
		if err != nil {
			return nil, err
		}
	}
	return f, nil
}

// firstAfterMark returns the queue's first offset if damage keeps it from telling.
func (f *findings) firstAfterMark(queue store.QueueID) (int64, error) {
	first, err := f.Store.OffsetFrom(queue, f.mark.Offset)
	if err == nil && f.mark.Time > 0 {
		var byTime int64
		byTime, err = f.Store.OffsetAt(queue, f.mark.Time+1, false)
		first = max(first, byTime)
	}
	if relay.IsDamage(err) {
		return 0, nil
	}
	return first, err
}

func isWaitingTopic(topic string) bool {
	return topic == message.ScheduleTopic || topic == message.TimerTopic || topic == message.HalfTopic || strings.HasPrefix(topic, topics.RevivePrefix)
}

// lacksQueue takes a queue that is only writable for one that the operator means to be so.
func (f *findings) lacksQueue(queue store.QueueID) bool {
	topic, exists := f.Topics.Get(queue.Topic)
	if f.Topics.IsSystem(queue.Topic) {
		return !exists && !isWaitingTopic(queue.Topic) && queue.Topic != topics.LockTopic && queue.Queue == 0
	}
	return queue.Queue >= max(topic.ReadQueues, topic.WriteQueues)
}

// lacksOwner reports whether a topic is a retry or dead-letter topic of no group in the table.
func (f *findings) lacksOwner(topic string) bool {
	if group, isDead := strings.CutPrefix(topic, message.DeadLetterPrefix); isDead {
		return !f.Groups.Has(group)
	}
	group, isRetry := retrytopic.PushGroup(topic)
	for popper := range retrytopic.Pops(topic) {
		if f.Groups.Has(popper) {
			return false
		}
	}
	return isRetry && !f.Groups.Has(group)
}

func (f *findings) visit(r *message.Record) {
	if r.LogOffset < f.mark.Offset || r.StoreTime <= f.mark.Time {
		return
	}
	if r.IsParked() && r.Topic != message.AbandonedTopic {
		if isParkedAgain(r) || relay.Unpark(r) != nil {
			return
		}
	} else if isDelivery(r) {
		return
	}
	if r.LogOffset < f.Store.DeletedAt(r.Topic) {
		return
	}
	if f.lacksQueue(store.QueueID{Topic: r.Topic, Queue: r.Queue}) && r.Queue < topics.MaxQueues {
		f.queues[r.Topic] = max(f.queues[r.Topic], r.Queue+1)
	}
	// The time of the topic table says nothing of the groups.
	if group := groupOf(r); f.mark.Time == 0 && message.CheckGroup(group) == nil && !f.Groups.Has(group) {
		f.groups[group] = true
	}
}

func isParkedAgain(r *message.Record) bool {
	p := r.Properties
	return p.Get(propTimerRolls) != nil || p.Get(propChecks) != nil || p.Get(relay.PropCancels) != nil
}

// isDelivery reports whether a record is the copy of a message that has waited. A client
// that sends a consumed message on keeps its properties, but gives it a new born time.
func isDelivery(r *message.Record) bool {
	if r.SysFlag&message.RolledBack == message.Committed { // the two bits of a transaction's state
		return true
	}
	p := r.Properties
	if string(p.Get(message.PropRealTopic)) == r.Topic && string(p.Get(message.PropRealQueue)) == strconv.Itoa(int(r.Queue)) {
		return true
	}
	// Java's timers remove those two.
	due, err := strconv.ParseInt(string(p.Get(propTimerDue)), 10, 64)
	isFailure := strings.HasPrefix(r.Topic, message.RetryPrefix) || strings.HasPrefix(r.Topic, message.DeadLetterPrefix)
	return err == nil && r.BornTime < due && !isFailure
}

// groupOf returns the group whose retry, dead letter or pop a record is, or "".
func groupOf(r *message.Record) string {
	if strings.HasPrefix(r.Topic, topics.RevivePrefix) {
		var pop struct {
			Group string `fastjson:"c"`
		}
		_ = fastjson.Unmarshal(r.Body, &pop) // then it names none
		return pop.Group
	}
	if group, isDead := strings.CutPrefix(r.Topic, message.DeadLetterPrefix); isDead {
		return group
	}
	for group := range retrytopic.Pops(r.Topic) {
		if retrytopic.Version(r.Topic) == 2 || group == string(r.Properties.Get(relay.PropOriginGroup)) {
			return group
		}
	}
	if group, isRetry := retrytopic.PushGroup(r.Topic); isRetry && r.Properties.Get(message.PropRetryTopic) != nil {
		return group
	}
	return ""
}
