package header

// SendBack is the header of request 36, by which a consumer asks to be given a
// message again.
type SendBack struct {
	Group     string
	LogOffset int64
	// DelayLevel 0 leaves the choice to the broker, and a negative one gives up.
	DelayLevel        int32
	MaxReconsumeTimes Optional[int32]
	UnitMode          bool
}

func (h *SendBack) bind(b *binder) {
	need(b, "group", &h.Group)
	need(b, "offset", &h.LogOffset)
	need(b, "delayLevel", &h.DelayLevel)
	opt(b, "maxReconsumeTimes", &h.MaxReconsumeTimes)
	may(b, "unitMode", &h.UnitMode)
}
