package capture

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/tools/pcap/synth"
)

func oneCall(server string) []string {
	return []string{"> opened remoting " + server, "> GET_ROUTEINFO_BY_TOPIC", "< SUCCESS to GET_ROUTEINFO_BY_TOPIC", "> closed: " + string(Finished)}
}

func TestLinkTypes(t *testing.T) {
	zeros := func(n int) string { return strings.Repeat("\x00", n) }
	for _, ip := range []struct{ client, server, kind string }{{client, broker, "\x08\x00"}, {"[fd00::2]:40000", "[fd00::1]:7", "\x86\xdd"}} {
		// An outer IPv4 header, whose length 0 stands for the rest of the packet.
		outer := func(protocol string) string { return "\x45" + zeros(8) + protocol + zeros(10) }
		for name, link := range map[string]synth.Link{
			"ethernet": {Type: 1, Header: zeros(12) + ip.kind},
			"vlan":     {Type: 1, Header: zeros(12) + "\x81\x00\x00\x07" + ip.kind},
			"qinq":     {Type: 1, Header: zeros(12) + "\x88\xa8\x00\x01\x81\x00\x00\x07" + ip.kind},
			"null":     {Type: 0, Header: "\x1e\x00\x00\x00"},
			"loop":     {Type: 108, Header: "\x00\x00\x00\x02"},
			"raw":      {Type: 101},
			"sll":      {Type: 113, Header: zeros(14) + ip.kind},
			"sll2":     {Type: 276, Header: ip.kind + zeros(18)},
			"ipip":     {Type: 101, Header: outer("\x04")},
			"vxlan":    {Type: 101, Header: outer("\x11") + "\x00\x01\x12\xb5" + zeros(24) + ip.kind},
		} {
			file := link.File(exchange(ip.client, ip.server, 1).Packets, 0)
			assert.Equal(t, oneCall(ip.server), outline(drain(t, open(t, bytes.NewReader(file)))), name)
		}
	}
}

// pcapng puts the packets on two interfaces in turn: SLL2 in nanoseconds, and Ethernet in microseconds.
func pcapng(order binary.AppendByteOrder, packets []synth.Packet) (file []byte) {
	block := func(kind uint32, body []byte) {
		body = append(body, make([]byte, -len(body)&3)...)
		size := uint32(12 + len(body))
		file = order.AppendUint32(append(order.AppendUint32(order.AppendUint32(file, kind), size), body...), size)
	}
	block(0x0A0D0D0A, append(order.AppendUint16(order.AppendUint32(nil, 0x1A2B3C4D), 1), make([]byte, 10)...))
	block(1, append(order.AppendUint16(order.AppendUint16(append(order.AppendUint16(nil, 276), make([]byte, 6)...), 9), 1), 9))
	block(0xBAD, []byte("a block that we do not know"))
	block(1, append(order.AppendUint16(nil, 1), make([]byte, 6)...))
	for i, p := range packets {
		data, ticks := p.AppendIP([]byte(synth.Ethernet().Header)), p.Time.UnixMicro()
		if i%2 == 0 {
			data, ticks = p.AppendIP(append([]byte{8}, make([]byte, 19)...)), p.Time.UnixNano()
		}
		var body []byte
		for _, word := range []int64{int64(i % 2), ticks >> 32, ticks, int64(len(data)), int64(len(data))} {
			body = order.AppendUint32(body, uint32(word))
		}
		block(6, append(body, data...))
	}
	return file
}

func zipped(data []byte) []byte {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write(data)
	_ = w.Close()
	return b.Bytes()
}

func formats(packets []synth.Packet) map[string][]byte {
	return map[string][]byte{
		"pcap":       synth.Ethernet().File(packets, 0),
		"pcap.gz":    zipped(synth.Ethernet().File(packets, 0)),
		"pcapng":     pcapng(binary.LittleEndian, packets),
		"big-endian": pcapng(binary.BigEndian, packets),
		"pcapng.gz":  zipped(pcapng(binary.LittleEndian, packets)),
	}
}

func TestFormats(t *testing.T) {
	c := exchange(client, broker, 1)
	for name, file := range formats(c.Packets) {
		for _, r := range []*Reader{open(t, iotest.OneByteReader(bytes.NewReader(file))), open(t, nil, save(t, file))} {
			events := drain(t, r)
			require.Equal(t, oneCall(broker), outline(events), name)
			assert.Equal(t, c.Packets[3].Time, events[1].Time, name)
			assert.Equal(t, time.Millisecond, events[2].Latency(), name)
			assert.Empty(t, r.Stats().Notes(), name)
			done, _ := r.Progress()
			assert.EqualValues(t, len(file), done, name)
		}
	}
}

func TestFileThatIsCutOff(t *testing.T) {
	c := exchange(client, broker, 300)
	whole := frames(read(t, c))
	for name, file := range formats(c.Packets) {
		r := open(t, bytes.NewReader(file[:len(file)*2/3|1]))
		got := frames(drain(t, r))
		assert.Greater(t, len(got), 100, name)
		assert.Equal(t, whole[:len(got)], got, name)
		assert.Regexp(t, `^standard input is cut off inside packet \d+$`, strings.Join(r.Stats().Warnings, "\n"), name)
	}
}

