package scenes

// In these scenes the broker cannot keep messages: they expire, its disk fills, or its slave goes.

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/cmd/recordings/stage"
	"github.com/goddard-mq/goddard/conformance/harness/netns"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
)

// skippedOffsets stops a group's only member until retention has deleted messages that the
// group has not read. Every broker first deletes a minute after its start.
func skippedOffsets(s *stage.Stage) {
	const segment = 16 << 10
	var hours []string
	for hour := range 24 {
		hours = append(hours, fmt.Sprintf("%02d", hour))
	}
	client := s.GoClient()
	broker := warmBroker(s, client, oracle.Settings{
		"mappedFileSizeCommitLog": strconv.Itoa(segment), "fileReservedTime": "0",
		"deleteWhen": strings.Join(hours, ";"), "cleanResourceInterval": "1000",
	})
	orders := broker.Topic("orders", 1)
	s.BeginCapture()
	producer, consumer := ordinaryTraffic(client, orders)
	s.Sleep(time.Second)
	consumer.Shutdown()
	var unread []suite.Sent
	for range 12 {
		sent, err := producer.TrySend(padded(orders, segment/5))
		require.NoError(s, err)
		unread = append(unread, sent)
	}
	s.Eventually("retention to delete the first two segments", func() error {
		segments, err := os.ReadDir(filepath.Join(broker.StoreDir(), "commitlog"))
		if err == nil && segments[0].Name() < fmt.Sprintf("%020d", 2*segment) {
			return fmt.Errorf("%s is still there", segments[0].Name())
		}
		return err
	})
	s.Sleep(3 * time.Second) // The queue's minimum offset follows.

	consumer = client.Consumer("billing-1", group, orders)
	consumer.Await(producer.Send(orders, 2))
	s.EndCapture()
	assert.Error(s, suite.Missing(unread[:1], consumer.Received()), "the first message that the group had not read")
	assert.Greater(s, broker.Offset(protocol.GetMinOffset, "", orders.Name, 0), unread[0].Offset)
}

// diskFull fills the disk of the broker's store with another file, past diskSpaceWarningLevelRatio.
func diskFull(s *stage.Stage) {
	require.NoError(s, netns.MountDisk(1<<30))
	broker := s.StartBroker(oracle.Settings{
		"storePathRootDir": netns.DiskDir + "/store", "cleanResourceInterval": "1000", "diskFreeBytesFloor": "0",
	})
	// Every broker first looks at its disk a minute after its start.
	firstLook := time.Now().Add(time.Minute)
	s.GoClient().WarmUp(broker)
	orders := broker.Topic("orders", 2)
	s.Sleep(time.Until(firstLook))
	for _, err := range sendsFailAfter(s, orders, func() { require.NoError(s, netns.FillDisk(95)) }) {
		assert.Equal(s, protocol.ServiceNotAvailable, codeOf(err), err)
	}
}

// noSlave stops the only slave of a SYNC_MASTER.
func noSlave(s *stage.Stage) {
	// 5.x waits for a slave only if it is told that there are two replicas.
	settings := oracle.Settings{"brokerRole": "SYNC_MASTER", "totalReplicas": "2", "inSyncReplicas": "2", "slaveTimeout": "1000"}
	master := s.StartBroker(settings)
	slave := s.StartBroker(oracle.Settings{"brokerRole": "SLAVE", "brokerId": "1"})
	s.GoClient().WarmUp(master)
	failures := sendsFailAfter(s, master.Topic("orders", 2), slave.Stop)
	want := primitive.SendSlaveNotAvailable
	if s.Version() == oracle.Reference5 { // which waits for a slave even when it has none
		want = primitive.SendFlushSlaveTimeout
	}
	assert.ErrorContains(s, failures[len(failures)-1], fmt.Sprint("sendStatus=", want))
}

// sendsFailAfter captures ordinary traffic, a fault, and a steady producer until several of its
// sends have failed. It returns their errors.
func sendsFailAfter(s *stage.Stage, topic *stage.Topic, fault func()) []error {
	const failures = 5
	s.BeginCapture()
	producer, _ := ordinaryTraffic(s.GoClient(), topic)
	stream := producer.Stream(topic, time.Second)
	s.Sleep(2500 * time.Millisecond)
	assert.Empty(s, stream.SoFar().Errors)
	fault()
	s.Eventually("the sends to fail", func() error {
		if len(stream.SoFar().Errors) < failures {
			return errors.New("too few have")
		}
		return nil
	})
	sends := stream.Stop()
	s.EndCapture()
	return sends.Errors
}
