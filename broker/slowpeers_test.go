package broker

import (
	"encoding/binary"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
)

func TestRepliesWithMessagesCostLittleWhileTheirReadersPause(t *testing.T) {
	withRig(t, keys{"mappedFileSizeCommitLog": "8388608"}, func(t *testing.T, r *rig) {
		text := strings.Repeat("large", 400_000)
		r.send("t", text, "KEYS", "k")
		requests := []*protocol.Frame{
			protocol.NewRequest(protocol.PullMessage, header.Encode(pulling("t", 0, "*")), nil),
			protocol.NewRequest(protocol.ViewMessageByID, header.Encode(&header.Offset{Offset: r.stored("t")[0].LogOffset}), nil),
			protocol.NewRequest(protocol.QueryMessage, header.Encode(&header.QueryMessage{Topic: "t", Key: "k", MaxCount: 1, EndTime: 1 << 60}), nil),
			protocol.NewRequest(protocol.PeekMessage, header.Encode(&header.Peek{PopQueue: header.PopQueue{Group: "g", Topic: "t"}, MaxCount: 1}), nil),
		}
		var paused []net.Conn
		for i := range 60 {
			conn, err := r.network.Dial(t.Context(), r.Addr())
			require.NoError(t, err)
			_, err = conn.Write(requests[i%len(requests)].AppendTo(nil))
			require.NoError(t, err)
			paused = append(paused, conn)
		}
		synctest.Wait()
		load := r.server.Load()
		assert.Less(t, load.Buffered+load.Spooled, int64(len(paused))*100<<10)

		began := time.Now()
		assert.Len(t, r.read("t"), 1)
		assert.Zero(t, time.Since(began), "they hold up nobody")
		time.Sleep(time.Minute)
		for _, conn := range paused {
			data := make([]byte, 4)
			_, err := io.ReadFull(conn, data)
			require.NoError(t, err)
			data = append(data, make([]byte, binary.BigEndian.Uint32(data))...)
			_, err = io.ReadFull(conn, data[4:])
			require.NoError(t, err)
			var resp protocol.Frame
			require.NoError(t, resp.Decode(data))
			require.NoError(t, resp.Err())
			require.True(t, bodies(t, &resp)[0] == text)
		}
	})
}
