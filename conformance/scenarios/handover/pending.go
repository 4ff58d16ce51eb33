package handover

// Work that a broker owes: messages that must come later, or never.

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/message"
)

const (
	laterTopic, farTopic = "later", "far"
	retryGroup           = "retrying"
	// straggle is how long after its time a message that must not come is waited for.
	straggle = 6 * time.Second
)

type expectation int

const (
	comes expectation = iota
	neverComes
	mayCome
)

// pendingMessage is a message that is owed to queue 0 of a topic.
type pendingMessage struct {
	kind, topic, text string
	turn              int
	due               time.Time
	expectation       expectation
	came              []time.Time
}

func (w *pendingMessage) String() string {
	return fmt.Sprintf("the %s %q of turn %d", w.kind, w.text, w.turn)
}

func (s *handover) owe(kind, topic, text string, due time.Time, f expectation) *pendingMessage {
	w := &pendingMessage{kind: kind, topic: topic, text: text, turn: s.turn, due: due.Truncate(time.Millisecond), expectation: f}
	s.work = append(s.work, w)
	return w
}

// waitOf is the time of a level of storeSettings.
func waitOf(level int) time.Duration { return 15 * time.Second << (level - 1) }

// sendTimed leaves a delayed message, a retry and, on 5.x, a timer, with one wait.
func (s *handover) sendTimed(label string, level int) {
	text := func(kind string) string { return name(fmt.Sprintf("%s %s %d", label, kind, level), s.turn) }
	due := time.Now().Add(waitOf(level))
	s.send(laterTopic, 0, s.owe("delay", laterTopic, text("delay"), due, comes).text, message.PropDelayLevel, strconv.Itoa(level))

	failed := s.send(name("topic", s.turn), 0, s.owe("retry", message.RetryPrefix+retryGroup, text("retry"), due, comes).text)
	s.ok(ask(protocol.ConsumerSendMsgBack, "group", retryGroup, "offset", failed.LogOffset, "delayLevel", level, "unitMode", false, "maxReconsumeTimes", 16))
	if !s.is5 {
		return
	}
	at := strconv.FormatInt(due.UnixMilli(), 10)
	s.send(laterTopic, 0, s.owe("timer", laterTopic, text("timer"), due, comes).text, message.PropTimerDeliverMs, at)
	// Java forgets a recall that it takes in after its time, so none is left to the last moment.
	if label != "last" {
		recalled := s.send(laterTopic, 0, s.owe("recalled timer", laterTopic, text("recall"), due, neverComes).text, message.PropTimerDeliverMs, at)
		s.recall(laterTopic, recalled.recallHandle)
	}
}

func (s *handover) recall(topic, handle string) {
	s.ok(ask(protocol.RecallMessage, "producerGroup", producerGroup, "topic", topic, "recallHandle", handle))
}

// leaveFarTimers adds timers that outlast the scenario, and recalls one of the last
// turn's. The count in timermetrics is then the work of every server so far.
func (s *handover) leaveFarTimers() {
	if s.turn > 0 {
		s.recall(farTopic, s.farHandle)
	}
	// Together they fill a file of the timer log.
	const count = 20
	for i := range count {
		text := s.owe("far timer", farTopic, name(fmt.Sprint("far ", i), s.turn), time.Time{}, neverComes).text
		s.farHandle = s.send(farTopic, 0, text, message.PropTimerDelaySec, "86400").recallHandle
	}
	s.awaitFile("timermetrics", func(text string) bool {
		var metrics body.TimerMetrics
		return fastjson.Unmarshal([]byte(text), &metrics) == nil && metrics.Topics[farTopic].Count == int64(count*(s.turn+1)-s.turn)
	})
}

// collect notes when each owed message was stored in its topic.
func (s *handover) collect() {
	stored := map[string][]message.Record{}
	for _, w := range s.work {
		if _, read := stored[w.topic]; !read {
			stored[w.topic] = s.pull(w.topic, 0)
		}
		w.came = nil
		for _, r := range stored[w.topic] {
			if string(r.Body) == w.text {
				w.came = append(w.came, time.UnixMilli(r.StoreTime))
			}
		}
	}
}

// awaitInheritedWork waits until this server has done some of each kind of work
// that the last one left undone.
func (s *handover) awaitInheritedWork() {
	kinds := []string{"delay", "retry", "checked transaction", "transaction"}
	if s.is5 {
		kinds = append(kinds, "timer", "pop")
	}
	s.await("the work of the last turn", func() error {
		s.collect()
		for _, kind := range kinds {
			if !slices.ContainsFunc(s.work, func(w *pendingMessage) bool {
				return w.kind == kind && w.turn == s.turn-1 && len(w.came) > 0 && w.came[0].After(s.began[s.turn])
			}) {
				return fmt.Errorf("no %s has come", kind)
			}
		}
		return nil
	})
	s.Logf("%s has done work of each kind", s.broker.Server().Name())
}

func (s *handover) awaitAllWork() {
	s.await("all the work", func() error {
		s.collect()
		var errs []error
		for _, w := range s.work {
			if w.expectation == comes && len(w.came) == 0 {
				errs = append(errs, fmt.Errorf("%v has not come", w))
			} else if time.Since(w.due) < straggle {
				errs = append(errs, fmt.Errorf("%v may still come", w))
			}
		}
		return errors.Join(errs...)
	})
	repeats := 0
	for _, w := range s.work {
		if len(w.came) == 0 {
			continue
		}
		assert.NotEqual(s, neverComes, w.expectation, "%v came", w)
		assert.False(s, w.came[0].Before(w.due), "%v came %v early", w, w.due.Sub(w.came[0]))
		// A kill may repeat what was delivered before it, but for a transaction.
		most := 1
		for _, began := range s.began {
			if !s.clean && !w.due.IsZero() && began.After(w.came[0]) {
				most++
			}
		}
		assert.LessOrEqual(s, len(w.came), most, "%v came at %v", w, w.came)
		repeats += len(w.came) - 1
	}
	s.Logf("%d plain messages, %d pieces of pending work, %d repeats", len(s.plain), len(s.work), repeats)
}
