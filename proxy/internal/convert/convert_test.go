package convert

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/inflate"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

var peer = netip.MustParseAddrPort("10.0.0.1:5000")

// Whatever is stored can be sent to a consumer.
func FuzzDeliver(f *testing.F) {
	f.Add([]byte("KEYS\x01a  b\x02TIMER_DELIVER_MS\x01-5\x02\xff\x01\xfe"), []byte{0x1f, 0x8b, 8}, int32(1), int64(1)<<62)
	f.Fuzz(func(t *testing.T, properties, content []byte, flag int32, bornTime int64) {
		m := Deliver(&message.Record{Properties: properties, Body: content, SysFlag: message.SysFlag(flag), BornTime: bornTime, BornHost: peer, StoreHost: peer}, "T", new(inflate.Inflater))
		_, err := proto.Marshal(m)
		require.NoError(t, err)
		require.True(t, m.SystemProperties.BornTimestamp.IsValid())
		require.NotEmpty(t, m.SystemProperties.MessageId)
	})
}

// No text of a producer's becomes another property, and what is accepted comes back.
func FuzzCheck(f *testing.F) {
	seed, err := proto.Marshal(&messaging.Message{
		Body: []byte("x"), UserProperties: map[string]string{"a": "b"}, SystemProperties: &messaging.SystemProperties{MessageId: "1", Tag: new("t"), Keys: []string{"k"}},
	})
	require.NoError(f, err)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, encoded []byte) {
		m := new(messaging.Message)
		if proto.Unmarshal(encoded, m) != nil {
			return
		}
		m.Topic = &messaging.Resource{Name: "T"}
		sent, err := Check(conf.DefaultProxy(), m, peer)
		if err != nil {
			require.ErrorAs(t, err, new(*messaging.Error))
			return
		}
		got := Deliver(&message.Record{Properties: sent.Properties, Body: sent.Body, SysFlag: sent.SysFlag, BornHost: peer, StoreHost: peer}, "T", new(inflate.Inflater))
		require.Equal(t, m.SystemProperties.MessageId, got.SystemProperties.MessageId)
		require.Equal(t, m.SystemProperties.GetTag(), got.SystemProperties.GetTag())
		require.Equal(t, sent.Type, got.SystemProperties.MessageType)
		for name, value := range got.UserProperties {
			if name != propMessageGroup && name != propTraceContext && name != propImmunity {
				require.Equal(t, m.UserProperties[name], value)
			}
		}
	})
}

func TestDelayLevelsNeverDeliverEarly(t *testing.T) {
	cfg := conf.DefaultProxy()
	cfg.DelayLevels = []time.Duration{time.Second, time.Minute, time.Hour}
	check := func(wait time.Duration) (Sent, error) {
		system := &messaging.SystemProperties{MessageId: "1", DeliveryTimestamp: timestamppb.New(time.Now().Add(wait))}
		return Check(cfg, &messaging.Message{Body: []byte("x"), SystemProperties: system}, peer)
	}
	sent, err := check(30 * time.Second)
	require.NoError(t, err)
	require.Equal(t, "2", string(sent.Properties.Get(message.PropDelayLevel)))
	_, err = check(2 * time.Hour)
	require.ErrorContains(t, err, "messageDelayLevel")
}
