package broker

import (
	"github.com/goddard-mq/goddard/broker/internal/retention"
)

func (b *Broker) openRetention() {
	b.retention = retention.New(retention.Config{
		Store: b.store, Log: b.log, Settings: b.liveConf, Settle: b.relay.Settle,
	})
}

// unwritable says why the store takes no sends, or is nil.
func (b *Broker) unwritable() error {
	if err := b.store.Err(); err != nil {
		return err
	}
	return b.retention.Refusal()
}
