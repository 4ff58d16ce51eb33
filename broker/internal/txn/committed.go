package txn

import (
	"bytes"
	"context"
	"math"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// indexTimeout is how long a round waits for the key index, which may be being rebuilt.
const indexTimeout = 10 * time.Second

// closeIfCommitted ends a half that was committed and has no record to say so. Java
// 5 keeps those records in memory for 3 s, and drops them even at a clean stop. To
// ask the producer would deliver the message again, which is all that a failure costs.
func (t *Transactions) closeIfCommitted(ctx context.Context, c candidate, half *message.Record) (ended bool, err error) {
	key := half.Properties.Get(message.PropUniqKey)
	if !c.inherited || key == nil {
		return false, nil
	}
	result, _ := t.cfg.Store.Query(ctx, store.QueryRequest{
		Topic: string(half.Properties.Get(message.PropRealTopic)), Key: string(key), End: math.MaxInt64, MaxCount: 32, MaxBytes: 8 << 20,
	})
	data, _ := result.Records.Bytes()
	found, _ := message.DecodeAll(data)
	if !slices.ContainsFunc(found, func(r message.Record) bool {
		return r.SysFlag.Transaction() == message.Committed && r.BornTime == half.BornTime && r.BornHost == half.BornHost && bytes.Equal(r.Body, half.Body)
	}) {
		return false, nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open[c.id] != c.half {
		return true, nil
	}
	return true, t.close(c.id)
}
