package diagnose

// This file gives gRPC's calls to the rules of the other files.

import (
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/goddard-mq/goddard/internal/tools/cause"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/traffic"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

func (f *Finder) call(e *capture.Event, p *peer) {
	p.lossy = p.lossy || e.Why != ""
	f.servers.at(e.Conn.Server).isProxy = true
	if e.Call.Client != "" {
		p.id = e.Call.Client
	}
	if !e.FromClient {
		f.outages.heard(e)
	}
	switch said := traffic.Said[proto.Message](e).(type) {
	case *messaging.TelemetryCommand:
		if m := said.GetRecoverOrphanedTransactionCommand().GetMessage(); m != nil {
			f.checkedByCall(e, p, m)
		}
	case *messaging.EndTransactionRequest:
		state := map[messaging.TransactionResolution]message.SysFlag{
			messaging.TransactionResolution_COMMIT: message.Committed, messaging.TransactionResolution_ROLLBACK: message.RolledBack,
		}[said.GetResolution()]
		answersCheck := said.GetSource() == messaging.TransactionSource_SOURCE_SERVER_CHECK
		f.transactions.end(e, p, traffic.Clip(said.GetMessageId()), traffic.Clip(said.GetTopic().GetName()), state, answersCheck)
	}
	if e.Request != nil {
		p.heard = true
		f.callReply(e, p)
	}
}

// checkedByCall takes a check of a transaction. A gRPC producer's group is its topic.
func (f *Finder) checkedByCall(e *capture.Event, p *peer, m *messaging.Message) {
	named := labelOfCarried(m)
	if c := f.transactions.check(e, p, traffic.Clip(m.GetSystemProperties().GetMessageId())); c != nil && c.checks == 1 {
		c.group, c.label.keys = traffic.Clip(m.GetTopic().GetName()), named.keys
	}
}

func (f *Finder) callReply(e *capture.Event, p *peer) {
	f.delays.replied(e, p)
	code := traffic.Outcome(e.Call).GetCode()
	topic, group := traffic.Clip(traffic.CallTopic(e)), traffic.Clip(traffic.CallGroup(e))
	if traffic.Failed(e) {
		f.callRefused(e, p, code, topic)
	}
	switch request := traffic.Said[proto.Message](e.Request).(type) {
	case *messaging.QueryRouteRequest:
		f.routes.answeredByProxy(e, topic, code)
	case *messaging.ForwardMessageToDeadLetterQueueRequest:
		if code == messaging.Code_OK {
			found, _ := f.retries.dead.about(group)
			named := label{id: traffic.Clip(request.GetMessageId())}
			found.add(p, failure{label: named, topic: topic, times: int64(max(request.GetDeliveryAttempt(), 1)), frame: e.Request.Number})
		}
	case *messaging.ReceiveMessageRequest:
		for m := range traffic.Carried(e.Call) {
			if failures := int64(m.GetSystemProperties().GetDeliveryAttempt()) - 1; failures >= minFailures {
				found, _ := f.retries.failing.about(group)
				found.add(p, failure{labelOfCarried(m), topic, failures, e.Number, e.Number})
			}
		}
	}
}

func (f *Finder) callRefused(e *capture.Event, p *peer, code messaging.Code, topic string) {
	remark := traffic.CallRemark(e.Call)
	kind := cause.OfStatus(code, remark[:min(len(remark), maxRemark)])
	moves := e.Call.Method == "SendMessage" || e.Call.Method == "ReceiveMessage"
	if found := f.refusals.of(kind, e, p, moves); found != nil {
		found.note(e, refused{size: int64(e.Request.Call.Size), topic: topic, user: traffic.Clip(traffic.CallUser(e.Request.Call)), remark: []byte(remark)})
	}
}

func labelOfCarried(m *messaging.Message) label {
	keys, id := strings.Join(m.GetSystemProperties().GetKeys(), " "), m.GetSystemProperties().GetMessageId()
	return label{strings.Clone(keys[:min(len(keys), maxLabel)]), strings.Clone(id[:min(len(id), maxLabel)])}
}
