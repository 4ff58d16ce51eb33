package header

// Recall is the header of request 370, by which a producer takes back a timer message.
type Recall struct {
	ProducerGroup string
	Topic         string
	Handle        string // from the reply to the send
}

func (h *Recall) bind(b *binder) {
	may(b, "producerGroup", &h.ProducerGroup)
	need(b, "topic", &h.Topic)
	may(b, "recallHandle", &h.Handle)
}
