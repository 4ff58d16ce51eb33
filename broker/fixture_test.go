package broker

import (
	"archive/zip"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// Every later version must open the stores in testdata. When a format changes,
// add another with this flag, and leave the old ones as they are.
var newFixture = flag.String("fixture", "", "write a store to this new zip file")

const fixtureOrders = 60

func fixtureRig(t *testing.T, root string) *rig {
	return onRealDisk(t, root, keys{
		"mappedFileSizeCommitLog": "4096", "maxIndexNum": "100", "messageDelayLevel": "1s 4m", "recallMessageEnable": "true",
	})
}

func orderText(i int64) string { return fmt.Sprint("order ", i, strings.Repeat(".", 50)) }

// writeFixture takes 62 s of the fake clock. What it leaves pending is due 4 minutes after its start.
func writeFixture(t *testing.T, path string) {
	root := t.TempDir()
	r := fixtureRig(t, root)
	require.NoError(t, r.startWith(Options{}))
	require.NoError(t, r.createTopic("t").Err())
	group := body.NewGroupConfig("auditors")
	group.RetryMaxTimes = 3
	require.NoError(t, r.ask(protocol.UpdateAndCreateSubscriptionGroup, nil, &group).Err())
	for i := range int64(fixtureOrders) {
		r.send("orders", orderText(i), message.PropKeys, fmt.Sprint("key", i), message.PropTags, []string{"even", "odd"}[i%2])
	}
	require.NoError(t, r.ask(protocol.UpdateConsumerOffset, &header.UpdateConsumerOffset{
		Group: "auditors", Topic: "orders", Queue: header.Some[int32](0), Offset: header.Some[int64](40),
	}, nil).Err())
	r.send("deleted", "gone")
	require.NoError(t, r.store.DeleteTopic("deleted"))

	r.sendAfter("carried timer", 4*time.Minute)
	synctest.Wait()
	_, err := r.timers.CopyForward(t.Context(), r.store.Marks().Written)
	require.NoError(t, err)
	r.sendAfter("timer", 4*time.Minute)
	require.NoError(t, r.takeBack(r.sendAfter("recalled", 4*time.Minute)).Err())
	r.send("t", "delivered level", message.PropDelayLevel, "1")
	r.send("t", "level", message.PropDelayLevel, "2")
	require.Equal(t, protocol.Success, r.end(r.prepare("rolled back"), message.RolledBack))
	r.prepare("half")
	time.Sleep(2 * time.Second)
	require.Equal(t, []string{"delivered level"}, r.drain())
	r.send("t", "long pop")
	require.Len(t, r.take(popping(1, 4*time.Minute)), 1)
	time.Sleep(time.Minute)
	r.send("t", "short pop")
	require.Len(t, r.take(popping(1, 30*time.Second)), 1)
	r.send("ordered", "ordered pop")
	require.Len(t, r.take(orderedPopping()), 1)
	require.NoError(t, r.store.Expire(4096))
	require.NoError(t, r.Close())

	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	require.NoError(t, err)
	archive := zip.NewWriter(file)
	require.NoError(t, errors.Join(archive.AddFS(os.DirFS(root)), archive.Close(), file.Close()))
}

func orderedPopping() *header.Pop {
	h := popping(1, 3*time.Minute)
	h.Topic, h.Order = "ordered", true
	return h
}

// unpack leaves holes where the files have zeros.
func unpack(t *testing.T, path string) (root string) {
	archive, err := zip.OpenReader(path)
	require.NoError(t, err)
	defer archive.Close() //nolint:errcheck // only read
	root = t.TempDir()
	page, zeros := make([]byte, 4096), make([]byte, 4096)
	for _, entry := range archive.File {
		to := filepath.Join(root, entry.Name)
		if entry.FileInfo().IsDir() {
			require.NoError(t, os.MkdirAll(to, 0o777))
			continue
		}
		in, err := entry.Open()
		require.NoError(t, err)
		out, err := os.Create(to)
		require.NoError(t, err)
		size := int64(entry.UncompressedSize64)
		for at := int64(0); at < size && err == nil; at += int64(len(page)) {
			p := page[:min(int64(len(page)), size-at)]
			if _, err = io.ReadFull(in, p); err == nil && !bytes.Equal(p, zeros[:len(p)]) {
				_, err = out.WriteAt(p, at)
			}
		}
		require.NoError(t, errors.Join(err, out.Truncate(size), out.Close(), in.Close()))
	}
	return root
}

func TestStoresOfEarlierVersionsAreReadWhole(t *testing.T) {
	if *newFixture != "" {
		synctest.Test(t, func(t *testing.T) { writeFixture(t, *newFixture) })
	}
	fixtures, err := filepath.Glob("testdata/store-*.zip")
	require.NoError(t, err)
	require.NotEmpty(t, fixtures)
	for _, path := range fixtures {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(70 * time.Second)
			r, log := fixtureRig(t, unpack(t, path)), new(lockedBuffer)
			require.NoError(t, r.startWith(Options{Log: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelWarn}))}))
			readFixture(t, r)
			require.NoError(t, r.Close())
			assert.NotRegexp(t, "ERROR|rebuil|backup", log.String())
		})
	}
}

func readFixture(t *testing.T, r *rig) {
	assert.EqualValues(t, 2, decoded[body.TopicConfig](t, r.ask(protocol.GetTopicConfig, &header.TopicName{Topic: "t"}, nil)).ReadQueues)
	assert.EqualValues(t, 3, decoded[body.GroupTable](t, r.ask(protocol.GetAllSubscriptionGroupConfig, nil, nil)).Groups["auditors"].RetryMaxTimes)
	assert.Equal(t, "40", r.ask(protocol.QueryConsumerOffset, &header.QueryConsumerOffset{Group: "auditors", Queue: header.Queue{Topic: "orders"}}, nil).Fields.Get("offset"))
	assert.Empty(t, r.stored("deleted"))

	first, end := r.store.Bounds(store.QueueID{Topic: "orders"})
	require.True(t, first > 0 && first < 30 && end == fixtureOrders, "orders go from %d to %d", first, end)
	for i := first; i < end; i++ {
		pull := pulling("orders", i, []string{"even", "odd"}[i%2])
		pull.MaxCount = 1
		resp := r.ask(protocol.PullMessage, pull, nil)
		require.Equal(t, []string{orderText(i)}, bodies(t, resp))
		found, err := r.store.Query(t.Context(), store.QueryRequest{Topic: "orders", Key: fmt.Sprint("key", i), End: 1 << 60, MaxCount: 9})
		require.NoError(t, err)
		byKey, err := found.Records.Bytes()
		require.NoError(t, err)
		require.Equal(t, resp.Body, byKey)
	}

	assert.Empty(t, r.drain())
	assert.Empty(t, r.take(orderedPopping()))
	r.produceAs("producer")
	time.Sleep(31 * time.Second)
	checks := r.checks()
	require.Len(t, checks, 1)
	require.Equal(t, protocol.Success, r.end(checks[0].Half, message.Committed))
	assert.ElementsMatch(t, []string{"half", "short pop"}, r.drain())
	time.Sleep(138 * time.Second)
	assert.Empty(t, r.drain())
	time.Sleep(10 * time.Second)
	assert.ElementsMatch(t, []string{"carried timer", "timer", "level", "long pop"}, r.drain())
	assert.Len(t, r.take(orderedPopping()), 1)
}
