//go:build conformance

package stores

import (
	"fmt"
	"hash/crc32"
	"math"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// A question is put to Java over the wire and to our store directly.
type question struct {
	name string
	java func() string
	ours func(*store.Store) string
}

func digest(records []byte) string {
	return fmt.Sprintf("%d bytes, CRC %08X", len(records), crc32.ChecksumIEEE(records))
}

// questions covers every offset of every queue, and the times around each record that times lists.
func (s *sharedStore) questions(times []int64, withIndex bool) (all []question) {
	for _, id := range append(slices.Clone(queues), store.QueueID{Topic: "Audit", Queue: 3}) {
		all = append(all, question{
			fmt.Sprint("bounds of ", id),
			func() string {
				return fmt.Sprint(s.bound(protocol.GetMinOffset, id), s.bound(protocol.GetMaxOffset, id))
			},
			func(st *store.Store) string { return fmt.Sprint(st.Bounds(id)) },
		})
		for offset := int64(0); offset <= s.bound(protocol.GetMaxOffset, id); offset += 7 {
			all = append(all, s.pull(id, offset, 32, "*"), s.pull(id, offset, 3, "grün"), s.pull(id, offset, 32, "😀"), s.pull(id, offset, 32, "none"))
		}
		// 4.x picks the nearest record, and its file by modification time.
		for _, at := range times {
			if s.is5() {
				all = append(all, s.search(id, at-1, false), s.search(id, at, false), s.search(id, at-1, true), s.search(id, at, true))
			}
		}
		all = append(all, s.search(id, 1, false))
	}
	for n := 1; n <= s.serial && withIndex; n += 3 {
		topic := queues[n%7%len(queues)].Topic
		all = append(all, s.query(topic, fmt.Sprint("key", n), 0, math.MaxInt64), s.query(topic, fmt.Sprintf("%032X", n), 0, math.MaxInt64))
	}
	for i := 0; i < len(times) && withIndex; i++ {
		all = append(all, s.query("Orders", "clé2", times[i/2], times[i]), s.query("Audit", "clé0", times[i], math.MaxInt64))
	}
	return all
}

func (s *sharedStore) pull(id store.QueueID, offset int64, count int, tag string) question {
	const withSubscription = 4
	return question{
		fmt.Sprint("pull ", id, offset, count, tag),
		func() string {
			resp := s.call(protocol.PullMessage, nil, "consumerGroup", "consumers", "topic", id.Topic, "queueId", id.Queue,
				"queueOffset", offset, "maxMsgNums", count, "sysFlag", withSubscription, "commitOffset", 0,
				"suspendTimeoutMillis", 0, "subscription", tag, "subVersion", 0, "expressionType", "TAG")
			return fmt.Sprint(s.number(resp, "nextBeginOffset"), s.number(resp, "minOffset"), s.number(resp, "maxOffset"), " ", digest(resp.Body))
		},
		func(st *store.Store) string {
			req := store.ReadRequest{QueueID: id, Offset: offset, MaxCount: count, MaxBytes: pullBytes}
			if tag != "*" {
				req.Match = func(code int64) bool { return code == message.TagsCode(tag) }
			}
			data, result, err := st.Read(nil, req)
			require.NoError(s, err)
			return fmt.Sprint(result.Next, result.Min, result.Max, " ", digest(data))
		},
	}
}

func (s *sharedStore) search(id store.QueueID, at int64, upper bool) question {
	boundary := map[bool]string{false: "LOWER", true: "UPPER"}[upper]
	return question{
		fmt.Sprint("search ", id, at, boundary),
		func() string {
			return s.mustCall(protocol.SearchOffsetByTimestamp, nil, "topic", id.Topic, "queueId", id.Queue, "timestamp", at, "boundaryType", boundary).Fields.Get("offset")
		},
		func(st *store.Store) string {
			offset, err := st.OffsetAt(id, at, upper)
			require.NoError(s, err)
			return fmt.Sprint(offset)
		},
	}
}

func (s *sharedStore) query(topic, key string, begin, end int64) question {
	return question{
		fmt.Sprint("query ", topic, " ", key, " ", begin, end),
		func() string {
			resp := s.call(protocol.QueryMessage, nil, "topic", topic, "key", key, "maxNum", 32, "beginTimestamp", begin, "endTimestamp", end)
			if len(resp.Body) == 0 {
				return "nothing"
			}
			return fmt.Sprint(s.number(resp, "indexLastUpdateTimestamp"), s.number(resp, "indexLastUpdatePhyoffset"), " ", digest(resp.Body))
		},
		func(st *store.Store) string {
			result, err := st.Query(s.Context(), store.QueryRequest{Topic: topic, Key: key, Begin: begin, End: end, MaxCount: 32, MaxBytes: math.MaxInt})
			require.NoError(s, err)
			data, err := result.Records.Bytes()
			require.NoError(s, err)
			if len(data) == 0 {
				return "nothing"
			}
			return fmt.Sprint(result.IndexTime, result.IndexOffset, " ", digest(data))
		},
	}
}

// askJava returns a check that a store answers as the running Java broker just did.
func (s *sharedStore) askJava(withIndex bool) func(*store.Store) {
	s.Helper()
	var times []int64
	for offset := s.bound(protocol.GetMinOffset, queues[0]); offset < s.bound(protocol.GetMaxOffset, queues[0]); offset += 7 {
		resp := s.mustCall(protocol.PullMessage, nil, "consumerGroup", "consumers", "topic", queues[0].Topic, "queueId", 0, "queueOffset", offset,
			"maxMsgNums", 1, "sysFlag", 4, "commitOffset", 0, "suspendTimeoutMillis", 0, "subscription", "*", "subVersion", 0)
		times = append(times, message.View(resp.Body).StoreTime())
	}
	require.NotEmpty(s, times)
	questions := s.questions(append(times, times[len(times)-1]+1e6), withIndex)
	answers, found := make([]string, len(questions)), 0
	for i, q := range questions {
		if answers[i] = q.java(); q.name[0] == 'q' && answers[i] != "nothing" {
			found++
		}
	}
	require.True(s, found > 50 || !withIndex, "Java's index answered %d queries", found)
	return func(st *store.Store) {
		s.Helper()
		wrong := 0
		for i := 0; i < len(questions) && wrong < 5; i++ {
			if !assert.Equal(s, answers[i], questions[i].ours(st), questions[i].name) {
				wrong++
			}
		}
		s.Logf("compared %d answers", len(questions))
	}
}
