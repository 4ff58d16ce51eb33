package scenes

// In these scenes the name server gives a client no route that it can use.

import (
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/cmd/recordings/stage"
	"github.com/goddard-mq/goddard/conformance/harness/netns"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
)

func unreachableAddress(s *stage.Stage) { wrongAddress(s, netns.RefusingHost) }

func silentAddress(s *stage.Stage) { wrongAddress(s, netns.SilentHost) }

// wrongAddress has broker-a advertise a host that it does not listen on, as a broker in a
// container does. broker-b is healthy.
func wrongAddress(s *stage.Stage, host string) {
	require.NoError(s, netns.AddBridge(s.Context()))
	client := javaClientOn4(s)
	orders := s.StartBroker(oracle.Settings{"brokerIP1": host}).Topic("orders", 4)
	payments := warmBroker(s, client, oracle.Settings{"brokerName": "broker-b"}).Topic("payments", 2)
	failingSends(s, client, orders, payments)
	assert.Zero(s, orders.Stored())
}

// failingSends captures a producer that cannot send to one topic, while another topic works.
func failingSends(s *stage.Stage, client stage.Client, failing, working *stage.Topic) {
	s.BeginCapture()
	shop, consumer := ordinaryTraffic(client, working)
	checkout := client.Producer("checkout")
	for range 4 {
		_, err := checkout.TrySend(failing.Next())
		assert.Error(s, err, "a send to %s", failing.Name)
		s.Sleep(time.Second)
		consumer.Await(shop.Send(working, 1))
	}
	s.EndCapture()
}

func readOnlyTopic(s *stage.Stage) {
	client := javaClientOn4(s)
	broker := warmBroker(s, client, nil)
	orders := broker.Topic("orders", 4)
	orders.SetPerm(stage.ReadOnly)
	failingSends(s, client, orders, broker.Topic("payments", 2))
	assert.Zero(s, orders.Stored())
}

// noRoute sends to a topic that nobody has created.
func noRoute(s *stage.Stage) {
	broker := warmBroker(s, s.GoClient(), oracle.Settings{"autoCreateTopicEnable": "false"})
	failingSends(s, s.GoClient(), &stage.Topic{Name: "orders"}, broker.Topic("payments", 2))
}
