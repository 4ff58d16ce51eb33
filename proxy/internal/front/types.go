package front

// The check that a message is of its topic's type, which brokers do not make.

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/proxy/internal/cache"
)

const typeAttribute = "message.type"

// Values of that attribute of a topic.
const (
	transactional = "TRANSACTION"
	delayed       = "DELAY"
	mixed         = "MIXED"
)

// typeOf returns a message's type, and whether Java's proxy would check it.
func typeOf(properties message.Properties) (kind string, checked bool) {
	ranked := [...]string{transactional, delayed, "FIFO", "PRIORITY", "LITE", "NORMAL"}
	rank, checked := len(ranked)-1, true
	for name, value := range properties.All() {
		switch string(name) {
		case message.PropTransaction:
			if bytes.EqualFold(value, []byte("true")) {
				rank = 0
			}
		case message.PropDelayLevel, message.PropTimerDelaySec, message.PropTimerDelayMs, message.PropTimerDeliverMs:
			rank = min(rank, 1)
		case "__SHARDINGKEY":
			rank = min(rank, 2)
		case message.PropPriority:
			rank = min(rank, 3)
		case message.PropLiteTopic:
			rank = min(rank, 4)
		case "TRANSFER_FLAG":
			checked = false
		}
	}
	return ranked[rank], checked
}

// checkType refuses a message unless its topic has its type, or takes every type.
func (r *request) checkType(l *link, topic, kind string) error {
	f := r.session.front
	if !f.cfg.Settings.EnableTopicMessageTypeCheck || strings.HasPrefix(topic, message.RetryPrefix) || strings.HasPrefix(topic, message.DeadLetterPrefix) {
		return nil
	}
	if want := f.typeOfTopic(r.session.life, l, topic); want != "" && want != mixed && want != kind {
		return protocol.Errorf(protocol.MessageIllegal, "topic %s has message.type=%s, and the message is of type %s", topic, want, kind)
	}
	return nil
}

func (f *Front) typeOfTopic(ctx context.Context, l *link, topic string) string {
	if !f.isLocal(l) {
		return f.types.of(ctx, l.addr, topic)
	}
	config, _ := f.cfg.Local.Topic(ctx, topic) // one that is missing has no type
	return config.Attributes[typeAttribute]
}

// refusalPause is how long a broker that does not show the proxy its topics is left alone.
const refusalPause = time.Minute

// topicTypes knows the attribute message.type of topics, broker by broker.
type topicTypes struct {
	calls *remoting.Client
	log   *slog.Logger
	known *cache.Table[string] // by a broker's address, a space and a topic

	mu       sync.Mutex
	refusing map[string]time.Time // when each such broker last refused
}

func newTopicTypes(life context.Context, calls *remoting.Client, log *slog.Logger) *topicTypes {
	return &topicTypes{calls: calls, log: log, known: cache.New[string](life), refusing: map[string]time.Time{}}
}

// of returns a topic's type, or "" if it has none that the proxy can learn.
func (t *topicTypes) of(ctx context.Context, addr, topic string) string {
	if len(topic) > maxTopic {
		return ""
	}
	kind, _ := t.known.Get(ctx, addr+" "+topic, t.fetch) // which fails only when the client has gone
	return kind
}

// fetch has no errors, which the cache would not keep: every send would wait for another try.
func (t *topicTypes) fetch(ctx context.Context, key string) (string, error) {
	addr, topic, _ := strings.Cut(key, " ")
	if t.isRefusing(addr) {
		return "", nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookupPatience)
	defer cancel()
	var config body.TopicConfig
	resp, err := t.calls.Call(ctx, addr, protocol.NewRequest(protocol.GetTopicConfig, header.Encode(&header.TopicName{Topic: topic}), nil))
	switch {
	case err != nil, resp.Code == protocol.TopicNotExist, resp.Code == protocol.SystemBusy, resp.Code == protocol.GoAway:
	case resp.Code == protocol.Success:
		_ = fastjson.Unmarshal(resp.Body, &config) // which leaves no type
	default:
		t.refused(addr, resp)
	}
	return config.Attributes[typeAttribute], nil
}

func (t *topicTypes) isRefusing(addr string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Since(t.refusing[addr]) < refusalPause
}

func (t *topicTypes) refused(addr string, resp *protocol.Frame) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, known := t.refusing[addr]; !known && resp.Code != protocol.RequestCodeNotSupported {
		t.log.Warn("the types of remoting clients' messages are not checked: a broker does not show the proxy its topics", "broker", addr, "cause", resp.Err())
	}
	if len(t.refusing) >= maxHints {
		clear(t.refusing)
	}
	t.refusing[addr] = time.Now()
}
