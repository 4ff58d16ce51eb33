package message_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/message"
)

func sample(topic, host string) []byte {
	at := netip.MustParseAddrPort(host)
	r := message.Record{Topic: topic, BornHost: at, StoreHost: at, Body: []byte("body"), Properties: message.Properties("TAGS\x01a\x02")}
	return r.AppendTo(nil)
}

func TestDamagedRecordsAreRefused(t *testing.T) {
	whole := sample("t", "127.0.0.1:1")
	for size := range whole {
		_, err := message.Parse(whole[:size])
		require.ErrorIs(t, err, message.ErrShort, "%d bytes", size)
	}
	view, err := message.Parse(whole)
	require.NoError(t, err)
	require.NoError(t, view.Verify())
	view.Body()[0]++
	assert.ErrorIs(t, view.Verify(), message.ErrChecksum)
	whole[4]++
	_, err = message.Parse(whole)
	assert.ErrorIs(t, err, message.ErrMalformed)
}

func TestNamesThatCouldLeaveTheStoreAreRefused(t *testing.T) {
	for _, name := range []string{"", ".", "..", "../x", "a/b", `a\b`, "a\x00", "a b", "主题", strings.Repeat("x", 256)} {
		assert.Error(t, message.CheckTopic(name), "%q", name)
		assert.Error(t, message.CheckGroup(name), "%q", name)
	}
	assert.NoError(t, message.CheckTopic("ns%Topic_1|-"))
	assert.Error(t, message.CheckTopic(strings.Repeat("x", 128)))
	assert.NoError(t, message.CheckTopic(message.RetryPrefix+strings.Repeat("x", 248)))
}

func FuzzRecord(f *testing.F) {
	f.Add(sample("t", "127.0.0.1:1"))
	f.Add(sample(message.RetryPrefix+strings.Repeat("g", 200), "[::1]:1"))
	f.Fuzz(func(t *testing.T, raw []byte) {
		first, rest, err := message.Decode(raw)
		if err != nil {
			return
		}
		require.Less(t, len(rest), len(raw))
		encoded := first.AppendTo(nil)
		require.Len(t, encoded, first.Size())
		second, rest, err := message.Decode(encoded)
		require.NoError(t, err)
		require.Empty(t, rest)
		require.Equal(t, encoded, second.AppendTo(nil))
	})
}

func FuzzBatch(f *testing.F) {
	f.Add(message.Item{Flag: 1, Body: []byte("b"), Properties: message.Properties("k\x01v")}.AppendTo(nil))
	f.Fuzz(func(t *testing.T, raw []byte) {
		item, rest, err := message.NextItem(raw)
		if err != nil {
			require.ErrorIs(t, err, message.ErrBatch)
			return
		}
		const unread = 12 // size, magic and CRC
		require.Equal(t, raw[unread:len(raw)-len(rest)], item.AppendTo(nil)[unread:])
	})
}

func FuzzProperties(f *testing.F) {
	f.Add([]byte("a\x01b\x02\x02c\x01\x02\x01d\x02a\x01e\x01f"))
	f.Fuzz(func(t *testing.T, raw []byte) {
		want := map[string]string{}
		for pair := range strings.SplitSeq(string(raw), "\x02") {
			if name, value, _ := strings.Cut(pair, "\x01"); name != "" && value != "" {
				want[name] = value
			}
		}
		got := map[string]string{}
		for name := range message.Properties(raw).All() {
			got[string(name)] = string(message.Properties(raw).Get(string(name)))
		}
		require.Equal(t, want, got)
	})
}

func FuzzOffsetID(f *testing.F) {
	f.Add("7F00000100002A9F0000000000000100")
	f.Fuzz(func(t *testing.T, text string) {
		if id, err := message.ParseOffsetID(text); err == nil {
			again, err := message.ParseOffsetID(id.String())
			require.NoError(t, err)
			require.Equal(t, id.String(), again.String())
		}
	})
}
