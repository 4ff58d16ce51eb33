package timer

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"

	"github.com/goddard-mq/goddard/broker/internal/relay"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// A Handle is what a producer needs to recall a message.
type Handle struct {
	Topic, Broker string
	Slot          int64
	UniqKey       string
}

// AppendTo adds the handle's text to dst. Its time is one past the slot's, which
// rounds to that slot again.
func (h Handle) AppendTo(dst []byte) []byte {
	return base64.URLEncoding.AppendEncode(dst, fmt.Appendf(nil, "v1 %s %s %d %s", h.Topic, h.Broker, h.Slot+1, h.UniqKey))
}

// ParseHandle reads a handle, with or without its padding.
func ParseHandle(text string) (Handle, error) {
	encoding := base64.URLEncoding
	if !strings.HasSuffix(text, "=") {
		encoding = base64.RawURLEncoding
	}
	plain, err := encoding.DecodeString(text)
	words := strings.SplitN(string(plain), " ", 6)
	// The key becomes a property, so it must not hold their separators.
	if err == nil && len(words) >= 5 && words[0] == "v1" && words[4] != "" && !strings.ContainsAny(words[4], "\x01\x02") {
		if at, ok := protocol.ParseInt([]byte(words[3])); ok && at > 0 {
			return Handle{Topic: words[1], Broker: words[2], Slot: at - 1, UniqKey: words[4]}, nil
		}
	}
	return Handle{}, protocol.Errorf(protocol.IllegalOperation, "the recall handle is not one that a broker gave")
}

// Marker returns the record that cancels a handle's message. It lacks its hosts.
func (t *Timers) Marker(h Handle, producerGroup string) (message.Record, error) {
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
		p = message.AppendProperty(p, "PGROUP", producerGroup)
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
