package header

// Statistic is the header of request 315.
type Statistic struct{ Name, Key string }

func (h *Statistic) bind(b *binder) {
	need(b, "statsName", &h.Name)
	need(b, "statsKey", &h.Key)
}
