package waiters

import (
	"time"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/retrytopic"
	"github.com/goddard-mq/goddard/store"
)

// Pops holds pops and notifications. Unlike pulls they compete, so a message wakes
// only the first of each line, who wakes the next if it leaves any.
type Pops struct{ table }

// NewPops returns an empty table. perLine is popPollingSize, and most is maxPopPollingSize.
func NewPops(perLine int, most int64) *Pops {
	return &Pops{table{
		limits:  limits{count: most, perLine: perLine, ownerBytes: maxBytes},
		lines:   map[Line]*line{},
		byTopic: map[string]map[*line]struct{}{},
	}}
}

// Hold puts w at the end of a line, unless it returns ErrFull. A message may have come
// since the caller looked, so it must look again afterwards.
func (p *Pops) Hold(w Waiter, line Line, timeout time.Duration) error {
	return p.hold(w, line, 0, timeout)
}

// Grew wakes the first in each line that may read one of these queues.
func (p *Pops) Grew(ends []store.QueueEnd) {
	if p.Len() == 0 {
		return
	}
	for _, end := range ends {
		p.wakeFirsts(end.Topic, func(name Line) bool { return name.Queue < 0 || name.Queue == end.Queue })
		// A retry shows only once it is synced or copied, which is after its append has returned.
		for group, topic := range retrytopic.Pops(end.Topic) {
			p.WakeGroup(offsets.Key{Topic: topic, Group: group})
		}
	}
}

// WakeGroup wakes the first in each of a group's lines for a topic.
func (p *Pops) WakeGroup(key offsets.Key) {
	p.wakeFirsts(key.Topic, func(name Line) bool { return name.Key == key })
}

// wakeFirsts wakes the first in each of a topic's lines that match.
func (p *Pops) wakeFirsts(topic string, match func(Line) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for in := range p.byTopic[topic] {
		if match(in.name) {
			p.wake(in.first)
		}
	}
}

// WakeLine wakes the first in a line.
func (p *Pops) WakeLine(name Line) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if in := p.lines[name]; in != nil {
		p.wake(in.first)
	}
}

// InLine returns how many wait in a line.
func (p *Pops) InLine(name Line) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if in := p.lines[name]; in != nil {
		return in.length
	}
	return 0
}
