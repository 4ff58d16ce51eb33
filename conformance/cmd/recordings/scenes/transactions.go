package scenes

import (
	"fmt"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/cmd/recordings/stage"
	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
)

// undecidedProducer starts a transactional producer that answers every check with "unknown".
func undecidedProducer(s *stage.Stage, name string) *stage.Producer {
	return s.GoClient().ProducerWith(name, driver.ProducerOptions{Features: driver.Features{Check: driver.Unknown}})
}

func transact(s *stage.Stage, producer *stage.Producer, topic *stage.Topic, outcomes ...driver.Outcome) (all []suite.Sent) {
	for _, outcome := range outcomes {
		sent, err := producer.Transact(topic.Next(), outcome)
		require.NoError(s, err)
		all = append(all, sent)
	}
	return all
}

// transactions commits one, rolls one back and leaves one open, and ends before any check.
// The broker is not warmed up, so that these are the first messages in its store.
func transactions(s *stage.Stage) {
	orders := s.StartBroker(nil).Topic("orders", 4)
	s.BeginCapture()
	producer := undecidedProducer(s, "checkout")
	sent := transact(s, producer, orders, driver.Commit, driver.Rollback, driver.Unknown)
	consumer := s.GoClient().Consumer("billing-1", group, orders)
	consumer.Await(sent[:1])
	s.Sleep(2 * time.Second)
	s.EndCapture()
	assert.Len(s, consumer.Received(), 1)
	assert.Empty(s, producer.Checked())
	assert.EqualValues(s, 1, orders.Stored())
}

// openTransactions commits order-1, order-2 and order-6, and never decides the three between.
func openTransactions(s *stage.Stage) {
	const checks = 5
	settings := oracle.Settings{"transactionTimeOut": "2000", "transactionCheckInterval": "2000"}
	orders := warmBroker(s, s.GoClient(), settings).Topic("orders", 2)
	s.BeginCapture()
	consumer, producer := s.GoClient().Consumer("billing-1", group, orders), undecidedProducer(s, "checkout")
	consumer.Await(transact(s, producer, orders, driver.Commit, driver.Commit))
	open := transact(s, producer, orders, driver.Unknown, driver.Unknown, driver.Unknown)
	consumer.Await(transact(s, producer, orders, driver.Commit))
	checked := map[string]int{}
	s.Eventually("the checks", func() error {
		for _, half := range producer.Checked() {
			checked[string(half.Body)]++
		}
		for _, half := range open {
			if count := checked[string(half.Body)]; count < checks {
				return fmt.Errorf("%s has had %d", half.Body, count)
			}
		}
		return nil
	})
	s.EndCapture()
	assert.EqualValues(s, 3, orders.Stored())
}
