package messaging

import (
	"strconv"
	"strings"
)

// A TransactionID says where a half message is, so that a proxy needs no memory of the
// send to end its transaction. SDKs only hand the text back. Java's proxy gives the
// message's id instead.
type TransactionID struct {
	Broker                 string
	LogOffset, QueueOffset int64
}

const transactionPrefix = "half:"

// ParseTransactionID reads what String wrote.
func ParseTransactionID(text string) (id TransactionID, ok bool) {
	rest, ok := strings.CutPrefix(text, transactionPrefix)
	parts := strings.SplitN(rest, ":", 3)
	if !ok || len(parts) != 3 || parts[2] == "" {
		return TransactionID{}, false
	}
	logOffset, badLog := strconv.ParseUint(parts[0], 10, 63)
	queueOffset, badQueue := strconv.ParseUint(parts[1], 10, 63)
	if badLog != nil || badQueue != nil {
		return TransactionID{}, false
	}
	return TransactionID{Broker: parts[2], LogOffset: int64(logOffset), QueueOffset: int64(queueOffset)}, true
}

func (id TransactionID) String() string {
	return transactionPrefix + strconv.FormatInt(id.LogOffset, 10) + ":" + strconv.FormatInt(id.QueueOffset, 10) + ":" + id.Broker
}
