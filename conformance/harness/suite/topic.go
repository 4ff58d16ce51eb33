package suite

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// A Topic is one that belongs to a scenario.
type Topic struct {
	Name string
	// Queues are in the order of the brokers, and then of their ids.
	Queues []driver.Queue

	made atomic.Int64
}

// Topic creates a topic with that many queues on each broker of the cluster,
// and waits until every name server routes it.
func (t *T) Topic(queues int) *Topic {
	topic := &Topic{Name: t.Unique("topic")}
	count := strconv.Itoa(queues)
	fields := protocol.Fields{}.With("topic", topic.Name).With("defaultTopic", "TBW102").
		With("readQueueNums", count).With("writeQueueNums", count).With("perm", "6").
		With("topicFilterType", "SINGLE_TAG").With("topicSysFlag", "0").With("order", "false")
	for _, broker := range t.cluster.Brokers() {
		_, err := t.Call(broker, protocol.NewRequest(protocol.UpdateAndCreateTopic, fields, nil))
		t.must(err, "create %s on %s", topic.Name, broker.Name)
		for id := range queues {
			topic.Queues = append(topic.Queues, driver.Queue{Topic: topic.Name, Broker: broker.Name, ID: id})
		}
	}
	t.AwaitRoute(topic)
	return topic
}

// AwaitRoute waits until every name server routes a topic to every broker.
func (t *T) AwaitRoute(topic *Topic) {
	request := protocol.NewRequest(protocol.GetRouteInfoByTopic, protocol.Fields{}.With("topic", topic.Name), nil)
	for _, nameServer := range t.cluster.NameServers() {
		t.Eventually("the route of "+topic.Name+" on "+nameServer.Name, func() error {
			reply, err := t.Call(nameServer, request)
			if err != nil {
				return err
			}
			return names(reply, t.cluster.Brokers()...)
		})
	}
}

// Message returns a message for the topic. The suite tells messages apart by
// their bodies, so give each its own.
func (topic *Topic) Message(body string) driver.Message {
	return driver.Message{Topic: topic.Name, Body: []byte(body)}
}

// Messages returns n messages, with bodies that no other call gives.
func (topic *Topic) Messages(n int) []driver.Message {
	messages := make([]driver.Message, n)
	for i := range messages {
		messages[i] = topic.Message(fmt.Sprint("message ", topic.made.Add(1)))
	}
	return messages
}

// Call sends one request to a node on a new connection, and records both
// frames. A response other than success comes with a [*protocol.Error].
func (t *T) Call(n *Node, request *protocol.Frame) (*protocol.Frame, error) {
	t.tap.Record(n.Name, false, request)
	reply, err := call(t.ctx, n, request, remoting.Config{Dial: t.tap.Dial, Sign: signing(t.credentials())})
	if reply != nil {
		t.tap.Record(n.Name, true, reply)
	}
	return reply, err
}

func call(ctx context.Context, n *Node, request *protocol.Frame, config remoting.Config) (*protocol.Frame, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	client := remoting.NewClient(config, nil)
	defer func() { _ = client.Close() }()
	reply, err := client.Call(ctx, n.Addr(), request.Clone())
	if err != nil {
		return nil, err
	}
	return reply, reply.Err()
}

// names returns an error unless a name server's reply has each broker's address.
func names(reply *protocol.Frame, brokers ...*Node) error {
	for _, broker := range brokers {
		if !bytes.Contains(reply.Body, []byte(strconv.Quote(broker.Addr()))) {
			return fmt.Errorf("%s at %s is not in %q", broker.Name, broker.Addr(), reply.Body)
		}
	}
	return nil
}

func awaitRegistration(ctx context.Context, nameServer, broker *Node) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	for {
		reply, err := call(ctx, nameServer, protocol.NewRequest(protocol.GetBrokerClusterInfo, nil, nil), remoting.Config{})
		if err == nil {
			err = names(reply, broker)
		}
		if err == nil {
			err = broker.heardBack(ctx, nameServer)
		}
		if err == nil {
			return nil
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("the broker did not register: %w", err)
		}
	}
}

// heardBack returns an error while a broker of 4.9.7 has had no answer to a registration.
// It waits only 6 s for one, which is too short on a busy machine. Then it closes the
// connection, and a name server that has listed it drops it until it registers again.
func (n *Node) heardBack(ctx context.Context, nameServer *Node) error {
	if java, ok := n.Server().(oracle.Java); !ok || java.Version != oracle.Reference4 {
		return nil
	}
	var log bytes.Buffer
	if err := n.host.CopyLog(ctx, &log); err != nil {
		return err
	}
	if !bytes.Contains(log.Bytes(), []byte("to name server "+nameServer.Addr()+" OK")) {
		return fmt.Errorf("the log of %s shows no answer from %s", n.Name, nameServer.Name)
	}
	return nil
}
