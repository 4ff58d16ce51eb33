//go:build conformance

package stores

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/standalone"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/store"
)

func (s *sharedStore) eventually(what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !holds(); time.Sleep(100 * time.Millisecond) {
		require.True(s, time.Now().Before(deadline), "never saw that %s", what)
	}
}

// TestSeveralPathsAndExtensionFiles passes such a store to us, and back with its oldest segments expired.
func TestSeveralPathsAndExtensionFiles(t *testing.T) {
	eachRelease(t, func(s *sharedStore) {
		for _, name := range []string{"b", "a", "c"} {
			s.logDirs = append(s.logDirs, filepath.Join(s.node.Dir, name))
		}
		s.node.Settings["storePathCommitLog"] = strings.Join(s.logDirs, ",")
		s.node.Settings["enableConsumeQueueExt"], s.node.Settings["mappedFileSizeConsumeQueueExt"] = "true", "512"
		s.startJava()
		s.sendToJava(200, 0)
		same := s.askJava(true)
		require.NoError(s, s.process.Stop(s.Context()))
		extensions, _ := s.files(filepath.Join(s.root(), "consumequeue_ext"))
		require.Greater(s, len(extensions), len(queues))

		s.readOnlyLogDirs = s.logDirs[:1]
		s.node.Settings["readOnlyCommitLogStorePaths"] = s.logDirs[0]
		st := s.open(s.root())
		same(st)
		before, _ := s.files(s.logDirs[0])
		s.appendOurs(st, 250)
		s.requireEveryKey(st)
		after, _ := s.files(s.logDirs[0])
		assert.Equal(s, before, after)
		require.NoError(s, st.Expire(2*segmentSize))
		require.EqualValues(s, 2*segmentSize, st.Marks().Start)
		require.NoError(s, st.Close())

		s.startJava()
		s.sendToJava(50, 0)
		same = s.askJava(false)
		require.NoError(s, s.process.Stop(s.Context()))
		same(s.open(s.root()))
	})
}

// TestJavaDeliversWhatRetentionCarried takes over a minute, since nothing that is due sooner is carried.
func TestJavaDeliversWhatRetentionCarried(t *testing.T) {
	t.Parallel()
	onRelease(t, oracle.Reference5, func(s *sharedStore) {
		s.node.Settings["messageDelayLevel"], s.node.Settings["fileReservedTime"] = "80s", "0"
		cluster, err := standalone.Start(standalone.Options{Dir: s.node.Dir, Settings: s.node.Settings})
		require.NoError(s, err)
		defer cluster.Close() //nolint:errcheck // it is closed below
		s.conn, err = remoting.Dial(s.Context(), cluster.BrokerAddr(), remoting.Config{}, nil)
		require.NoError(s, err)
		defer s.conn.Close() //nolint:errcheck // the broker goes first
		send := func(topic, text, name, value string) {
			s.send(protocol.SendMessageV2, &message.Record{Topic: topic, Body: []byte(text), Properties: message.AppendProperty(nil, name, value)})
		}
		pad := func() {
			for range 5 {
				send("Orders", strings.Repeat("p", 14_000), "a", "b")
			}
		}
		due := time.Now().Add(80 * time.Second).UnixMilli()
		send("Audit", "timer, deleted", message.PropTimerDelaySec, "80")
		send("Audit", "level", message.PropDelayLevel, "1")
		pad()
		// A pop in flight keeps this segment, so Java meets a void unit whose record is still there.
		send("Audit", "timer, kept", message.PropTimerDelaySec, "80")
		send("Popped", "in flight", "a", "b")
		s.mustCall(protocol.PopMessage, nil, "consumerGroup", "consumers", "topic", "Popped", "queueId", 0, "maxMsgNums", 1,
			"invisibleTime", 100_000, "pollTime", 0, "bornTime", time.Now().UnixMilli(), "initMode", 0)
		pad()
		s.eventually("all three were carried", func() bool {
			s.mustCall(protocol.DeleteExpiredCommitLog, nil)
			return s.bound(protocol.GetMaxOffset, store.QueueID{Topic: "rmq_sys_wheel_timer"}) == 5
		})
		require.NoError(s, cluster.Close())
		segments, err := os.ReadDir(filepath.Join(s.root(), "commitlog"))
		require.NoError(s, err)
		require.Equal(s, "00000000000000065536", segments[0].Name())

		s.node.Settings["fileReservedTime"], s.node.Settings["cleanFileForciblyEnable"] = "72", "false"
		s.startJava()
		s.eventually("Java delivered", func() bool { return s.bound(protocol.GetMaxOffset, queues[2]) >= 3 })
		time.Sleep(3 * time.Second) // for a repeat to show
		require.NoError(s, s.process.Stop(s.Context()))
		data, _, err := s.open(s.root()).Read(nil, store.ReadRequest{QueueID: queues[2], MaxCount: 32, MaxBytes: 1 << 20})
		require.NoError(s, err)
		records, err := message.DecodeAll(data)
		require.NoError(s, err)
		var texts []string
		for _, r := range records {
			texts = append(texts, string(r.Body))
			assert.GreaterOrEqual(s, r.StoreTime, due-1000) // Java fires a slot as it begins
		}
		assert.ElementsMatch(s, []string{"timer, deleted", "level", "timer, kept"}, texts)
	})
}
