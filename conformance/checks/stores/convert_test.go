//go:build conformance

package stores

import (
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/standalone"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/tools/check"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/convert"
	"github.com/goddard-mq/goddard/store/inspect"
)

// TestJavasLedgerIsConverted has a Java DLedger broker go on from an ordinary log, and then has
// each server serve what the conversion makes of its store.
func TestJavasLedgerIsConverted(t *testing.T) {
	eachRelease(t, func(s *sharedStore) {
		s.Parallel()
		st := s.open(s.root())
		s.appendOurs(st, 100)
		require.NoError(s, st.Close())
		// A delay level of an hour holds its message until the store is converted.
		ordinary := maps.Clone(s.node.Settings)
		ordinary["messageDelayLevel"] = "1s 2h"
		maps.Copy(s.node.Settings, oracle.DLedgerGroup("broker-a", []string{oracle.Node{Port: s.node.Port + 1}.Addr()}, 0))
		s.startJava()
		s.await("Java leads", func() bool {
			return s.call(protocol.SendMessageV2, []byte("first"), "a", "p", "b", "Audit", "c", "TBW102", "d", 4, "e", 1, "f", 0, "g", 1, "h", 0).Code == protocol.Success
		})
		s.sendToJava(300, 0)
		sources := conf.Sources{File: filepath.Join(s.node.Dir, "conf", "broker.conf"), Getenv: func(string) string { return "" }}
		result, err := check.Run(s.Context(), check.Options{Sources: sources, Broker: s.node.Addr()})
		require.NoError(s, err)
		for _, blocker := range result.Blockers {
			assert.Contains(s, []string{"lockout", "disk"}, blocker.Kind, blocker.Text)
		}
		want := s.messages()
		s.mustCall(protocol.UpdateConsumerOffset, nil, "consumerGroup", "consumers", "topic", "Orders", "queueId", 0, "commitOffset", 33)
		waiting := s.leaveWaiting()
		require.NoError(s, s.process.Stop(s.Context()))

		s.convert(conf.ReviewBroker(sources).Broker, want, waiting)
		s.node.Settings = ordinary
		forGoddard := s.TempDir()
		require.NoError(s, os.CopyFS(filepath.Join(forGoddard, "store"), os.DirFS(s.root())))
		s.startJava()
		s.requireConverted(want, waiting)
		s.process.Kill()

		cluster, err := standalone.Start(standalone.Options{Dir: forGoddard, Settings: ordinary})
		require.NoError(s, err)
		s.conn, err = remoting.Dial(s.Context(), cluster.BrokerAddr(), remoting.Config{}, nil)
		require.NoError(s, err)
		s.requireConverted(want, waiting)
		require.NoError(s, cluster.Close())
	})
}

func (s *sharedStore) await(what string, done func() bool) {
	s.Helper()
	for deadline := time.Now().Add(45 * time.Second); !done(); time.Sleep(50 * time.Millisecond) {
		require.True(s, time.Now().Before(deadline), what)
	}
}

var waitingQueue = store.QueueID{Topic: "Audit", Queue: 2}

// leaveWaiting sends messages that are not due yet, and returns their bodies.
func (s *sharedStore) leaveWaiting() (bodies []string) {
	kinds := [][2]string{{message.PropDelayLevel, "1"}}
	if s.is5() {
		kinds = append(kinds, [2]string{message.PropTimerDelayMs, "20000"}) // longer than Java takes to stop
	}
	for _, kind := range kinds {
		s.send(protocol.SendMessageV2, &message.Record{
			Topic: waitingQueue.Topic, Queue: waitingQueue.Queue, Body: []byte(kind[0]), Properties: message.AppendProperty(nil, kind[0], kind[1]),
		})
		bodies = append(bodies, kind[0])
	}
	if s.is5() {
		s.await("the timer is on Java's wheel", func() bool {
			log, err := os.Open(filepath.Join(s.root(), "timerlog", "00000000000000000000"))
			if err != nil {
				return false
			}
			defer log.Close() //nolint:errcheck // only read
			var size [4]byte
			_, err = log.ReadAt(size[:], 0)
			return err == nil && size[3] != 0
		})
	}
	return bodies
}

// pullAll returns a queue's records without what a conversion, or another broker's address, changes.
func (s *sharedStore) pullAll(id store.QueueID) (all []message.Record) {
	for end := s.bound(protocol.GetMaxOffset, id); int64(len(all)) < end; {
		resp := s.mustCall(protocol.PullMessage, nil, "consumerGroup", "consumers", "topic", id.Topic, "queueId", id.Queue, "queueOffset", len(all),
			"maxMsgNums", 32, "sysFlag", 4, "commitOffset", 0, "suspendTimeoutMillis", 0, "subscription", "*", "subVersion", 0)
		records, err := message.DecodeAll(resp.Body)
		require.NoError(s, err)
		for _, r := range records {
			r.LogOffset, r.StoreHost = 0, netip.AddrPort{}
			all = append(all, r)
		}
	}
	return all
}

func (s *sharedStore) messages() map[store.QueueID][]message.Record {
	all := map[store.QueueID][]message.Record{}
	for _, id := range queues {
		all[id] = s.pullAll(id)
	}
	return all
}

func (s *sharedStore) convert(b *conf.Broker, want map[store.QueueID][]message.Record, waiting []string) {
	view, err := inspect.Open(s.Context(), inspect.Sizes(store.Config{Root: s.root()}), nil)
	require.NoError(s, err)
	report, err := view.Verify()
	require.NoError(s, err)
	require.NoError(s, view.Close())
	assert.Empty(s, report.Problems)
	messages := 1 + len(waiting)
	for _, records := range want {
		messages += len(records)
	}
	require.EqualValues(s, messages, report.Records, "nothing that waits has been delivered")
	assert.Equal(s, store.LedgerState{
		Member: "n0", Term: report.Ledger.LastTerm, Vote: "n0", Last: report.Records - 101, LastTerm: report.Ledger.LastTerm, Committed: report.Records - 101,
		OrdinaryBytes: 2 * segmentSize,
	}, *report.Ledger)

	// As one of three it must show that it was the leader.
	outcome, err := convert.Run(s.Context(), convert.Options{
		Store: b.StoreConfig(), Members: []string{"n0", "n1", "n2"}, Host: netip.MustParseAddrPort(s.node.Addr()),
	})
	require.NoError(s, err)
	assert.Contains(s, outcome.Plan.Grounds, "it led term")
	_, err = convert.RemoveOriginal(b.StoreConfig())
	require.NoError(s, err)
}

func (s *sharedStore) requireConverted(want map[store.QueueID][]message.Record, waiting []string) {
	s.Helper()
	require.Equal(s, want, s.messages())
	assert.EqualValues(s, 33, s.number(s.mustCall(protocol.QueryConsumerOffset, nil, "consumerGroup", "consumers", "topic", "Orders", "queueId", 0), "offset"))
	for _, n := range []int{1, 150, s.serial} {
		assert.NotEqual(s, "nothing", s.query(queues[n%7%len(queues)].Topic, fmt.Sprint("key", n), 0, 1<<62).java(), n)
	}
	s.await("what waited is delivered", func() bool { return s.bound(protocol.GetMaxOffset, waitingQueue) >= int64(len(waiting)) })
	var delivered []string
	for _, r := range s.pullAll(waitingQueue) {
		delivered = append(delivered, string(r.Body))
	}
	assert.ElementsMatch(s, waiting, delivered)
	assert.EqualValues(s, len(want[queues[0]]), s.send(protocol.SendMessageV2, &message.Record{Topic: queues[0].Topic, Body: []byte("next")}))
}
