// Package clients holds the scenarios in which the official clients and
// mqadmin use a cluster as applications and operators do.
package clients

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
)

// Scenarios returns them all.
func Scenarios() []suite.Scenario {
	return slices.Concat(sending(), consuming(), offsets(), text(), lookUps(), admin(), crossed(), features())
}

// crossed repeats the scenarios that depend on what a broker tells a name server.
func crossed() []suite.Scenario {
	return []suite.Scenario{
		{Name: "crossed/send-and-consume", On: suite.Crossed, Clients: suite.AllClients, Run: pushConsumer},
		{Name: "crossed/auto-created-topic", On: suite.Crossed, Clients: suite.GoClient | suite.JavaJSON, Run: autoCreatedTopic},
		{Name: "crossed/admin-topic", On: suite.Crossed, Clients: suite.JavaJSON, NoNewerClient: true, Run: adminTopic},
	}
}

func tagged(tag string, message driver.Message) driver.Message {
	message.Tag = tag
	return message
}

// awaitReadable waits until the queue holds what was sent to it. Java
// acknowledges a send before it has added the message to its queue.
func awaitReadable(t *suite.T, sent []suite.Sent) {
	last := sent[len(sent)-1]
	awaitOffset(t, protocol.GetMaxOffset, "", last.Queue, last.Offset+1)
}

// awaitCommitted waits until the broker has a group's offset. Clients commit
// on a timer, and without waiting for an answer. Call it before closing the consumer:
// on Java, the offset in its last pull can overtake the one that it commits on closing.
func awaitCommitted(t *suite.T, group string, queue driver.Queue, offset int64) {
	awaitOffset(t, protocol.QueryConsumerOffset, group, queue, offset)
}

func awaitOffset(t *suite.T, code protocol.Code, group string, queue driver.Queue, want int64) {
	fields := protocol.Fields{}.With("consumerGroup", group).With("topic", queue.Topic).With("queueId", strconv.Itoa(queue.ID))
	t.Eventually(fmt.Sprintf("%s to give %d", code.RequestName(), want), func() error {
		reply, err := t.Call(t.Cluster().Broker(), protocol.NewRequest(code, fields, nil))
		if err != nil {
			return err
		}
		return equal(strconv.FormatInt(want, 10), reply.Fields.Get("offset"))
	})
}

// awaitAssigned waits until a consumer has that many queues, and returns them.
func awaitAssigned(t *suite.T, consumer *suite.Consumer, count int) (queues []driver.Queue) {
	t.Eventually(fmt.Sprintf("a consumer to have %d queues", count), func() error {
		queues = consumer.Assigned()
		return equal(count, len(queues))
	})
	return queues
}

func equal[T comparable](want, got T) error {
	if want != got {
		return fmt.Errorf("it is %v, not %v", got, want)
	}
	return nil
}

// refused requires that a client reported this response code.
func refused(t *suite.T, code protocol.Code, err error) {
	var refusal *driver.Error
	require.ErrorAs(t, err, &refusal)
	require.Equal(t, code, refusal.Code, refusal.Text)
}
