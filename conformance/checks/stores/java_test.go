//go:build conformance

package stores

import (
	"context"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/store"
)

// Small files, so that a few hundred messages fill several of each kind.
const (
	segmentSize   = 64 << 10
	queueFileSize = 50 * 20
	indexSlots    = 101
	indexEntries  = 250
	pullBytes     = 8000
)

var queues = []store.QueueID{{Topic: "Orders", Queue: 0}, {Topic: "Orders", Queue: 1}, {Topic: "Audit", Queue: 0}}

// sharedStore is one store directory, and the Java release that takes turns with us on it.
type sharedStore struct {
	*testing.T
	java    oracle.Java
	node    oracle.Node
	process *oracle.Process
	conn    *remoting.Conn
	serial  int

	logDirs, readOnlyLogDirs []string // of a log on several paths
}

func eachRelease(t *testing.T, test func(*sharedStore)) {
	for _, version := range oracle.References() {
		t.Run(version, func(t *testing.T) { onRelease(t, version, test) })
	}
}

func onRelease(t *testing.T, version string, test func(*sharedStore)) {
	release, err := oracle.Resolve(t.Context(), version)
	require.NoError(t, err)
	var ports [2]*oracle.Port
	for i := range ports {
		ports[i], err = oracle.ReservePort()
		require.NoError(t, err)
		t.Cleanup(ports[i].Release)
	}
	test(&sharedStore{T: t, java: oracle.Java{Release: release, Options: oracle.QuickStart()}, node: oracle.Node{
		Dir: t.TempDir(), Port: ports[0].Number,
		// A broker serves without a name server, so this port only stays reserved.
		NameServers: []string{oracle.Node{Port: ports[1].Number}.Addr()},
		Settings: oracle.Settings{
			"mappedFileSizeCommitLog": strconv.Itoa(segmentSize), "mappedFileSizeConsumeQueue": strconv.Itoa(queueFileSize),
			"maxHashSlotNum": strconv.Itoa(indexSlots), "maxIndexNum": strconv.Itoa(indexEntries),
			"maxTransferBytesOnMessageInMemory": strconv.Itoa(pullBytes), "maxMessageSize": "16384", "messageDelayLevel": "1h 2h",
		},
	}})
}

func (s *sharedStore) is5() bool    { return !strings.HasPrefix(s.java.Version, "4.") }
func (s *sharedStore) root() string { return filepath.Join(s.node.Dir, "store") }

func (s *sharedStore) open(root string) *store.Store {
	s.Helper()
	cfg := store.Config{
		Root: root, SegmentSize: segmentSize, QueueFileSize: queueFileSize,
		Index: true, IndexSlots: indexSlots, IndexEntries: indexEntries, DelayLevels: []time.Duration{time.Hour, 2 * time.Hour},
	}
	if s.logDirs != nil {
		cfg.CommitLogDir, cfg.MoreLogDirs, cfg.ReadOnlyLogDirs = s.logDirs[0], s.logDirs[1:], s.readOnlyLogDirs
	}
	st, err := store.Open(cfg)
	require.NoError(s, err)
	s.Cleanup(func() { _ = st.Close() }) // tests that care close it themselves
	return st
}

func (s *sharedStore) startJava() {
	s.Helper()
	var err error
	s.process, err = oracle.Start(s.Context(), s.java.Broker(s.node))
	require.NoError(s, err)
	s.Cleanup(s.process.Kill)
	conn, err := remoting.Dial(s.Context(), s.node.Addr(), remoting.Config{}, nil)
	require.NoError(s, err)
	s.conn = conn
	s.Cleanup(func() { _ = conn.Close() }) // Java may have gone first
	for _, topic := range []string{"Orders", "Audit"} {
		s.mustCall(protocol.UpdateAndCreateTopic, nil, "topic", topic, "defaultTopic", "TBW102", "readQueueNums", 4,
			"writeQueueNums", 4, "perm", 6, "topicFilterType", "SINGLE_TAG", "topicSysFlag", 0, "order", false)
	}
}

