package scenes

// In these scenes the broker refuses the sends of two clients, for access, size or load.

import (
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/goddard-mq/goddard/conformance/cmd/recordings/stage"
	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/conformance/scenarios/access"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// refusedRounds captures ordinary traffic, between which refuse has its turn with each of two
// producers three times. start is given the producer's name.
func refusedRounds(s *stage.Stage, client stage.Client, topic *stage.Topic, start func(name string) *stage.Producer, refuse func(*stage.Producer)) {
	s.BeginCapture()
	shop, consumer := ordinaryTraffic(client, topic)
	producers := []*stage.Producer{start("checkout"), start("returns")}
	for range 3 {
		for _, producer := range producers {
			refuse(producer)
		}
		s.Sleep(time.Second)
		consumer.Await(shop.Send(topic, 1))
	}
	s.EndCapture()
}

// codeOf returns the response code that a client gave to its application, or 0.
func codeOf(err error) protocol.Code {
	var refusal *driver.Error
	if errors.As(err, &refusal) {
		return refusal.Code
	}
	return 0
}

// refusedAccess has "checkout" sign with a wrong secret, and "returns" as a user who may only consume.
func refusedAccess(s *stage.Stage) {
	setup := access.V2(suite.Scenario{})
	if s.Version() == oracle.Reference4 {
		setup = access.V1(suite.Scenario{})
	}
	broker := s.StartBrokerWithFiles(setup.Broker, setup.BrokerFiles)
	broker.Admin = setup.Credentials
	admitted := s.GoClient().Signing(setup.Credentials)
	admitted.WarmUp(broker)
	orders := broker.Topic("orders", 2)

	forged := access.Who("sender")
	forged.SecretKey = "not_the_secret"
	clients := map[string]stage.Client{"checkout": s.GoClient().Signing(forged), "returns": s.GoClient().Signing(access.Who("reader"))}
	start := func(name string) *stage.Producer { return clients[name].Producer(name) }
	refusedRounds(s, admitted, orders, start, func(producer *stage.Producer) {
		_, err := producer.TrySend(orders.Next())
		require.Error(s, err)
		assert.Regexp(s, `AclException|^CODE: 16,`, err.Error())
	})
}

func refusedSize(s *stage.Stage) {
	const limit = 16 << 10
	client := s.GoClient()
	orders := warmBroker(s, client, oracle.Settings{"maxMessageSize": strconv.Itoa(limit)}).Topic("orders", 2)
	start := func(name string) *stage.Producer {
		return client.ProducerWith(name, driver.ProducerOptions{Uncompressed: true})
	}
	refusedRounds(s, client, orders, start, func(producer *stage.Producer) {
		_, err := producer.TrySend(padded(orders, 2*limit))
		assert.Equal(s, protocol.MessageIllegal, codeOf(err), err)
	})
}

func refusedLoad(s *stage.Stage) {
	if s.Version() == "" {
		tooManyTransactions(s)
	} else {
		fullSendQueue(s)
	}
}

// fullSendQueue sends bursts to a Java broker that has one thread for sends, and little room
// for those that wait.
func fullSendQueue(s *stage.Stage) {
	const burst = 12
	client := s.GoClient()
	settings := oracle.Settings{"sendMessageThreadPoolNums": "1", "sendThreadPoolQueueCapacity": "2"}
	orders := warmBroker(s, client, settings).Topic("orders", 2)
	refused := map[*stage.Producer]int{}
	refusedRounds(s, client, orders, client.Producer, func(producer *stage.Producer) {
		results := make(chan error, burst)
		for range burst {
			go func() {
				_, err := producer.TrySend(orders.Next())
				results <- err
			}()
		}
		for range burst {
			if err := <-results; err != nil {
				assert.Equal(s, protocol.SystemBusy, codeOf(err), err)
				refused[producer]++
			}
		}
	})
	assert.Len(s, refused, 2, "the producers that were refused")
}

// tooManyTransactions sends half messages to a Goddard that is at its limit of open transactions.
// Goddard answers a burst of ordinary sends by reading more slowly, and refuses none.
func tooManyTransactions(s *stage.Stage) {
	broker := warmBroker(s, s.GoClient(), oracle.Settings{"transactionTimeOut": "3600000", "transactionCheckInterval": "3600000"})
	orders := broker.Topic("orders", 2)
	openTransactionsUntilRefused(s, orders)
	start := func(name string) *stage.Producer { return undecidedProducer(s, name) }
	refusedRounds(s, s.GoClient(), orders, start, func(producer *stage.Producer) {
		_, err := producer.Transact(orders.Next(), driver.Commit)
		assert.Equal(s, protocol.SystemBusy, codeOf(err), err)
	})
}

// openTransactionsUntilRefused speaks the protocol itself, since the limit is a million.
func openTransactionsUntilRefused(s *stage.Stage, topic *stage.Topic) {
	const atOnce = 256
	client := remoting.NewClient(remoting.Config{}, nil)
	defer func() { _ = client.Close() }()
	var count atomic.Int64
	var senders errgroup.Group
	for range atOnce {
		senders.Go(func() error {
			for {
				properties := fmt.Sprintf("TRAN_MSG\x01true\x02PGROUP\x01imports\x02UNIQ_KEY\x01%032X\x02", count.Add(1))
				fields := protocol.Fields{}.With("producerGroup", "imports").With("topic", topic.Name).With("queueId", "0").
					With("defaultTopic", "TBW102").With("defaultTopicQueueNums", "4").With("sysFlag", "4").With("flag", "0").
					With("bornTimestamp", fmt.Sprint(time.Now().UnixMilli())).With("properties", properties)
				reply, err := client.Call(s.Context(), topic.Broker.Addr(), protocol.NewRequest(protocol.SendMessage, fields, []byte("{}")))
				if err != nil || reply.Code == protocol.SystemBusy {
					return err
				}
				if err := reply.Err(); err != nil {
					return err
				}
			}
		})
	}
	require.NoError(s, senders.Wait())
}
