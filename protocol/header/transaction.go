package header

// Half names a half message, by both of its offsets.
type Half struct {
	QueueOffset int64
	LogOffset   int64
}

func (h *Half) bind(b *binder) {
	need(b, "tranStateTableOffset", &h.QueueOffset)
	need(b, "commitLogOffset", &h.LogOffset)
}

// EndTransaction is the header of request 37.
type EndTransaction struct {
	Half
	ProducerGroup string
	Outcome       int32 // message.Committed, message.RolledBack, or 0 for not known yet
	FromCheck     bool
}

func (h *EndTransaction) bind(b *binder) {
	h.Half.bind(b)
	need(b, "producerGroup", &h.ProducerGroup)
	need(b, "commitOrRollback", &h.Outcome)
	may(b, "fromTransactionCheck", &h.FromCheck)
}

// CheckTransaction is the header of request 39, which a broker sends.
type CheckTransaction struct {
	Half
	Topic         string
	BrokerName    string
	MessageID     string
	TransactionID string
	OffsetID      string
}

func (h *CheckTransaction) bind(b *binder) {
	h.Half.bind(b)
	may(b, "topic", &h.Topic)
	may(b, "bname", &h.BrokerName)
	may(b, "msgId", &h.MessageID)
	may(b, "transactionId", &h.TransactionID)
	may(b, "offsetMsgId", &h.OffsetID)
}

// ResumeCheck is the header of request 323.
type ResumeCheck struct{ OffsetID string }

func (h *ResumeCheck) bind(b *binder) { need(b, "msgId", &h.OffsetID) }
