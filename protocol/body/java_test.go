package body

import (
	"bytes"
	"compress/zlib"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/fastjson"
)

const (
	java4, java5   = "4.9.7", "5.5.0"
	samplePrefix   = "sample-"
	compressedName = "registration.zlib"
)

// goHeartbeat is in the manner of the Go client: quoted codes, nanoseconds, and a
// starting point that Java does not know.
const goHeartbeat = `{"clientID":"h@1","producerDataSet":[{"groupName":"p"}],"consumerDataSet":[{"groupName":"g",` +
	`"consumeType":"CONSUME_PASSIVELY","messageModel":"CLUSTERING","consumeFromWhere":"UNKNOWN","subscriptionDataSet":[` +
	`{"classFilterMode":false,"topic":"orders","subString":"a","tagsSet":["a"],"codeSet":["97"],"subVersion":1700000000000000000,` +
	`"expressionType":"TAG"}],"unitMode":false}]}`

// served gives the type and style of each body and file that the servers wrote.
func served() map[string]sample {
	compact := func(v any) sample { return sample{value: v} }
	pretty := func(v any) sample { return sample{style: fastjson.Pretty, value: v} }
	return map[string]sample{
		"lock-reply": compact(new(LockReply)), "consumer-list": compact(new(ConsumerList)),
		"consumer-connections": compact(new(ConsumerConnections)), "producer-connections": compact(new(ProducerConnections)),
		"topics": compact(new(TopicAndMappingTable)), "topic": compact(new(TopicConfigAndMapping)),
		"groups": compact(new(GroupTable)), "group": compact(new(GroupConfig)), "offsets": compact(new(OffsetTable)),
		"topic-stats": compact(new(TopicStats)), "consume-stats": compact(new(ConsumeStats)),
		"route": compact(new(Route)), "route-standard": {style: fastjson.Standard, value: new(Route)},
		"cluster-info": compact(new(ClusterInfo)), "member-group": compact(new(MemberGroup)), "topic-list": compact(new(TopicList)),
		"kv-table": compact(new(KVTable)), "data-version": compact(new(DataVersion)), "registration": compact(new(Registration)),
		"topics.json": pretty(new(TopicTable)), "subscriptionGroup.json": pretty(new(GroupTable)),
		"consumerOffset.json": pretty(new(OffsetTable)), "kvConfig.json": compact(new(KVConfig)),
	}
}

// TestRecorded checks what TestLiveJava recorded.
func TestRecorded(t *testing.T) {
	for _, version := range []string{java4, java5} {
		t.Run(version, func(t *testing.T) { checkRecording(t, filepath.Join("testdata", version), version) })
	}
}

func checkRecording(t *testing.T, dir, version string) {
	only5 := []string{"topic", "group", "member-group", samplePrefix + "create-topics", samplePrefix + "create-groups"}
	file := func(name string) []byte {
		data, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		return data
	}
	shapes := served()
	for name, s := range samples() {
		shapes[samplePrefix+name] = s
	}
	for name, s := range shapes {
		if version == java4 && slices.Contains(only5, name) {
			continue
		}
		t.Run(name, func(t *testing.T) {
			java := file(name)
			decoded := reflect.New(reflect.TypeOf(s.value).Elem()).Interface()
			require.NoError(t, fastjson.Unmarshal(java, decoded))
			assertSame(t, version, java, s.style.Marshal(decoded))
			if s.class != "" {
				assertSame(t, version, java, s.style.Marshal(s.value))
			}
			// The tree keeps Java's order, so here the bytes must be the same. It
			// cannot know a Java array from a list, nor write in 4.x's own manner.
			ownManner := version == java4 && (s.style == fastjson.Pretty || bytes.Contains(java, []byte(`\u`)))
			if !ownManner && name != samplePrefix+"groups-file" {
				assert.Equal(t, string(java), string(s.style.Marshal(parse(t, java))))
			}
		})
	}

	t.Run("meaning", func(t *testing.T) {
		var route Route
		require.NoError(t, fastjson.Unmarshal(file("route"), &route))
		assert.Equal(t, []QueueData{{BrokerName: "a", ReadQueues: 2, WriteQueues: 3, Perm: PermReadWrite}}, route.Queues)

		var groups GroupTable
		require.NoError(t, fastjson.Unmarshal(file("subscriptionGroup.json"), &groups))
		assert.Equal(t, string(fastjson.Marshal(NewGroupConfig("g"))), string(fastjson.Marshal(groups.Groups["g"])), "Java's defaults")

		var beat Heartbeat
		var connections ConsumerConnections
		require.NoError(t, fastjson.Unmarshal([]byte(goHeartbeat), &beat))
		require.NoError(t, fastjson.Unmarshal(file("consumer-connections"), &connections))
		assert.Equal(t, connections.Subscriptions["orders"], beat.Consumers[0].Subscriptions[0])
		assert.Equal(t, connections.ConsumeFromWhere, beat.Consumers[0].ConsumeFromWhere)

		var stats ConsumeStats
		require.NoError(t, fastjson.Unmarshal(file("consume-stats"), &stats))
		assert.EqualValues(t, 1, stats.Queues[MessageQueue{"orders", "a", 1}].ConsumerOffset)
	})

	if version == java4 {
		t.Run("references", func(t *testing.T) {
			var got ConsumerConnections
			require.Equal(t, 2, bytes.Count(file("references"), []byte(`"$ref"`)))
			require.NoError(t, fastjson.Unmarshal(file("references"), &got))
			for key, topic := range map[string]string{"a": "t", "z[1]": "t", "%RETRY%g-1.x|y": "u", "~中_z": "u"} {
				assert.Equal(t, topic, got.Subscriptions[key].Topic, key)
			}
		})
	}

	t.Run(compressedName, func(t *testing.T) {
		plain, err := DecodeRegistration(file("registration"), 0, protocol.Current)
		require.NoError(t, err)
		got, err := DecodeRegistration(file(compressedName), 0, protocol.Current)
		require.NoError(t, err)
		assert.Equal(t, string(fastjson.Marshal(plain.Table.Topics)), string(fastjson.Marshal(got.Table.Topics)))

		form := map[string]Form{java4: Compressed4, java5: Compressed5}[version]
		ours, _ := got.Encode(form)
		want, have := items(t, file(compressedName)), items(t, ours)
		assertSame(t, version, []byte(want[0]), []byte(have[0]))
		assert.ElementsMatch(t, want[1:], have[1:])
	})
}

