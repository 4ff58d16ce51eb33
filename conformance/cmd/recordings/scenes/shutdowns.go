package scenes

// These scenes end clients and brokers, cleanly or not, and pause a broker.

import (
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/goddard-mq/goddard/conformance/cmd/recordings/stage"
)

// cleanShutdown shuts both clients down while the broker holds their long polls.
func cleanShutdown(s *stage.Stage) {
	goClient, javaClient := s.GoClient(), s.JavaClient()
	orders := warmBroker(s, javaClient, nil).Topic("orders", 4)
	s.BeginCapture()
	billing, shipping := goClient.Consumer("billing-1", group, orders), javaClient.Consumer("shipping-1", "shipping", orders)
	shop, checkout := goClient.Producer("shop"), javaClient.Producer("checkout")
	sent := slices.Concat(shop.Send(orders, 4), checkout.Send(orders, 4))
	billing.Await(sent)
	shipping.Await(sent)
	// The polls are then older than the 3 s after which an ordinary request is overdue.
	s.Sleep(5 * time.Second)
	assert.Len(s, billing.Received(), len(sent))
	assert.Len(s, shipping.Received(), len(sent))
	shop.Shutdown()
	checkout.Shutdown()
	billing.Shutdown()
	shipping.Shutdown()
	s.Sleep(2 * time.Second)
	s.EndCapture()
}

func gracefulRestart(s *stage.Stage) { restart(s, s.GoClient(), (*stage.Broker).Stop, 2*time.Second) }

func brokerKilled(s *stage.Stage) { restart(s, javaClientOn4(s), (*stage.Broker).Kill, 6*time.Second) }

// restart ends the broker under a steady producer and a push consumer, and starts it again.
func restart(s *stage.Stage, client stage.Client, end func(*stage.Broker), down time.Duration) {
	broker := warmBroker(s, client, nil)
	orders := broker.Topic("orders", 2)
	s.BeginCapture()
	consumer := client.Consumer("billing-1", group, orders)
	stream := client.Producer("shop").Stream(orders, time.Second)
	s.Sleep(5500 * time.Millisecond)
	before := stream.SoFar()
	assert.Empty(s, before.Errors)
	consumer.Await(before.Sent)

	end(broker)
	s.Sleep(down)
	during := stream.SoFar()
	assert.NotEmpty(s, during.Errors, "the sends that failed while the broker was down")
	broker.Start()

	const resumed = 4
	s.Eventually("the sends to resume", func() error {
		if count := len(stream.SoFar().Sent) - len(during.Sent); count < resumed {
			return fmt.Errorf("%d have succeeded", count)
		}
		return nil
	})
	consumer.Await(stream.SoFar().Sent)
	consumer.Await(stream.Stop().Sent)
	s.EndCapture()
}

// slowBroker freezes the broker several times, for less than a send's timeout.
func slowBroker(s *stage.Stage) {
	const pauses, pause = 4, 1500 * time.Millisecond
	orders := warmBroker(s, s.GoClient(), nil).Topic("orders", 2)
	s.BeginCapture()
	consumer := s.GoClient().Consumer("billing-1", group, orders)
	stream := s.GoClient().Producer("shop").Stream(orders, 300*time.Millisecond)
	for range pauses {
		s.Sleep(2 * time.Second)
		orders.Broker.Pause()
		s.Sleep(pause)
		orders.Broker.Resume()
	}
	s.Sleep(time.Second)
	sends := stream.Stop()
	consumer.Await(sends.Sent)
	s.EndCapture()
	assert.Empty(s, sends.Errors)
	assert.Len(s, slices.DeleteFunc(sends.Latencies, func(d time.Duration) bool { return d < time.Second }), pauses, "the late replies")
}
