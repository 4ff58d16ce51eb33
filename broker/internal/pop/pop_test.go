package pop

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

func TestEveryQueueHasAsManyReadersAsShareIt(t *testing.T) {
	members := []string{"a", "b", "c", "d", "e"}
	var queues []body.MessageQueue
	for id := range int32(17) {
		queues = append(queues, body.MessageQueue{QueueID: id})
		for _, strategy := range []string{"AVG", "AVG_BY_CIRCLE"} {
			for share, mode := range []body.RequestMode{body.ModePull, body.ModePop, body.ModePop} {
				readers := map[body.MessageQueue]int{}
				for _, member := range members {
					mine := Assign(queues, members, member, strategy, body.ModeSetting{Mode: mode, Share: int32(share)})
					assert.True(t, mode == body.ModePull || len(mine) > 0)
					for _, queue := range mine {
						readers[queue]++
					}
				}
				require.Len(t, readers, len(queues))
				if len(queues) >= len(members) {
					assert.Equal(t, share+1, readers[queues[id]])
				}
			}
		}
	}
}

func FuzzParseHandle(f *testing.F) {
	f.Add("0 1700000000000 60000 3 0 broker-a 1 7")
	f.Add("0 1 2 4294967296 0 b")
	f.Fuzz(func(t *testing.T, text string) {
		key := offsets.Key{Topic: "t", Group: "g"}
		if h, err := ParseHandle(key, 1, text); err == nil {
			again, err := ParseHandle(key, 1, h.text("b", 0))
			require.NoError(t, err)
			assert.Equal(t, h, again)
		}
	})
}

func FuzzDecodeEntry(f *testing.F) {
	f.Add("ck", []byte(`{"bm":1,"bn":"b","c":"g","d":[0,4],"it":5,"n":2,"pt":1,"q":0,"so":0,"t":"t"}`))
	f.Add("ck", []byte(`{"c":"g","n":32,"t":"%RETRY%g+t"}`))
	f.Add("bAck", []byte(`{"ao":-1,"aol":[1,2],"c":"g","t":"t"}`))
	s, err := store.Open(store.Config{Root: "/store", FS: crashfs.New(1)})
	require.NoError(f, err)
	f.Cleanup(func() { assert.NoError(f, s.Close()) })
	cfg := &Config{Store: s, Meters: rate.New(func(string) bool { return false })}
	f.Fuzz(func(t *testing.T, tag string, data []byte) {
		e, err := decodeEntry(tag, data)
		if err != nil || e.checkpoint == nil {
			return
		}
		l, in := &ledger{cfg: cfg, open: map[identity]*checkpoint{}, unacked: map[Place]int64{}}, new(reviveQueue)
		l.apply(in, &message.Record{}, e, 0)
		if c := l.open[e.checkpoint.identity()]; c != nil {
			l.apply(in, &message.Record{QueueOffset: 1}, ackOf(e.checkpoint.subject, c.unacked()), 0)
		}
		assert.Zero(t, len(l.open)+len(l.schedule)+len(l.unacked)+in.open.Len())
	})
}
