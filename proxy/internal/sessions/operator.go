package sessions

// What operators ask of a consumer, answered in the forms that mqadmin reads.

import (
	"context"
	"strconv"
	"time"

	"github.com/goddard-mq/goddard/internal/inflate"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/messaging"
	"github.com/goddard-mq/goddard/proxy/internal/convert"
)

// stackPatience is short, since some SDKs never answer.
const stackPatience = 2 * time.Second

type runningInfo struct {
	Properties    map[string]string       `fastjson:"properties"`
	Subscriptions []body.SubscriptionData `fastjson:"subscriptionSet"`
	Stack         string                  `fastjson:"jstack,omitzero"`
}

type consumeResult struct {
	Result      string `fastjson:"consumeResult"`
	Remark      string `fastjson:"remark"`
	SpentMillis int64  `fastjson:"spentTimeMills"`
	AutoCommit  bool   `fastjson:"autoCommit"`
	Order       bool   `fastjson:"order"`
}

// RunningInfo implements backend.Client. An SDK tells only its stacks, so the rest is what the proxy knows.
func (s *Session) RunningInfo(ctx context.Context, withStack bool) ([]byte, error) {
	s.mu.Lock()
	data, st := s.consumerData(), s.stream
	info := runningInfo{Subscriptions: data.Subscriptions, Properties: map[string]string{
		"consumerGroup": data.Group, "protocol": "gRPC", "clientAddr": s.addr.String(), "language": s.language.String(),
		"PROP_CONSUME_TYPE": string(data.ConsumeType), "PROP_CLIENT_VERSION": s.version,
		"PROP_CONSUMER_START_TIMESTAMP": strconv.FormatInt(s.began.UnixMilli(), 10),
	}}
	s.mu.Unlock()
	if withStack {
		ctx, cancel := context.WithTimeout(ctx, stackPatience)
		defer cancel()
		answer, err := st.ask(ctx, func(nonce string) *messaging.TelemetryCommand {
			return &messaging.TelemetryCommand{Command: &messaging.TelemetryCommand_PrintThreadStackTraceCommand{
				PrintThreadStackTraceCommand: &messaging.PrintThreadStackTraceCommand{Nonce: nonce},
			}}
		})
		info.Stack = answer.GetThreadStackTrace().GetThreadStackTrace()
		if err != nil {
			info.Stack = "The SDK did not give its stacks: " + err.Error()
		}
	}
	return fastjson.Marshal(&info), nil
}

// ConsumeDirectly implements backend.Client.
func (s *Session) ConsumeDirectly(ctx context.Context, record *message.Record) ([]byte, error) {
	s.mu.Lock()
	st := s.stream
	s.mu.Unlock()
	began := time.Now()
	answer, err := st.ask(ctx, func(nonce string) *messaging.TelemetryCommand {
		return &messaging.TelemetryCommand{Command: &messaging.TelemetryCommand_VerifyMessageCommand{
			VerifyMessageCommand: &messaging.VerifyMessageCommand{Nonce: nonce, Message: convert.Deliver(record, record.Topic, new(inflate.Inflater))},
		}}
	})
	if err != nil {
		return nil, err
	}
	result := consumeResult{Remark: "from gRPC client", SpentMillis: time.Since(began).Milliseconds(), AutoCommit: true}
	switch status := answer.GetStatus(); status.GetCode() {
	case messaging.Code_OK:
		result.Result = "CR_SUCCESS"
	case messaging.Code_FAILED_TO_CONSUME_MESSAGE:
		result.Result = "CR_LATER"
	case messaging.Code_MESSAGE_CORRUPTED:
		result.Result = "CR_RETURN_NULL"
	default:
		return nil, protocol.Errorf(protocol.SystemError, "the gRPC client did not consume the message: %v %.200q", status.GetCode(), status.GetMessage())
	}
	return fastjson.Marshal(&result), nil
}
