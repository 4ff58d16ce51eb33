package header_test

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
)

func fields(pairs ...string) (fs protocol.Fields) {
	for i := 0; i < len(pairs); i += 2 {
		fs = fs.With(pairs[i], pairs[i+1])
	}
	return fs
}

func pullFields() protocol.Fields {
	return fields("consumerGroup", "g", "topic", "t", "queueId", "1", "queueOffset", "2", "maxMsgNums", "32", "future", "x")
}

func TestFieldsThatMayBeAbsentTakeTheirDefaults(t *testing.T) {
	var h header.Pull
	require.NoError(t, header.Decode(pullFields(), &h))
	assert.Equal(t, header.Pull{Group: "g", Topic: "t", Queue: 1, QueueOffset: 2, MaxCount: 32}, h)
	assert.NotContains(t, maps.Collect(header.Encode(&h).All()), "maxMsgBytes")
}

func TestErrorsNameTheField(t *testing.T) {
	for want, fs := range map[string]protocol.Fields{
		"consumerGroup is missing":                         pullFields()[1:],
		"commitOffset is missing":                          pullFields().With("sysFlag", "1"),
		`queueId is "4294967296", which is not a 32-bit`:   pullFields().With("queueId", "4294967296"),
		`queueOffset is "1.5\n", which is not a 64-bit`:    pullFields().With("queueOffset", "1.5\n"),
		`maxMsgBytes is "", which is not a 32-bit whole n`: pullFields().With("maxMsgBytes", ""),
	} {
		assert.ErrorContains(t, header.Decode(fs, new(header.Pull)), want)
	}
	var send header.Send
	assert.ErrorContains(t, send.Scan(protocol.SendMessageV2, fields("e", "0")), "topic (b) is missing")
	assert.ErrorContains(t, send.Scan(protocol.SendMessage, fields("topic", "t")), "queueId (e) is missing")
	assert.ErrorContains(t, send.Scan(protocol.SendMessageV2, fields("b", "t", "e", "0", "m", "yes")), `batch (m) is "yes"`)
}

func TestSendHasTwoForms(t *testing.T) {
	want := header.Send{
		ProducerGroup: []byte("p"), Topic: []byte("t"), DefaultTopic: []byte("TBW102"), DefaultQueues: 4, Queue: -1, SysFlag: 1,
		BornTime: 1 << 40, Flag: 5, Properties: []byte("k\x01v"), ReconsumeTimes: 6, UnitMode: true,
		MaxReconsumeTimes: header.Some[int32](0), Batch: true, BrokerName: []byte("b"),
	}
	for code, topicKey := range map[protocol.Code]string{protocol.SendMessage: "topic", protocol.SendMessageV2: "b"} {
		fs := want.Fields(code)
		assert.Equal(t, "t", fs.Get(topicKey))
		var got header.Send
		assert.Zero(t, testing.AllocsPerRun(5, func() { _ = got.Scan(code, fs) }))
		assert.Equal(t, want, got)
	}
}

// A header either is refused with a response code, or survives being written.
func FuzzDecode(f *testing.F) {
	f.Add("sysFlag", "1", "commitOffset", "+7")
	f.Fuzz(func(t *testing.T, key1, value1, key2, value2 string) {
		var first, second header.Pull
		if err := header.Decode(pullFields().With(key1, value1).With(key2, value2), &first); err != nil {
			require.IsType(t, new(protocol.Error), err)
			return
		}
		require.NoError(t, header.Decode(header.Encode(&first), &second))
		require.Equal(t, first, second)
	})
}

func FuzzScanSend(f *testing.F) {
	f.Add("l", "3", "k", "TRUE")
	f.Fuzz(func(t *testing.T, key1, value1, key2, value2 string) {
		var short, long header.Send
		if err := short.Scan(protocol.SendMessageV2, fields("b", "t", "e", "0", key1, value1, key2, value2)); err != nil {
			require.IsType(t, new(protocol.Error), err)
			return
		}
		require.NoError(t, long.Scan(protocol.SendMessage, short.Fields(protocol.SendMessage)))
		require.Equal(t, short, long)
	})
}
