package header

// PopQueue is a group's reading of a queue, or with a negative Queue of all of a
// topic's. It is the header of POLLING_INFO.
type PopQueue struct {
	Group, Topic string
	Queue        int32
}

func (h *PopQueue) bind(b *binder) {
	need(b, "consumerGroup", &h.Group)
	need(b, "topic", &h.Topic)
	need(b, "queueId", &h.Queue)
}

// Notification is the header of NOTIFICATION, and the part of a pop that says
// what to wait for.
type Notification struct {
	PopQueue
	// The wait ends PollMillis after BornTime, which is by the client's clock.
	PollMillis, BornTime       int64
	ExpressionType, Expression string
	Order                      bool
	AttemptID                  string // the same when a client repeats an ordered pop
}

func (h *Notification) bind(b *binder) {
	h.PopQueue.bind(b)
	need(b, "pollTime", &h.PollMillis)
	need(b, "bornTime", &h.BornTime)
	may(b, "expType", &h.ExpressionType)
	may(b, "exp", &h.Expression)
	may(b, "order", &h.Order)
	may(b, "attemptId", &h.AttemptID)
}

// NotificationReply answers NOTIFICATION.
type NotificationReply struct{ HasMessage, PollingFull bool }

func (h *NotificationReply) bind(b *binder) {
	need(b, "hasMsg", &h.HasMessage)
	may(b, "pollingFull", &h.PollingFull)
}

// Pop is the header of POP_MESSAGE.
type Pop struct {
	Notification
	MaxCount        int32
	InvisibleMillis int64
	InitMode        int32 // where a new group starts: 0 is the first message, and all else the last
}

func (h *Pop) bind(b *binder) {
	h.Notification.bind(b)
	need(b, "maxMsgNums", &h.MaxCount)
	need(b, "invisibleTime", &h.InvisibleMillis)
	need(b, "initMode", &h.InitMode)
}

// Peek is the header of PEEK_MESSAGE.
type Peek struct {
	PopQueue
	MaxCount int32
}

func (h *Peek) bind(b *binder) {
	h.PopQueue.bind(b)
	need(b, "maxMsgNums", &h.MaxCount)
}

// Invisibility answers CHANGE_MESSAGE_INVISIBLETIME. A client builds its handle from it.
type Invisibility struct {
	PopTime, InvisibleMillis int64
	ReviveQueue              int32
}

func (h *Invisibility) bind(b *binder) {
	need(b, "popTime", &h.PopTime)
	need(b, "invisibleTime", &h.InvisibleMillis)
	need(b, "reviveQid", &h.ReviveQueue)
}

// PopReply answers POP_MESSAGE and PEEK_MESSAGE.
type PopReply struct {
	Invisibility
	Rest                               int64 // messages that are still to be popped
	StartOffsets, Offsets, OrderCounts Optional[string]
}

func (h *PopReply) bind(b *binder) {
	h.Invisibility.bind(b)
	need(b, "restNum", &h.Rest)
	opt(b, "startOffsetInfo", &h.StartOffsets)
	opt(b, "msgOffsetInfo", &h.Offsets)
	opt(b, "orderCountInfo", &h.OrderCounts)
}

// Ack is the header of ACK_MESSAGE. For a retried message, Topic is the retry topic.
type Ack struct {
	PopQueue
	Handle    string
	Offset    int64
	LiteTopic string
}

func (h *Ack) bind(b *binder) {
	h.PopQueue.bind(b)
	need(b, "extraInfo", &h.Handle)
	need(b, "offset", &h.Offset)
	may(b, "liteTopic", &h.LiteTopic)
}

// ChangeInvisibility is the header of CHANGE_MESSAGE_INVISIBLETIME.
type ChangeInvisibility struct {
	Ack
	InvisibleMillis int64
	Suspend         bool // the message's return is not to count as a retry
}

func (h *ChangeInvisibility) bind(b *binder) {
	h.Ack.bind(b)
	need(b, "invisibleTime", &h.InvisibleMillis)
	may(b, "suspend", &h.Suspend)
}

// PollingInfoReply answers POLLING_INFO.
type PollingInfoReply struct{ Waiting int32 }

func (h *PollingInfoReply) bind(b *binder) { need(b, "pollingNum", &h.Waiting) }
