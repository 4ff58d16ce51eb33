package stage

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// The permissions of a topic.
const (
	ReadOnly  = 4
	ReadWrite = 6
)

// A Topic is on one broker, and numbers the messages that are made for it.
type Topic struct {
	Name   string
	Broker *Broker
	// Tag, if set, gives the tag of the message with each number.
	Tag func(number int) string

	queues int
	made   atomic.Int64
}

// Topic creates a topic, and waits until the name server routes it.
func (b *Broker) Topic(name string, queues int) *Topic {
	topic := &Topic{Name: name, Broker: b, queues: queues}
	topic.SetPerm(ReadWrite)
	return topic
}

// SetPerm changes the topic's permission, and waits until its route shows that.
func (t *Topic) SetPerm(perm int) {
	s, queues := t.Broker.s, strconv.Itoa(t.queues)
	name := protocol.Fields{}.With("topic", t.Name)
	// A broker that imports its users refuses its administrator for a moment after it starts.
	s.Eventually("the broker to take "+t.Name, func() error {
		_, err := t.Broker.Call(protocol.UpdateAndCreateTopic, protocol.Fields{}.With("topic", t.Name).With("defaultTopic", "TBW102").
			With("readQueueNums", queues).With("writeQueueNums", queues).With("perm", strconv.Itoa(perm)).
			With("topicFilterType", "SINGLE_TAG").With("topicSysFlag", "0").With("order", "false"))
		return err
	})
	s.Eventually("the route of "+t.Name, func() error {
		route, err := s.call(nameServerAddr(), remoting.Config{}, protocol.NewRequest(protocol.GetRouteInfoByTopic, name, nil))
		if err == nil && !bytes.Contains(route.Body, fmt.Appendf(nil, `"perm":%d`, perm)) {
			return fmt.Errorf("it is %s", route.Body)
		}
		return err
	})
}

// Next returns a new message. Those of the topic "orders" have the keys order-1, order-2
// and so on, and each has a body of its own.
func (t *Topic) Next() driver.Message {
	number, noun := int(t.made.Add(1)), strings.TrimSuffix(t.Name, "s")
	m := driver.Message{Topic: t.Name, Keys: []string{fmt.Sprint(noun, "-", number)}, Body: fmt.Appendf(nil, `{%q:%d}`, noun, number)}
	if t.Tag != nil {
		m.Tag = t.Tag(number)
	}
	return m
}

// Stored asks the broker how many messages the topic has taken.
func (t *Topic) Stored() (count int64) {
	for queue := range t.queues {
		count += t.Broker.Offset(protocol.GetMaxOffset, "", t.Name, queue)
	}
	return count
}

// Offset asks for a queue's minimum or maximum offset, or for the one that a group has committed.
func (b *Broker) Offset(code protocol.Code, group, topic string, queue int) int64 {
	reply, err := b.Call(code, protocol.Fields{}.With("consumerGroup", group).With("topic", topic).With("queueId", strconv.Itoa(queue)))
	require.NoError(b.s, err, code.RequestName())
	offset, err := strconv.ParseInt(reply.Fields.Get("offset"), 10, 64)
	require.NoError(b.s, err, code.RequestName())
	return offset
}