// items cuts a compressed registration at the zero bytes of its lengths and counts.
func items(t *testing.T, data []byte) (texts []string) {
	r, err := zlib.NewReader(bytes.NewReader(data))
	require.NoError(t, err)
	data, err = io.ReadAll(r)
	require.NoError(t, err)
	for _, item := range bytes.Split(data, []byte{0, 0, 0})[1:] {
		texts = append(texts, string(item))
	}
	texts[0] = texts[0][1:] // the data version, whose length differs between releases
	return texts
}

func parse(t *testing.T, data []byte) fastjson.Value {
	v, err := fastjson.Parse(data)
	require.NoError(t, err)
	return v
}

// assertSame wants 5.x's bytes but for the order of map entries, and all that 4.x wrote.
func assertSame(t *testing.T, version string, java, ours []byte) {
	t.Helper()
	want, got := parse(t, java).Sorted(), parse(t, ours).Sorted()
	if version == java4 {
		got = restrict(got, want)
	} else {
		assert.Equal(t, slices.Sorted(slices.Values(java)), slices.Sorted(slices.Values(ours)), "spacing and escapes:\n%s\n%s", java, ours)
		assertMemberOrder(t, parse(t, java), parse(t, ours))
	}
	assert.Equal(t, want.String(), got.String())
}

// assertMemberOrder compares the members of the outermost object, which is never a map.
func assertMemberOrder(t *testing.T, java, ours fastjson.Value) {
	assert.True(t, slices.EqualFunc(java.Members, ours.Members, func(a, b fastjson.Member) bool { return a.Key.Text == b.Key.Text }))
}

// restrict drops the members that 5.x added, which are those that old lacks.
func restrict(v, old fastjson.Value) fastjson.Value {
	for i := range min(len(v.Items), len(old.Items)) {
		v.Items[i] = restrict(v.Items[i], old.Items[i])
	}
	var kept []fastjson.Member
	for _, m := range v.Members {
		i := slices.IndexFunc(old.Members, func(o fastjson.Member) bool { return o.Key.String() == m.Key.String() })
		switch {
		case i >= 0:
			kept = append(kept, fastjson.Member{Key: m.Key, Value: restrict(m.Value, old.Members[i].Value)})
		case !slices.Contains(addedIn5(), m.Key.Text):
			kept = append(kept, m)
		}
	}
	v.Members = kept
	return v
}

func addedIn5() []string {
	return []string{
		"stateVersion", "attributes", "mappingDataVersion", "topicQueueMappingDetailMap", "topicQueueMappingInfoMap",
		"topicQueueMappingByBroker", "zoneName", "enableActingMaster", "heartbeatFingerprint", "withoutSub", "onlyThisBroker",
		"namespace", "pullOffset", "topicPutTps", "dataVersion", "groupTopicMap", "pullOffsetTable", "forbiddenTable",
		"consumeMessageOrderly", "consumeTimeoutMinute", "groupRetryPolicy", "groupSysFlag", "subscriptionDataSet",
	}
}
