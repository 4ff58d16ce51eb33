package directory

// Choosing the queue of a send.

import (
	"math/rand/v2"
	"slices"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/proxy/internal/routes"
)

// A Queue is one of a topic's.
type Queue struct {
	Broker string
	ID     int32
}

// QueueFor returns the queue of a message group, which is the one that Java's proxy chooses
// in cluster mode. Without a group it is any queue, on a broker that has not just failed.
func (d *Directory) QueueFor(topic string, route *routes.Route, messageGroup string) (Queue, error) {
	brokers := route.Writable
	if len(brokers) == 0 {
		d.routes.Doubt(topic)
		if slices.ContainsFunc(route.Queues, func(q body.QueueData) bool { return route.Master(q.BrokerName) == "" }) {
			return Queue{}, protocol.Errorf(protocol.ServiceNotAvailable, "topic %s has no master that takes sends", topic)
		}
		return Queue{}, protocol.Errorf(protocol.NoPermission, "topic %s has no queue with the write permission", topic)
	}
	if messageGroup != "" {
		return nth(brokers, jumpHash(message.Hash(messageGroup), count(brokers))), nil
	}
	isShunned := func(q body.QueueData) bool { return d.isShunned(q.BrokerName) }
	if len(brokers) > 1 && slices.ContainsFunc(brokers, isShunned) {
		if sound := slices.DeleteFunc(slices.Clone(brokers), isShunned); len(sound) > 0 {
			brokers = sound
		}
	}
	return nth(brokers, rand.Int64N(count(brokers))), nil
}

func count(brokers []body.QueueData) (queues int64) {
	for _, q := range brokers {
		queues += int64(q.WriteQueues)
	}
	return queues
}

func nth(brokers []body.QueueData, n int64) Queue {
	for n >= int64(brokers[0].WriteQueues) {
		n -= int64(brokers[0].WriteQueues)
		brokers = brokers[1:]
	}
	return Queue{brokers[0].BrokerName, int32(n)}
}

// jumpHash is Lamping and Veach's jump consistent hash, with the arithmetic of Guava's.
func jumpHash(key int32, buckets int64) (bucket int64) {
	for state := uint64(key); ; {
		state = state*2862933555777941757 + 1
		next := float64(bucket+1) / (float64(int32(state>>33)+1) / (1 << 31))
		if next < 0 || next >= float64(buckets) {
			return bucket
		}
		bucket = int64(next)
	}
}
