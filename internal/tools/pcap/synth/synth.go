// Package synth makes up captures for tests and benchmarks.
package synth

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/protocol"
)

// TCP's flags.
const (
	FIN = 0x01
	SYN = 0x02
	RST = 0x04
	ACK = 0x10
)

// The sides of a connection.
const (
	Client = 0
	Server = 1
)

// Packet is one TCP segment.
type Packet struct {
	Time     time.Time
	Src, Dst netip.AddrPort
	Seq, Ack uint32
	Flags    byte
	Payload  []byte
	Full     bool // the sender's window is closed
}

// AppendIP adds the packet from its IP header on. It has no checksums.
func (p *Packet) AppendIP(b []byte) []byte {
	be := binary.BigEndian
	if p.Src.Addr().Is4() {
		b = append(be.AppendUint16(append(b, 0x45, 0), uint16(40+len(p.Payload))), 0, 0, 0x40, 0, 64, 6, 0, 0)
	} else {
		b = append(be.AppendUint16(append(b, 0x60, 0, 0, 0), uint16(20+len(p.Payload))), 6, 64)
	}
	b, _ = p.Src.Addr().AppendBinary(b)
	b, _ = p.Dst.Addr().AppendBinary(b)
	b = be.AppendUint32(be.AppendUint32(be.AppendUint16(be.AppendUint16(b, p.Src.Port()), p.Dst.Port()), p.Seq), p.Ack)
	window := byte(0xff)
	if p.Full {
		window = 0
	}
	return append(append(b, 5<<4, p.Flags, window, window, 0, 0, 0, 0), p.Payload...)
}

// Link is a link type, and the header that each packet gets.
type Link struct {
	Type   uint32
	Header string
}

// Ethernet returns the link of Ethernet with IPv4.
func Ethernet() Link { return Link{1, "\x02\x00\x00\x00\x00\x01\x02\x00\x00\x00\x00\x02\x08\x00"} }

// AppendHeader adds the header of a pcap file.
func (l Link) AppendHeader(b []byte) []byte {
	for _, word := range []uint32{0xa1b2c3d4, 4<<16 | 2, 0, 0, 1 << 18, l.Type} {
		b = binary.LittleEndian.AppendUint32(b, word)
	}
	return b
}

// AppendPacket adds a packet's record, cut to snap bytes if that is not 0.
func (l Link) AppendPacket(b []byte, p *Packet, snap int) []byte {
	start := len(b)
	b = p.AppendIP(append(append(b, make([]byte, 16)...), l.Header...))
	length := len(b) - start - 16
	if snap > 0 {
		b = b[:start+16+min(snap, length)]
	}
	for i, word := range [...]int{int(p.Time.Unix()), p.Time.Nanosecond() / 1e3, len(b) - start - 16, length} {
		binary.LittleEndian.PutUint32(b[start+4*i:], uint32(word))
	}
	return b
}

// File returns a whole pcap file.
func (l Link) File(packets []Packet, snap int) []byte {
	b := l.AppendHeader(nil)
	for i := range packets {
		b = l.AppendPacket(b, &packets[i], snap)
	}
	return b
}

// Capture collects the packets of its connections, each a Step after the last.
type Capture struct {
	Packets []Packet
	Now     time.Time
	Step    time.Duration
}

// New returns an empty capture, which starts at noon on 2 March 2026.
func New() *Capture {
	return &Capture{Now: time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC), Step: time.Millisecond}
}

// Wait lets time pass.
func (c *Capture) Wait(d time.Duration) { c.Now = c.Now.Add(d) }

// Reader returns the capture as a pcap file of raw IP.
func (c *Capture) Reader() *bytes.Reader { return bytes.NewReader(Link{Type: 101}.File(c.Packets, 0)) }

// Conn is a connection in a Capture.
type Conn struct {
	Seq     [2]uint32 // of each side's next byte
	Full    [2]bool   // which side has no room for more bytes
	MSS     int
	capture *Capture
	ends    [2]netip.AddrPort
	opaque  int32
}

// Join returns a connection whose handshake is not in the capture, unless Open is called.
func (c *Capture) Join(client, server string) *Conn {
	ends := [2]netip.AddrPort{netip.MustParseAddrPort(client), netip.MustParseAddrPort(server)}
	return &Conn{Seq: [2]uint32{1000, 500_000}, MSS: 1448, capture: c, ends: ends}
}

// Dial returns a connection, after its handshake.
func (c *Capture) Dial(client, server string) *Conn { return c.Join(client, server).Open() }

// Refuse adds an attempt to connect that the server resets.
func (c *Capture) Refuse(client, server string) {
	conn := c.Join(client, server)
	conn.Seq[Client] = uint32(len(c.Packets)) // so that the ports can be used again
	conn.Segment(Client, SYN, nil)
	conn.Segment(Server, RST|ACK, nil)
}

// Open adds the handshake.
func (c *Conn) Open() *Conn {
	c.Segment(Client, SYN, nil)
	c.Segment(Server, SYN|ACK, nil)
	c.Segment(Client, ACK, nil)
	return c
}

// Segment adds one packet.
func (c *Conn) Segment(from int, flags byte, payload []byte) {
	to := c.capture
	to.Packets = append(to.Packets, Packet{to.Now, c.ends[from], c.ends[1-from], c.Seq[from], c.Seq[1-from], flags, payload, c.Full[from]})
	to.Wait(to.Step)
	if c.Seq[from] += uint32(len(payload)); flags&(SYN|FIN) != 0 {
		c.Seq[from]++
	}
}

// Write adds data, in segments of at most MSS bytes.
func (c *Conn) Write(from int, data []byte) {
	for part := range slices.Chunk(data, c.MSS) {
		c.Segment(from, ACK, part)
	}
}

// Ask adds a request of the client, under the next opaque.
func (c *Conn) Ask(f *protocol.Frame) *protocol.Frame {
	c.opaque++
	f.Opaque = c.opaque
	c.Write(Client, f.AppendTo(nil))
	return f
}

// Answer adds the server's reply to a request.
func (c *Conn) Answer(request, reply *protocol.Frame) {
	reply.Opaque = request.Opaque
	c.Write(Server, reply.AppendTo(nil))
}

// Call adds a request and its reply.
func (c *Conn) Call(request, reply *protocol.Frame) { c.Answer(c.Ask(request), reply) }

// Close adds a close that one side begins.
func (c *Conn) Close(by int) {
	c.Segment(by, FIN|ACK, nil)
	c.Segment(1-by, FIN|ACK, nil)
	c.Segment(by, ACK, nil)
}

// Request returns a request. The fields are keys and values in turn.
func Request(code protocol.Code, body string, fields ...string) *protocol.Frame {
	f := protocol.NewRequest(code, nil, []byte(body))
	for pair := range slices.Chunk(fields, 2) {
		f.Fields = f.Fields.With(pair[0], pair[1])
	}
	return f
}

// Reply is Request for a response.
func Reply(code protocol.Code, body string, fields ...string) *protocol.Frame {
	f := Request(code, body, fields...)
	f.Flag = protocol.FlagResponse
	return f
}
