package broker

import (
	"github.com/goddard-mq/goddard/broker/internal/txn"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

// checkFrame asks a producer for a transaction's outcome. As on Java, the header names
// the topic of half messages, and only the record in the body names the producer's.
func checkFrame(check *txn.Check, brokerName string) *protocol.Frame {
	id := string(check.Half.Properties.Get(message.PropUniqKey))
	h := header.CheckTransaction{
		Half:          header.Half{QueueOffset: check.QueueOffset, LogOffset: check.LogOffset},
		Topic:         message.HalfTopic,
		BrokerName:    brokerName,
		MessageID:     id,
		TransactionID: id,
		OffsetID:      message.OffsetID{Host: check.Half.StoreHost, LogOffset: check.LogOffset}.String(),
	}
	return protocol.NewRequest(protocol.CheckTransactionState, header.Encode(&h), check.Half.AppendTo(nil))
}
