package timer

import (
	"strconv"

	"github.com/goddard-mq/goddard/broker/internal/relay"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// Marker returns the record that cancels a handle's message. It lacks its hosts.
func (t *Timers) Marker(h protocol.RecallHandle, producerGroup string) (message.Record, error) {
	now, due := t.now(), h.Slot+1
	switch {
	case due <= now:
		return message.Record{}, protocol.Errorf(protocol.IllegalOperation, "it is too late to recall the message")
	case due-now >= t.settings.TimerMaxDelay.Milliseconds():
		return message.Record{}, protocol.Errorf(protocol.IllegalOperation, "the recall handle's time is further off than timerMaxDelaySec")
	}
	p := message.AppendProperty(nil, message.PropTags, "_RECALL_TAG_")
	p = message.AppendProperty(p, relay.PropCancels, t.cancelKey(h.Topic, h.UniqKey))
	p = message.AppendProperty(p, message.PropUniqKey, h.UniqKey)
	p = message.AppendProperty(p, message.PropTimerDeliverMs, strconv.FormatInt(due, 10))
	p = message.AppendProperty(p, "BORN_TIMESTAMP", strconv.FormatInt(now, 10))
	if message.CheckGroup(producerGroup) == nil {
		p = message.AppendProperty(p, message.PropProducerGroup, producerGroup)
	}
	marker := message.Record{Topic: h.Topic, BornTime: now, Body: []byte("0"), Properties: p}
	t.park(&marker, due)
	return marker, nil
}

// cancelKey is what a marker calls the message that it cancels.
func (t *Timers) cancelKey(topic, uniqKey string) string {
	if t.settings.AppendTopicForTimerDeleteKey {
		return topic + "+" + uniqKey
	}
	return uniqKey
}
