package core

// Refusals that several operations share.

import (
	"github.com/goddard-mq/goddard/broker/internal/filter"
	"github.com/goddard-mq/goddard/broker/internal/settings"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
)

// Unsupported refuses a feature by name.
func Unsupported(feature string) error {
	return protocol.Errorf(protocol.RequestCodeNotSupported, "%s: not supported by Goddard", feature)
}

// Stopping is the refusal of a held request when the broker stops.
func Stopping() error { return protocol.Errorf(protocol.ServiceNotAvailable, "the broker is stopping") }

func illegal(format string, args ...any) error {
	return protocol.Errorf(protocol.MessageIllegal, format, args...)
}

func errNoTimers() error {
	return protocol.Errorf(protocol.SystemError, "this broker takes no timer messages: timerWheelEnable is false")
}

func errNoMember(code protocol.Code, group string) error {
	return protocol.Errorf(code, "consumer group %.255q has no member", group)
}

func noSuchQueue(code protocol.Code, topic body.TopicConfig, queue int32) error {
	return protocol.Errorf(code, "topic %s has no queue %d: it has %d to read", topic.Name, queue, topic.ReadQueues)
}

func badFilter(code protocol.Code, expression string, err error) error {
	return protocol.Errorf(code, "the filter %.200q: %v", expression, err)
}

func checkFilterType(cfg *settings.Snapshot, expressionType string) error {
	if filter.IsTagType(expressionType) || cfg.EnablePropertyFilter {
		return nil
	}
	return protocol.Errorf(protocol.SystemError, "filters of type %.32q need enablePropertyFilter=true", expressionType)
}

func checkGroupName(name string) error {
	if err := message.CheckGroup(name); err != nil {
		return protocol.Errorf(protocol.InvalidParameter, "%v", err)
	}
	return nil
}
