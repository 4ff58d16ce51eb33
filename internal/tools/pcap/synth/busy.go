package synth

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// Busy writes the capture of a busy broker until enough returns true, and returns
// its size and its number of frames. Producers send 1 KiB messages with JSON
// headers, consumers pull eight at a time, and clients come and go.
func Busy(w io.Writer, enough func(size int64, frames int) bool) (size int64, frames int, err error) {
	const broker, clients = "10.0.0.1:10911", 8
	c, link, random := New(), Ethernet(), rand.New(rand.NewPCG(1, 2))
	c.Step = 10 * time.Microsecond
	payload := strings.Repeat(`{"item":"0123456789abcdefghijk"}`, 32)
	var conns [clients]*Conn
	var records []byte
	out := link.AppendHeader(nil)
	for n := 0; !enough(size, frames); n++ {
		call := func(conn *Conn, request, reply *protocol.Frame) {
			conn.Ask(request)
			c.Wait(time.Duration(50e3 * (1 + random.ExpFloat64()*random.ExpFloat64()*4)))
			conn.Answer(request, reply)
			conn.Segment(Client, ACK, nil)
			frames += 2
		}
		i, offset := n%clients, strconv.Itoa(n)
		if n%4096 < clients {
			if conns[i] != nil {
				conns[i].Close(Client)
			}
			conns[i] = c.Dial(fmt.Sprintf("10.0.1.%d:%d", i+1, 32768+n/4096%28000), broker)
			call(conns[i], Request(protocol.Heartbeat, fmt.Sprintf(`{"clientID":"10.0.1.%d@app","producerDataSet":[{"groupName":"shop"}]}`, i+1)), Reply(0, ""))
		}
		properties := fmt.Sprintf("KEYS\x01order-%d\x02UNIQ_KEY\x01C0A8%028X\x02WAIT\x01true\x02TAGS\x01paid\x02", n, n)
		reply := Reply(0, "", "queueId", "1", "TRACE_ON", "true", "MSG_REGION", "DefaultRegion", "msgId", fmt.Sprintf("0A00000100002A9F%016X", n), "queueOffset", offset)
		if random.IntN(2000) == 0 {
			reply = Reply(protocol.SystemBusy, "")
			c.Wait(time.Millisecond)
		}
		call(conns[i], Request(protocol.SendMessageV2, payload, "a", "shop", "b", "orders", "c", "TBW102", "d", "4", "e", "1", "f", "0",
			"g", "1772452800000", "h", "0", "i", properties, "j", "0", "k", "false", "m", "false", "n", "broker-a"), reply)
		host := netip.MustParseAddrPort(broker)
		records = (&message.Record{
			Topic: "orders", Queue: 1, QueueOffset: int64(n), LogOffset: int64(n), BornHost: host, StoreHost: host,
			Body: []byte(payload), Properties: []byte(properties),
		}).AppendTo(records)
		if i == clients-1 {
			call(conns[random.IntN(clients)], Request(protocol.PullMessage, "", "consumerGroup", "billing", "topic", "orders", "queueId", "1",
				"queueOffset", offset, "maxMsgNums", "32", "sysFlag", "1", "commitOffset", offset, "subVersion", "1772452800000"),
				Reply(0, string(records), "suggestWhichBrokerId", "0", "nextBeginOffset", offset, "maxOffset", offset, "minOffset", "0"))
			records = records[:0]
		}
		for i := range c.Packets {
			out = link.AppendPacket(out, &c.Packets[i], 0)
		}
		if _, err := w.Write(out); err != nil {
			return size, frames, err
		}
		size, out, c.Packets = size+int64(len(out)), out[:0], c.Packets[:0]
	}
	return size, frames, nil
}
