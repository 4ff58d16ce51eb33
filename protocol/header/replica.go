package header

// MasterAddresses is the header of EXCHANGE_BROKER_HA_INFO and of its reply. A master
// tells a slave where it is with one that is filled in; an empty one asks a master.
type MasterAddresses struct {
	Addr        string
	HAAddr      string
	FlushOffset Optional[int64] // where the master's log ended when it started
}

func (h *MasterAddresses) bind(b *binder) {
	may(b, "masterAddress", &h.Addr)
	may(b, "masterHaAddress", &h.HAAddr)
	opt(b, "masterFlushOffset", &h.FlushOffset)
}
