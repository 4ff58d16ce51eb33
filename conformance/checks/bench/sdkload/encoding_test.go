package sdkload

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/protobuf/proto"

	"github.com/goddard-mq/goddard/protocol/messaging"
)

// The sizes are those in a capture of rocketmq-client-java 5.1.0, whose HEADERS frames have five more bytes for a priority.
func TestHeadersAreAsLongAsTheJavaSDKs(t *testing.T) {
	m, now := newMetadata("localhost@9402@0@jtzvuvmac", false), time.Unix(1_800_000_000, 0)
	assert.Len(t, m.appendBlock(nil, "QueryRoute", now, requestTimeout), 387-5)
	assert.Len(t, m.appendBlock(nil, "Telemetry", now, forever), 117-5)
	assert.Len(t, m.appendBlock(nil, "SendMessage", now.Add(time.Second), requestTimeout), 137-5)
	assert.Len(t, m.appendBlock(nil, "SendMessage", now.Add(time.Second), requestTimeout), 70-5)
}

func TestHeadersSurviveEvictionFromAnyTable(t *testing.T) {
	for _, capacity := range []int{defaultTableSize, 1024, 64, 0} {
		m, decoder := newMetadata("me", true), hpack.NewDecoder(defaultTableSize, nil)
		for i := range 300 {
			if i == 5 {
				m.resize(capacity)
			}
			method, now := []string{"Heartbeat", "QueryRoute", "AckMessage"}[i/40%3], time.Unix(1_800_000_000+int64(i/7), 0).UTC()
			fields, err := decoder.DecodeFull(m.appendBlock(nil, method, now, requestTimeout))
			require.NoError(t, err)
			var text strings.Builder
			for _, f := range fields {
				text.WriteString(f.Name + "=" + f.Value + " ")
			}
			require.Regexp(t, `^:authority=IPAuthority :path=`+messaging.Path(method)+` :method=POST :scheme=https content-type=application/grpc `+
				`te=trailers user-agent=grpc-java-netty/1.50.0 x-mq-language=JAVA x-mq-protocol=v2 x-mq-client-version=5.1.0 `+
				`x-mq-date-time=`+now.Format("20060102T150405Z")+` x-mq-request-id=`+string(m.requestID.value)+
				` x-mq-client-id=me x-mq-namespace= grpc-accept-encoding=gzip grpc-timeout=\d{8}u $`, text.String())
		}
	}
}

func FuzzFieldAgreesWithProto(f *testing.F) {
	f.Add(encode(&messaging.Message{Body: []byte("body"), SystemProperties: &messaging.SystemProperties{MessageId: "id", ReceiptHandle: proto.String("0 1")}}))
	f.Add([]byte{0x22, 0xff})
	f.Fuzz(func(t *testing.T, data []byte) {
		field(data, messageBody)
		var m messaging.Message
		if (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, &m) != nil {
			return
		}
		data = encode(&m) // with each field once, as a server writes it
		system := field(data, messageSystem)
		assert.Equal(t, string(m.Body), string(field(data, messageBody)))
		assert.Equal(t, m.SystemProperties.GetMessageId(), string(field(system, systemMessageID)))
		assert.Equal(t, m.SystemProperties.GetReceiptHandle(), string(field(system, systemHandle)))
	})
}
