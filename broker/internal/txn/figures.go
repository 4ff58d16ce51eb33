package txn

import (
	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/protocol/message"
)

// countOutcome counts an outcome.
func (t *Transactions) countOutcome(h half, record *message.Record, commits bool) {
	key := rate.Key{Topic: h.topic.Value(), Kind: rate.Rollbacks}
	if commits {
		key.Kind = rate.Commits
	}
	t.cfg.Meters.Observe(key, max(0, t.cfg.Clock.Now().UnixMilli()-max(record.BornTime, 0))/1000)
}

// OpenByTopic counts the transactions that have no outcome. Only a master may call it.
func (t *Transactions) OpenByTopic() (map[string]int64, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.catchUp(); err != nil {
		return nil, err
	}
	counts := map[string]int64{}
	for _, h := range t.open {
		counts[h.topic.Value()]++
	}
	return counts, nil
}
