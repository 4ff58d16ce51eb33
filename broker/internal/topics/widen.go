package topics

import "github.com/goddard-mq/goddard/protocol/body"

// Widen gives topics at least these numbers of queues, and creates those that do not
// exist. The names are from stored messages, so a broker has accepted them before.
func (t *Table) Widen(queues map[string]int32) error {
	_, err := t.put(func() (picked []body.TopicConfig, _ error) {
		for name, count := range queues {
			topic, exists := t.Get(name)
			if !exists {
				topic = body.NewTopicConfig(name, count, body.PermReadWrite)
			}
			topic.ReadQueues, topic.WriteQueues = max(topic.ReadQueues, count), max(topic.WriteQueues, count)
			picked = append(picked, topic)
		}
		return picked, nil
	})
	return err
}
