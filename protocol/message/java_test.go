package message_test

import (
	"encoding/binary"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// javaText is TEXT in ../testdata/Talk.java, which says what the recordings hold.
const javaText = "é中😀\x00\x1f\b\t\n\f\r\"\\/<&'\x7f\u0085\u009f\u00a0\u2028\u2029."

// recording is one of the files that TestJavaLive in package protocol makes.
type recording struct {
	four      bool // from 4.x
	born      netip.Addr
	store     netip.AddrPort
	bornTimes []int64  // of each message sent
	ids       []string // of each message whose send was answered
	batch     []byte
	pulled    []byte // the four messages of topic Orders
	viewed    []byte // the message with a long topic
}

func eachRecording(t *testing.T, check func(*testing.T, recording)) {
	paths, err := filepath.Glob("../testdata/*.frames")
	require.NoError(t, err)
	require.Len(t, paths, 6)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) { check(t, readRecording(t, path)) })
	}
}

func readRecording(t *testing.T, path string) recording {
	stream, err := os.ReadFile(path)
	require.NoError(t, err)
	host := func(v6 string) netip.Addr {
		if strings.Contains(path, v6) {
			return netip.IPv6Loopback()
		}
		return netip.MustParseAddr("127.0.0.1")
	}
	r := recording{four: strings.HasPrefix(filepath.Base(path), "4."), born: host("born6")}
	for len(stream) > 0 {
		size, err := protocol.Size(stream, len(stream))
		require.NoError(t, err)
		var f protocol.Frame
		require.NoError(t, f.Decode(stream[:size]))
		stream = stream[size:]
		born, _ := protocol.ParseInt([]byte(f.Fields.Get("g")))
		switch {
		case f.Code == protocol.RegisterBroker:
			addr := f.Fields.Get("brokerAddr")
			port, err := strconv.Atoi(addr[strings.LastIndex(addr, ":")+1:])
			require.NoError(t, err)
			r.store = netip.AddrPortFrom(host("store6"), uint16(port))
			assert.Equal(t, f.Fields.Get("bodyCrc32"), strconv.Itoa(int(message.CRC(f.Body))))
		case f.Code == protocol.SendMessageV2:
			r.bornTimes = append(r.bornTimes, born)
		case f.Code == protocol.SendBatchMessage:
			r.batch, r.bornTimes = f.Body, append(r.bornTimes, born, born)
		case f.Fields.Get("msgId") != "":
			r.ids = append(r.ids, strings.Split(f.Fields.Get("msgId"), ",")...)
		case f.Fields.Get("nextBeginOffset") != "":
			r.pulled = f.Body
		case len(f.Body) > 0 && f.Body[0] == 0:
			r.viewed = f.Body
		}
	}
	return r
}

func TestJavaRecordsEncodeBackToTheSameBytes(t *testing.T) {
	eachRecording(t, func(t *testing.T, r recording) {
		java := slices.Concat(r.pulled, r.viewed)
		records, err := message.DecodeAll(java)
		require.NoError(t, err)
		require.GreaterOrEqual(t, len(records), 4)
		var ours []byte
		for _, record := range records {
			ours = record.AppendTo(ours)
		}
		assert.Equal(t, java, ours)
	})
}

// properties builds those of a message of Talk.java, and more, in the order
// that Java's hash map gave them. Only the unique key is taken from Java's.
func (r recording) properties(t *testing.T, java message.Properties, more map[string]string) message.Properties {
	more["note"], more["KEYS"], more["TAGS"] = javaText, "clé", "标签😀"
	more["UNIQ_KEY"] = string(java.Get(message.PropUniqKey))
	var ours message.Properties
	for name := range java.All() {
		ours = message.AppendProperty(ours, name, more[string(name)])
		delete(more, string(name))
	}
	assert.Empty(t, more, "properties that Java lacks")
	if r.four {
		ours = ours[:len(ours)-1]
	}
	return ours
}

// stamped fills in the two values that only the running broker knew.
func (r recording) stamped(ours message.Record, java []byte) message.Record {
	at := 48 + r.born.BitLen()/8
	ours.BornHost = netip.AddrPortFrom(r.born, uint16(binary.BigEndian.Uint32(java[at:])))
	ours.StoreTime = int64(binary.BigEndian.Uint64(java[at+4:]))
	ours.StoreHost = r.store
	return ours
}

func TestOurRecordsEqualJavas(t *testing.T) {
	eachRecording(t, func(t *testing.T, r recording) {
		var ours []byte
		for i, body := range []string{"single", "first", "second", "one-way"} {
			java, err := message.Parse(r.pulled[len(ours):])
			require.NoError(t, err)
			assert.NoError(t, java.Verify())
			added, tail := map[string]string{"WAIT": "true"}, ""
			switch batched := i == 1 || i == 2; {
			case batched && r.four:
				tail = "\x02CLUSTER\x01DefaultCluster\x02WAIT\x01true" // the batch's own
			case r.four:
				added = map[string]string{"CLUSTER": "DefaultCluster"}
			case !batched:
				added["CLUSTER"], added["MSG_REGION"], added["TRACE_ON"] = "DefaultCluster", "DefaultRegion", "true"
			}
			properties := r.properties(t, java.Properties()[:len(java.Properties())-len(tail)], added)
			record := r.stamped(message.Record{
				Topic: "Orders", Flag: 7, QueueOffset: int64(i), LogOffset: int64(len(ours)), BornTime: r.bornTimes[i],
				Body: []byte(body + javaText), Properties: append(properties, tail...),
			}, java)
			ours = record.AppendTo(ours)
		}
		assert.Equal(t, r.pulled, ours)
	})
}

func TestOurV2RecordEqualsJavas(t *testing.T) {
	eachRecording(t, func(t *testing.T, r recording) {
		if r.four {
			assert.Nil(t, r.viewed, "4.x refuses a long topic")
			return
		}
		java, err := message.Parse(r.viewed)
		require.NoError(t, err)
		assert.Equal(t, message.MagicV2, java.Magic())
		ours := r.stamped(message.Record{
			Topic: message.RetryPrefix + strings.Repeat("g", 130), Flag: 7, LogOffset: int64(len(r.pulled)),
			BornTime: 1700000000000, ReconsumeTimes: 2, Body: []byte("long"), Properties: java.Properties(),
		}, java)
		assert.Equal(t, r.viewed, ours.AppendTo(nil))
	})
}

func TestOurBatchEqualsJavas(t *testing.T) {
	eachRecording(t, func(t *testing.T, r recording) {
		var built, again []byte
		rest := r.batch
		for _, body := range []string{"first", "second"} {
			java, after, err := message.NextItem(rest)
			require.NoError(t, err)
			rest, again = after, java.AppendTo(again)
			properties := r.properties(t, java.Properties, map[string]string{"WAIT": "true"})
			built = message.Item{Flag: 7, Body: []byte(body + javaText), Properties: properties}.AppendTo(built)
		}
		assert.Equal(t, r.batch, again)
		assert.Equal(t, r.batch, built)
	})
}

func TestOurOffsetIDsEqualJavas(t *testing.T) {
	eachRecording(t, func(t *testing.T, r recording) {
		records, err := message.DecodeAll(r.pulled)
		require.NoError(t, err)
		require.GreaterOrEqual(t, len(r.ids), 3)
		for i, java := range r.ids[:3] {
			ours := message.OffsetID{Host: r.store, LogOffset: records[i].LogOffset}
			assert.Equal(t, java, ours.String())
			parsed, err := message.ParseOffsetID(java)
			require.NoError(t, err)
			assert.Equal(t, ours, parsed)
		}
	})
}
