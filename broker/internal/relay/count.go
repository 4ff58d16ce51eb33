package relay

import (
	"strings"

	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/protocol/message"
)

// count counts stored records as their topics' sends.
func (r *Relay) count(records []*message.Record) {
	for _, record := range records {
		r.Rates.Observe(rate.Key{Topic: record.Topic, Kind: kindOf(record)}, int64(record.Size()))
	}
}

// kindOf tells a producer's message that has reached its topic from one that the
// broker only moves about.
func kindOf(record *message.Record) rate.Kind {
	p := record.Properties
	switch {
	case strings.HasPrefix(record.Topic, "rmq_sys_"), strings.HasPrefix(record.Topic, "RMQ_SYS_TRANS"), record.Topic == message.ScheduleTopic:
		return rate.PutRelayed
	case record.SysFlag&message.RolledBack == message.Committed:
		return rate.PutTransactional
	case p.Get(message.PropTransaction) != nil && p.Get(message.PropRealTopic) != nil:
		return rate.PutRelayed // a half that was set aside
	case p.Get(message.PropRealTopic) != nil:
		return rate.PutDelayed
	}
	return rate.PutNormal
}
