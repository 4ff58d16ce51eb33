package inspect

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/display"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/traffic"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

// briefCall adds what matters about a part of a gRPC call.
func (p *Printer) briefCall(e *capture.Event) {
	c := e.Call
	if !c.Reply {
		p.words("topic", distinct(slices.Collect(traffic.CallTopics(c))))
		p.optional("group", traffic.CallGroup(e))
	}
	p.briefSaid(traffic.Said[proto.Message](e))
	p.briefCarried(c)
	p.count("bytes", c.Size)
	p.optional("compression", c.Compression)
	if e.FromClient {
		p.optional("client", c.Client)
		p.optional("user", traffic.CallUser(c))
	}
	if traffic.Failed(e) {
		if outcome := traffic.Outcome(c); !c.Reply || outcome != c.Status() {
			p.optional("status", statusName(c))
		}
		p.optional("remark", traffic.CallRemark(c))
	}
	switch {
	case c.Ends && !c.Reply:
		p.say(" (the stream ends)")
	case c.OneWay:
		p.say(" (one-way)")
	}
	if c.Inferred && !c.Reply {
		p.say(" (named by its content)")
	}
	if c.Err != nil {
		p.say(" (unreadable: %v)", c.Err)
	}
	if e.Why != "" {
		p.say(" (incomplete: %s)", e.Why)
	}
}

func statusName(c *capture.Call) string {
	if c.GRPCStatus() > 0 {
		return (&capture.Call{Reply: true, Headers: c.Headers}).Name()
	}
	return traffic.Outcome(c).GetCode().String()
}

// distinct returns each name once.
func distinct(names []string) (first []string) {
	seen := map[string]bool{}
	for _, name := range names {
		if !seen[name] {
			seen[name] = true
			first = append(first, name)
		}
	}
	return first
}

func (p *Printer) optional(name, value string) {
	if value != "" {
		p.word(name, p.mask([]byte(value)))
	}
}

func (p *Printer) duration(name string, d *durationpb.Duration) {
	if d != nil {
		p.say(" %s=%s", name, d.AsDuration())
	}
}

func (p *Printer) briefSaid(said proto.Message) {
	var list []string
	switch m := said.(type) {
	case *messaging.QueryRouteResponse:
		p.briefQueues(m.GetMessageQueues())
	case *messaging.QueryAssignmentResponse:
		var queues []*messaging.MessageQueue
		for _, a := range m.GetAssignments() {
			queues = append(queues, a.GetMessageQueue())
		}
		p.briefQueues(queues)
	case *messaging.HeartbeatRequest:
		p.optional("type", m.GetClientType().String())
	case *messaging.SendMessageResponse:
		for _, entry := range m.GetEntries() {
			list = append(list, strconv.FormatInt(entry.GetOffset(), 10))
		}
		p.words("offset", list)
	case *messaging.ReceiveMessageRequest:
		p.optional("broker", m.GetMessageQueue().GetBroker().GetName())
		p.optional("filter", m.GetFilterExpression().GetExpression())
		p.count("batch", int(m.GetBatchSize()))
		p.duration("invisible", m.GetInvisibleDuration())
		if m.GetAutoRenew() {
			p.say(" autoRenew=true")
		}
	case *messaging.AckMessageRequest:
		for _, entry := range m.GetEntries() {
			list = append(list, entry.GetMessageId())
		}
		p.words("id", list)
	case *messaging.ChangeInvisibleDurationRequest:
		p.optional("id", m.GetMessageId())
		p.duration("invisible", m.GetInvisibleDuration())
	case *messaging.ForwardMessageToDeadLetterQueueRequest:
		p.optional("id", m.GetMessageId())
		p.count("attempt", int(m.GetDeliveryAttempt()))
	case *messaging.EndTransactionRequest:
		p.optional("id", m.GetMessageId())
		p.optional("resolution", m.GetResolution().String())
		p.optional("source", m.GetSource().String())
	case *messaging.RecallMessageResponse:
		p.optional("id", m.GetMessageId())
	case *messaging.TelemetryCommand:
		p.briefCommand(m)
	}
}

func (p *Printer) briefCommand(m *messaging.TelemetryCommand) {
	r := m.ProtoReflect()
	if field := r.WhichOneof(r.Descriptor().Oneofs().ByName("command")); field != nil {
		p.optional("command", strings.TrimSuffix(field.JSONName(), "Command"))
	}
	if settings := m.GetSettings(); settings != nil {
		p.optional("type", settings.GetClientType().String())
	}
}

func (p *Printer) briefQueues(queues []*messaging.MessageQueue) {
	var brokers []string
	for _, q := range queues {
		b := q.GetBroker()
		for _, a := range b.GetEndpoints().GetAddresses() {
			brokers = append(brokers, fmt.Sprintf("%s/%d@%s:%d", traffic.Clip(b.GetName()), b.GetId(), a.GetHost(), a.GetPort()))
		}
	}
	p.words("brokers", distinct(brokers))
	p.count("queues", len(queues))
}

func (p *Printer) briefCarried(c *capture.Call) {
	all := slices.Collect(traffic.Carried(c))
	list := c.Reply || len(all) > 1
	for _, m := range all[:min(len(all), maxNamed)] {
		start, system := len(p.out), m.GetSystemProperties()
		if system != nil && system.QueueOffset != nil {
			p.say(" offset=%d", system.GetQueueOffset())
		}
		p.optional("keys", strings.Join(system.GetKeys(), " "))
		p.optional("tags", system.GetTag())
		if !list {
			p.optional("id", system.GetMessageId())
		}
		p.optional("messageGroup", system.GetMessageGroup())
		if due := system.GetDeliveryTimestamp(); due != nil && !c.Reply {
			p.say(" due=%s", due.AsTime().Format(time.RFC3339))
		}
		if system.GetMessageType() == messaging.MessageType_TRANSACTION && !c.Reply {
			p.say(" transaction=true")
		}
		if attempt := system.GetDeliveryAttempt(); attempt > 1 {
			p.count("attempt", int(attempt))
		}
		if list && len(p.out) > start {
			p.out = append(slices.Insert(p.out, start+1, '{'), '}')
		}
	}
	if list {
		p.count("messages", len(all))
	}
}

// briefNotice adds what an event of gRPC says that is no part of a call.
func (p *Printer) briefNotice(e *capture.Event) {
	if e.Kind == capture.GoAway {
		p.say(" %s takes no more calls on this connection: ", e.Src())
	} else {
		p.say(" %s reset its Telemetry stream: ", e.Src())
	}
	p.out = display.AppendWord(p.out, p.mask([]byte(e.Detail)))
}
