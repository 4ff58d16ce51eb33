package grpcapi

import (
	"context"
	"errors"
	"strings"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

func errLite() error {
	return messaging.Errorf(messaging.Code_NOT_IMPLEMENTED, "lite topics: not supported by Goddard")
}

// statusOf returns the Status for an error, or OK for nil.
func statusOf(err error) *messaging.Status {
	if err == nil {
		return &messaging.Status{Code: messaging.Code_OK, Message: "OK"}
	}
	code, text := messaging.Code_INTERNAL_SERVER_ERROR, err.Error()
	if own, ok := errors.AsType[*messaging.Error](err); ok {
		code = own.Code
	} else if refusal, ok := errors.AsType[*protocol.Error](err); ok {
		code, text = codeOf(refusal.Code), refusal.Remark
	} else if errors.Is(err, context.DeadlineExceeded) {
		code = messaging.Code_PROXY_TIMEOUT
	}
	return &messaging.Status{Code: code, Message: strings.ToValidUTF8(text, "\uFFFD")}
}

// unauthorized is for an error of access control, whose reason a broker also gives for a closed topic or group.
func unauthorized(err error) error {
	if refusal, ok := errors.AsType[*protocol.Error](err); ok && refusal.Code == protocol.NoPermission {
		return messaging.Errorf(messaging.Code_UNAUTHORIZED, "%s", refusal.Remark)
	}
	return err
}

// codeOf translates a broker's reason. Java's proxy calls most of them internal errors.
func codeOf(reason protocol.Code) messaging.Code {
	switch reason {
	case protocol.SystemBusy, protocol.PollingFull:
		return messaging.Code_TOO_MANY_REQUESTS
	case protocol.RequestCodeNotSupported:
		return messaging.Code_NOT_IMPLEMENTED
	case protocol.TopicNotExist:
		return messaging.Code_TOPIC_NOT_FOUND
	case protocol.SubscriptionGroupNotExist:
		return messaging.Code_CONSUMER_GROUP_NOT_FOUND
	case protocol.NoPermission:
		return messaging.Code_FORBIDDEN
	case protocol.MessageIllegal, protocol.InvalidParameter:
		return messaging.Code_BAD_REQUEST
	case protocol.SubscriptionParseFailed:
		return messaging.Code_ILLEGAL_FILTER_EXPRESSION
	case protocol.NoMessage:
		return messaging.Code_INVALID_RECEIPT_HANDLE
	case protocol.IllegalOperation:
		return messaging.Code_PRECONDITION_FAILED
	case protocol.FlushDiskTimeout:
		return messaging.Code_MASTER_PERSISTENCE_TIMEOUT
	case protocol.FlushSlaveTimeout:
		return messaging.Code_SLAVE_PERSISTENCE_TIMEOUT
	case protocol.SlaveNotAvailable:
		return messaging.Code_HA_NOT_AVAILABLE
	}
	return messaging.Code_INTERNAL_SERVER_ERROR
}

// overall returns the Status of a reply that has one for each of its entries.
func overall[E interface{ GetStatus() *messaging.Status }](entries []E) *messaging.Status {
	first := entries[0].GetStatus()
	for _, entry := range entries[1:] {
		if entry.GetStatus().Code != first.Code {
			return &messaging.Status{Code: messaging.Code_MULTIPLE_RESULTS, Message: "the entries have different results"}
		}
	}
	return first
}
