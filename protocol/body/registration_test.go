package body

import (
	"bytes"
	"compress/zlib"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/fastjson"
)

func sampleRegistration() *Registration { return samples()["registration"].value.(*Registration) }

func TestEachFormKeepsWhatItCan(t *testing.T) {
	sent := sampleRegistration()
	for _, form := range []Form{Plain, Compressed, Compressed4, Compressed5} {
		data, crc := sent.Encode(form)
		got, err := DecodeRegistration(data, crc, protocol.Current)
		require.NoError(t, err)
		assert.Equal(t, sent.Table.DataVersion, got.Table.DataVersion)
		assert.Equal(t, sent.FilterServers, got.FilterServers)
		assert.Equal(t, form != Compressed4, assert.ObjectsAreEqual(sent.Table.Mappings, got.Table.Mappings), form)
		want := sent.Table.Topics["orders"]
		if form != Plain {
			want.SysFlag, want.Order = 0, false
		}
		if form == Compressed || form == Compressed4 {
			want.Attributes = nil
		}
		assert.Equal(t, want, got.Table.Topics["orders"], form)

		_, err = DecodeRegistration(data, crc^1, protocol.Current)
		require.ErrorContains(t, err, "bodyCrc32")
		for n := 1; n < len(data); n++ {
			_, err = DecodeRegistration(data[:n], 0, protocol.Current)
			require.Error(t, err, "form %d cut at %d", form, n)
		}
	}
}

func TestOldBrokersSendABareTable(t *testing.T) {
	got, err := DecodeRegistration([]byte(`{"topicConfigTable":{"t":{"topicName":"t"}}}`), 0, protocol.V3_0_11-1)
	require.NoError(t, err)
	assert.Equal(t, NewTopicConfig("t", 16, PermReadWrite), got.Table.Topics["t"])
}

func deflate(parts ...string) []byte {
	var out bytes.Buffer
	w, _ := zlib.NewWriterLevel(&out, zlib.BestSpeed)
	for _, part := range parts {
		_, _ = io.WriteString(w, part)
	}
	_ = w.Close()
	return out.Bytes()
}

func TestBadCompressedRegistrations(t *testing.T) {
	item := func(text string) string { return "\x00\x00\x00" + string(rune(len(text))) + text }
	const none, one = "\x00\x00\x00\x00", "\x00\x00\x00\x01"
	for want, data := range map[string][]byte{
		"length of data version: -1 is outside": deflate("\xff\xff\xff\xff"),
		"count of topics: 2130706432":           deflate(item("{}"), "\x7f\x00\x00\x00"),
		"data version: JSON field counter":      deflate(item(`{"counter":[]}`)),
		"fewer than five words":                 deflate(item("{}"), one, item("t 1 1")),
		`perm of "t" is "x"`:                    deflate(item("{}"), one, item("t 1 1 x SINGLE_TAG")),
		`topicFilterType of "t"`:                deflate(item("{}"), one, item("t 1 1 6 NO_TAG")),
		"filter servers: JSON":                  deflate(item("{}"), none, item("{}")),
		"inflates to more than":                 deflate(item("{}"), none, item("[]"), none, strings.Repeat("x", maxInflated)),
	} {
		_, err := DecodeRegistration(data, 0, protocol.Current)
		assert.ErrorContains(t, err, want)
	}
}

func TestFilesKeepUnknownMembers(t *testing.T) {
	var table GroupTable
	require.NoError(t, fastjson.Unmarshal([]byte(`{"later":{0:1},"subscriptionGroupTable":{"g":{"zone":"z"}}}`), &table))
	assert.Contains(t, string(fastjson.Marshal(table)), `"forbiddenTable":{},"later":{0:1},`)
	assert.Contains(t, string(fastjson.Marshal(table)), `"whichBrokerWhenConsumeSlowly":1,"zone":"z"}`)
}

func TestPerm(t *testing.T) {
	assert.Equal(t, "RW- --X R-X", fmt.Sprint(PermReadWrite, PermInherit, Perm(13)))
	assert.Equal(t, []bool{false, true, true, false}, []bool{Perm(-1).Valid(), Perm(0).Valid(), Perm(7).Valid(), PermPriority.Valid()})
}

// FuzzRegistration works on the inflated bytes, since a mutated stream only fails its sum.
func FuzzRegistration(f *testing.F) {
	f.Add(sampleRegistration().pack(Compressed4))
	f.Add(sampleRegistration().pack(Compressed5))
	f.Add(fastjson.Marshal(sampleRegistration()))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = DecodeRegistration(data, 0, protocol.Current)
		got, err := DecodeRegistration(deflate(string(data)), 0, protocol.Current)
		if err != nil {
			return
		}
		encoded, crc := got.Encode(Compressed5)
		again, err := DecodeRegistration(encoded, crc, protocol.Current)
		require.NoError(t, err)
		require.Equal(t, got.pack(Compressed5), again.pack(Compressed5))
	})
}

func BenchmarkDecodeRegistration(b *testing.B) {
	r := Registration{}
	r.Table.Topics = map[string]TopicConfig{}
	for i := range 10_000 {
		name := fmt.Sprint("topic-", i)
		r.Table.Topics[name] = NewTopicConfig(name, 8, PermReadWrite)
	}
	data, crc := r.Encode(Plain)
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		if _, err := DecodeRegistration(data, crc, protocol.Current); err != nil {
			b.Fatal(err)
		}
	}
}
