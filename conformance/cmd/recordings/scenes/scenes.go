// Package scenes holds what is staged for a recording on every server: the incidents that
// `goddard pcap` should name the cause of, and healthy traffic that resembles them.
//
// The scenes share their names. The producers "shop" and "checkout" send to the topic
// "orders", whose messages have the keys order-1, order-2 and so on, and the group "billing"
// consumes it. Where "orders" cannot be used, the topic "payments" has the ordinary traffic.
package scenes

import (
	"github.com/goddard-mq/goddard/conformance/cmd/recordings/stage"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
)

const group = "billing"

// Healthy returns the scenes in which nothing is wrong.
func Healthy() []stage.Scene {
	return []stage.Scene{
		{Name: "clean-shutdown", Play: cleanShutdown},
		{Name: "graceful-restart", Play: gracefulRestart},
		{Name: "transactions", Play: transactions},
	}
}

// Incidents returns the scenes that each show one incident amid ordinary traffic.
func Incidents() []stage.Scene {
	return []stage.Scene{
		{Name: "broker-killed", Play: brokerKilled},
		{Name: "hung-consumer", Play: hungConsumer},
		{Name: "unreachable-address", Play: unreachableAddress},
		{Name: "dead-letter", Play: deadLetter},
		{Name: "open-transactions", Play: openTransactions},
		{Name: "read-only-topic", Play: readOnlyTopic},
		{Name: "refused-access", Play: refusedAccess},
		{Name: "refused-size", Play: refusedSize},
		{Name: "refused-load", Play: refusedLoad},
		{Name: "skipped-offsets", Play: skippedOffsets},
		{Name: "disk-full", Play: diskFull},
		{Name: "endless-rebalance", Play: endlessRebalance},
		{Name: "silent-address", Play: silentAddress},
		{Name: "slow-broker", Play: slowBroker},
		{Name: "slow-consumer", Play: slowConsumer},
		{Name: "different-subscriptions", Play: differentSubscriptions},
		{Name: "duplicate-client-id", Play: duplicateClientID},
		{Name: "no-route", Play: noRoute},
		{Name: "no-slave", Play: noSlave},
	}
}

// javaClientOn4 is for a scene in which the two clients behave differently on the wire. It
// returns the Java client on 4.9.7 and the Go client elsewhere, so that both are recorded.
func javaClientOn4(s *stage.Stage) stage.Client {
	if s.Version() == oracle.Reference4 {
		return s.JavaClient()
	}
	return s.GoClient()
}

// warmBroker starts a broker, and has the client warm it up.
func warmBroker(s *stage.Stage, client stage.Client, settings oracle.Settings) *stage.Broker {
	broker := s.StartBroker(settings)
	client.WarmUp(broker)
	return broker
}

// ordinaryTraffic starts a producer and a consumer, and passes a few messages between them.
func ordinaryTraffic(client stage.Client, topic *stage.Topic) (*stage.Producer, *stage.Consumer) {
	producer, consumer := client.Producer("shop"), client.Consumer("billing-1", group, topic)
	consumer.Await(producer.Send(topic, 4))
	return producer, consumer
}
