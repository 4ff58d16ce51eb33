package load

import "fmt"

// A run numbers its queues from 0 across its topics. Each but the last has topicQueues.
const (
	topicQueues = 65536 // the most that a Goddard broker allows
	queueDigits = 5     // in the highest number of a topic's queue

	// scatter is a prime above maxQueues, so its multiples visit each of any number of queues once.
	scatter = 2_654_435_761
)

// topicNames returns the one topic that was asked for, or if that cannot have all the queues, several.
func (o Options) topicNames() []string {
	if o.Queues <= topicQueues {
		return []string{o.Topic}
	}
	var names []string
	for i := 0; i*topicQueues < o.Queues; i++ {
		names = append(names, fmt.Sprint(o.Topic, "-", i))
	}
	return names
}

// queueAt returns the queue that has a turn in the senders' cycle. A producer takes a topic's
// queues in order. Those of several topics are scattered, as many producers' sends are, so
// that no cache of the server's can guess the next.
func (r *run) queueAt(turn int) int {
	if r.Queues <= topicQueues {
		return turn
	}
	return int(int64(turn) * scatter % int64(r.Queues))
}

// place returns the topic of one of the run's queues, and its number there.
func (r *run) place(queue int) (topic string, id int32) {
	return r.topics[queue/topicQueues], int32(queue % topicQueues)
}
