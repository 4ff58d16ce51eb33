package sdkload

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/goddard-mq/goddard/protocol/messaging"
)

// The numbers of the fields that a load reads or writes without package proto, which would
// cost it as much as the server.
const (
	replyStatus   = 1 // in every reply
	statusCode    = 1
	statusMessage = 2

	replyEntries      = 2 // of a send or an ack
	sentStatus        = 1
	sentID            = 2
	ackRequestEntries = 3
	ackID             = 1
	ackHandle         = 2
	ackStatus         = 3

	receivedMessage = 2
	messageSystem   = 3
	messageBody     = 4
	systemMessageID = 3
	systemHandle    = 12
)

// field returns the first value with a number: the content of a string or a message, or
// the bytes of another value. It returns nil if there is none before any damage.
func field(message []byte, want protowire.Number) []byte {
	for len(message) > 0 {
		number, kind, tag := protowire.ConsumeTag(message)
		if tag < 0 {
			return nil
		}
		size := protowire.ConsumeFieldValue(number, kind, message[tag:])
		if size < 0 {
			return nil
		}
		if number == want {
			value := message[tag : tag+size]
			if kind == protowire.BytesType {
				value, _ = protowire.ConsumeBytes(value)
			}
			return value
		}
		message = message[tag+size:]
	}
	return nil
}

func appendField(b []byte, number protowire.Number, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(b, number, protowire.BytesType), content)
}

func codeOf(status []byte) messaging.Code {
	code, _ := protowire.ConsumeVarint(field(status, statusCode))
	return messaging.Code(code)
}

// checkStatus fails unless an encoded Status is OK.
func checkStatus(status []byte) error {
	if code := codeOf(status); code != messaging.Code_OK {
		return fmt.Errorf("refused with %d (%s) %.300q", code, code, field(status, statusMessage))
	}
	return nil
}

func checkReply(reply []byte) error { return checkStatus(field(reply, replyStatus)) }
