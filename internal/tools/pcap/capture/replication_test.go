package capture

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/tools/pcap/synth"
	"github.com/goddard-mq/goddard/protocol/ha"
	"github.com/goddard-mq/goddard/protocol/message"
)

// logOf returns n records of 197 bytes, as they lie in a log from that offset.
func logOf(offset int64, n int) (log []byte) {
	host := netip.MustParseAddrPort(broker)
	for i := range n {
		log = (&message.Record{
			Topic: "orders", QueueOffset: int64(i), LogOffset: offset + int64(len(log)), BornHost: host, StoreHost: host, Body: make([]byte, 100),
		}).AppendTo(log)
	}
	return log
}

func replicate(conn *synth.Conn, stream ha.Stream, piece int) {
	offset := int64(5 << 30)
	conn.Write(synth.Client, (&ha.Frame{Stream: stream, Kind: ha.Report, Offset: offset}).AppendTo(nil))
	for data := range slices.Chunk(logOf(offset, 10), piece) {
		conn.Write(synth.Server, (&ha.Frame{Stream: stream, Kind: ha.Transfer, Offset: offset, Data: data}).AppendTo(nil))
		offset += int64(len(data))
		conn.Write(synth.Client, (&ha.Frame{Stream: stream, Kind: ha.Report, Offset: offset}).AppendTo(nil))
	}
}

func replicated(events []*Event) (offsets []int64) {
	for _, e := range events {
		for _, record := range e.Records {
			offsets = append(offsets, record.QueueOffset())
		}
	}
	return offsets
}

func TestRecordsAreFoundWhereverTransfersSplitThem(t *testing.T) {
	for stream, want := range map[ha.Stream]Protocol{ha.Classic: ClassicHA, ha.Controller: ControllerHA} {
		for _, piece := range []int{1, 7, 36, 196, 197, 500, 5000} {
			c := synth.New()
			replicate(c.Join("10.0.0.2:1000", "10.0.0.1:2000"), stream, piece)
			events := read(t, c)
			assert.Equal(t, "> opened "+string(want)+" 10.0.0.1:2000", outline(events)[0])
			assert.Len(t, frames(events), len(events)-1)
			assert.Equal(t, []int64{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, replicated(events), piece)
		}
	}
}

func TestReplicationResumes(t *testing.T) {
	for _, stream := range []ha.Stream{ha.Classic, ha.Controller} {
		c := synth.New()
		replicate(c.Join(client, broker), stream, 500)
		all := c.Packets
		c.Packets = slices.Delete(slices.Clone(all), 3, 4) // the log's bytes 500 to 999
		assert.Equal(t, []int64{0, 1, 6, 7, 8, 9}, replicated(read(t, c)))
		c.Packets = all[1:] // the stream is known only by the report after the first transfer
		assert.Equal(t, []int64{3, 4, 5, 6, 7, 8, 9}, replicated(read(t, c)))
	}
}

func TestJavasControllerStream(t *testing.T) {
	events := drain(t, open(t, nil, "../testdata/controller.pcap.gz"))
	lines := outline(events)
	assert.Equal(t, []string{
		"> opened controller-mode replication 127.0.0.1:10912", "> HA_HELLO 0 with 0", "< HA_HANDSHAKE 0 with 0", "> HA_REPORT 0 with 0",
	}, lines[:4])
	assert.EqualValues(t, 2, events[1].HA.BrokerID)
	assert.Equal(t, []ha.Epoch{{Number: 1}}, events[2].HA.Epochs)
	i := slices.Index(lines, "< HA_TRANSFER 0 with 1")
	require.Positive(t, i)
	assert.Equal(t, "replicated", string(events[i].Records[0].Body()))
	assert.Equal(t, events[i].Size-36, events[i].HA.Confirmed)
	assert.Equal(t, events[i].Size-36, events[i+1].HA.Offset)
	assert.Len(t, frames(events), len(events)-1)
}

func TestJavasClassicStream(t *testing.T) {
	var end, records int64
	for _, e := range drain(t, open(t, nil, "../testdata/tour.pcap.gz")) {
		if e.Conn.Protocol != ClassicHA || e.Kind == Opened {
			continue
		}
		require.Equal(t, Replication, e.Kind, outline([]*Event{e}))
		if e.FromClient {
			assert.LessOrEqual(t, e.HA.Offset, end)
			continue
		}
		require.Equal(t, end, e.HA.Offset)
		end += int64(len(e.HA.Data))
		for _, record := range e.Records {
			require.NoError(t, record.Verify())
			require.Equal(t, records, record.LogOffset())
			records += int64(len(record))
		}
	}
	assert.Positive(t, end)
	assert.Equal(t, end, records)
}
