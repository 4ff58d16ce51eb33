package broker

import "github.com/goddard-mq/goddard/broker/internal/locks"

func (b *Broker) newGranter() {
	current := &b.role
	b.granter = locks.NewGranter(locks.Config{
		Settings: &b.cfg, Addr: b.live.Addr, Log: b.log, Clock: b.clock, Host: b.live.Get().StoreHost,
		Table: b.locks, Store: b.store, Appender: b.appender, Relay: b.relay, Peers: b.cluster,
		Term: func() locks.Term {
			term, _ := current.Leader().(locks.Term)
			if !current.IsMaster() {
				return nil
			}
			return term
		},
	})
}