func (s *sharedStore) call(code protocol.Code, body []byte, pairs ...any) *protocol.Frame {
	s.Helper()
	var fields protocol.Fields
	for i := 0; i < len(pairs); i += 2 {
		fields = fields.With(pairs[i].(string), fmt.Sprint(pairs[i+1]))
	}
	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	defer cancel()
	req := protocol.NewRequest(code, fields, body)
	req.Version = 407 // 4.9.7: newer than every check of a client's version on these requests
	resp, err := s.conn.Call(ctx, req)
	require.NoError(s, err)
	return resp
}

func (s *sharedStore) mustCall(code protocol.Code, body []byte, pairs ...any) *protocol.Frame {
	s.Helper()
	resp := s.call(code, body, pairs...)
	require.NoError(s, resp.Err())
	return resp
}

func (s *sharedStore) number(resp *protocol.Frame, field string) int64 {
	s.Helper()
	n, err := strconv.ParseInt(resp.Fields.Get(field), 10, 64)
	require.NoError(s, err, "%s, with remark %s", field, resp.Remark)
	return n
}

var tags = []string{"red", "grün", "😀", ""}

// next returns the workload's next message. The first plain ones have no tag,
// because only 5.x indexes tags.
func (s *sharedStore) next(plain int) *message.Record {
	s.serial++
	n, id := s.serial, queues[s.serial%7%len(queues)]
	r := &message.Record{Topic: id.Topic, Queue: id.Queue, BornTime: 1, Body: []byte(strings.Repeat(fmt.Sprint(n, " "), 1+n*n%400))}
	r.Properties = message.AppendProperty(r.Properties, message.PropUniqKey, fmt.Sprintf("%032X", n))
	r.Properties = message.AppendProperty(r.Properties, message.PropKeys, fmt.Sprintf("key%d  clé%d", n, n%5))
	if tag := tags[n%len(tags)]; n > plain && tag != "" {
		r.Properties = message.AppendProperty(r.Properties, message.PropTags, tag)
	}
	if n%60 == 0 {
		time.Sleep(300 * time.Millisecond) // the index counts whole seconds
	}
	return r
}

// sendToJava sends n messages, some as client batches, and waits until Java has dispatched them.
func (s *sharedStore) sendToJava(n, plain int) {
	s.Helper()
	ends := map[store.QueueID]int64{}
	for i := range n {
		r, code, count := s.next(plain), protocol.SendMessageV2, int64(1)
		if i%25 == 7 {
			item := message.Item{Body: r.Body, Properties: r.Properties}
			r.Body, r.Properties, code, count = item.AppendTo(item.AppendTo(item.AppendTo(nil))), nil, protocol.SendBatchMessage, 3
		}
		ends[store.QueueID{Topic: r.Topic, Queue: r.Queue}] = s.send(code, r) + count
	}
	for id, end := range ends {
		for deadline := time.Now().Add(time.Minute); s.bound(protocol.GetMaxOffset, id) != end; time.Sleep(20 * time.Millisecond) {
			require.True(s, time.Now().Before(deadline), "Java never dispatched %v up to %d", id, end)
		}
	}
}

func (s *sharedStore) send(code protocol.Code, r *message.Record) (queueOffset int64) {
	s.Helper()
	for tries := 0; ; tries++ {
		resp := s.call(code, r.Body, "a", "producers", "b", r.Topic, "c", "TBW102", "d", 4, "e", r.Queue, "f", 0,
			"g", r.BornTime, "h", 0, "i", string(r.Properties), "j", 0, "m", code == protocol.SendBatchMessage)
		if resp.Code != protocol.SystemBusy || tries == 20 {
			require.NoError(s, resp.Err())
			return s.number(resp, "queueOffset")
		}
	}
}

func (s *sharedStore) bound(code protocol.Code, id store.QueueID) int64 {
	s.Helper()
	return s.number(s.mustCall(code, nil, "topic", id.Topic, "queueId", id.Queue), "offset")
}

// appendOurs appends n messages, some joined.
func (s *sharedStore) appendOurs(st *store.Store, n int) {
	s.Helper()
	var b store.Batch
	for i := range n {
		if r := s.next(0); i%5 == 3 {
			b.AddJoined(r)
		} else {
			b.Add(r)
		}
		if i%5 == 4 || i == n-1 {
			require.NoError(s, st.Append(&b))
			b.Reset()
		}
	}
}