func TestDamagedFile(t *testing.T) {
	for _, file := range [][]byte{formats(exchange(client, broker, 1).Packets)["pcap"], formats(exchange(client, broker, 1).Packets)["pcapng"]} {
		r := open(t, bytes.NewReader(append(file, bytes.Repeat([]byte{0xfd}, 64)...)))
		assert.Equal(t, oneCall(broker), outline(drain(t, r)))
		assert.Contains(t, r.Stats().Warnings[0], "is damaged at packet 9, and the rest was not read")
	}
}

func TestRotatedFilesInAnyOrder(t *testing.T) {
	c := exchange(client, broker, 100)
	var paths []string
	for part := range slices.Chunk(c.Packets, 2) { // more files than may be open at once
		paths = append(paths, save(t, synth.Ethernet().File(part, 0)))
	}
	slices.Reverse(paths)
	paths = append(paths, save(t, synth.Ethernet().File(nil, 0)))
	assert.Equal(t, outline(read(t, c)), outline(drain(t, open(t, nil, paths...))))
}

func TestTwoHostsSawOneConnection(t *testing.T) {
	c := exchange(client, broker, 20)
	for _, skew := range []time.Duration{0, 300 * time.Microsecond, 30 * time.Millisecond, 3 * time.Second, -3 * time.Second} {
		here, there := slices.Delete(slices.Clone(c.Packets), 10, 12), slices.Clone(c.Packets)
		for i := range there {
			there[i].Time = there[i].Time.Add(skew)
		}
		r := open(t, nil, save(t, synth.Ethernet().File(here, 0)), save(t, pcapng(binary.LittleEndian, there)))
		assert.Equal(t, outline(read(t, c)), outline(drain(t, r)), skew)
		assert.Positive(t, r.Stats().Repeated)
	}
}

func TestNotACapture(t *testing.T) {
	for content, want := range map[string]string{
		"":                               "it is empty",
		"12:00:00.1 IP 10.0.0.2 > 10.0.": "it is text that starts with \"12:00:00.1 IP 10.0.0.2 >\"; tcpdump writes a capture only with -w",
		"\x7fELF\x02\x01":                "it starts with 7f 45 4c 46 02 01",
		"\x28\xb5\x2f\xfd\x00":           "it is compressed with zstd",
		"\xd4\xc3\xb2\xa1\x02":           "it ends inside the file header",
		"\x1f\x8b\x00":                   "its gzip header is damaged",
		string(zipped([]byte("hello"))):  "it is text",
	} {
		path := save(t, []byte(content))
		_, err := Open(nil, path)
		require.ErrorIs(t, err, ErrNotCapture)
		assert.Contains(t, err.Error(), path+": not a pcap or pcapng capture: "+want)
	}
	_, err := Open(nil, t.TempDir())
	assert.ErrorContains(t, err, "directory")
	_, err = Open(strings.NewReader(""), "-", "-")
	assert.ErrorContains(t, err, "only once")
}

func lastError(r *Reader) error {
	for {
		if _, err := r.Next(); err != nil {
			return err
		}
	}
}

func TestAReadErrorIsNoEnd(t *testing.T) {
	assert.ErrorIs(t, lastError(open(t, io.MultiReader(exchange(client, broker, 1).Reader(), iotest.ErrReader(io.ErrClosedPipe)))), io.ErrClosedPipe)
}

func TestNoTraffic(t *testing.T) {
	talk := func(text string) []byte {
		c := synth.New()
		c.Dial(client, broker).Write(synth.Client, []byte(text))
		return synth.Ethernet().File(c.Packets, 0)
	}
	packets := exchange(client, broker, 1).Packets
	for want, file := range map[string][]byte{
		"it has no packets":                    synth.Ethernet().File(nil, 0),
		"packets: 4, TCP connections: 1$":      talk("GET / HTTP/1.1\r\n\r\n"),
		"TCP connections: 1$":                  talk("\x00\x00\x00\x26\x00\x00\x00\x22" + `{"json":"of some other protocol!"}`),
		"capture behind whatever ends the TLS": talk("\x16\x03\x01\x00\x00"),
		"None has a call of RocketMQ's":        talk("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"),
		"cut 2 of the packets short.*-s 0":     synth.Ethernet().File(packets, 96),
		`link type that cannot be read \(127`:  synth.Link{Type: 127}.File(packets, 0),
	} {
		err := lastError(open(t, bytes.NewReader(file)))
		require.ErrorIs(t, err, ErrNoTraffic)
		assert.Regexp(t, want, err.Error())
	}
}

func FuzzFile(f *testing.F) {
	for _, file := range formats(exchange(client, broker, 1).Packets) {
		f.Add(file)
	}
	f.Add(synth.Link{Type: 101}.File(exchange("[::2]:1", "[::1]:2", 1).Packets, 70))
	f.Fuzz(func(t *testing.T, file []byte) {
		if r, err := Open(bytes.NewReader(file), "-"); err == nil {
			_ = lastError(r)
			require.Equal(t, [3]int{}, [3]int{r.held, r.buffered, r.pending})
		}
	})
}
