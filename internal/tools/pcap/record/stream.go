package record

import (
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
)

// segmentSize is under the window, so that Wireshark never sees that full.
const segmentSize, window = 32 << 10, 65535

// A Side is one end of a connection.
type Side int

// The client is the end that dialled.
const (
	Client Side = iota
	Server
)

// A Stream writes one TCP connection as a perfect network would have carried it.
type Stream struct {
	file *File
	ends [2]netip.AddrPort
	// The rest is guarded by file.mu.
	next   [2]uint32
	closed [2]bool
	buffer gopacket.SerializeBuffer
}

func (f *File) newStream(client, server netip.AddrPort) *Stream {
	return &Stream{
		file: f, ends: [2]netip.AddrPort{client, server},
		next: [2]uint32{rand.Uint32(), rand.Uint32()}, buffer: gopacket.NewSerializeBuffer(),
	}
}

// Fail writes a dial that has just failed with err. A refusal is the server's
// reset, and any other failure is the client's own. If the server's name did not
// resolve, its address is written as 0.0.0.0.
func (f *File) Fail(began time.Time, client netip.AddrPort, port uint16, err error) {
	server := netip.AddrPortFrom(netip.IPv4Unspecified(), port)
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Addr != nil {
		server = addrPort(op.Addr)
	}
	s := f.newStream(client, server)
	f.mu.Lock()
	defer f.mu.Unlock()
	s.segment(began, Client, layers.TCP{SYN: true}, nil)
	if errors.Is(err, syscall.ECONNREFUSED) {
		s.segment(time.Now(), Server, layers.TCP{RST: true, ACK: true}, nil)
	} else {
		s.segment(time.Now(), Client, layers.TCP{RST: true}, nil)
	}
}

// Open writes the handshake of a connection.
func (f *File) Open(at time.Time, client, server netip.AddrPort) *Stream {
	s := f.newStream(client, server)
	f.mu.Lock()
	defer f.mu.Unlock()
	s.segment(at, Client, layers.TCP{SYN: true}, nil)
	s.segment(at, Server, layers.TCP{SYN: true, ACK: true}, nil)
	s.segment(at, Client, layers.TCP{ACK: true}, nil)
	return s
}

// Send writes bytes that one side sent.
func (s *Stream) Send(at time.Time, from Side, data []byte) {
	s.file.mu.Lock()
	defer s.file.mu.Unlock()
	if s.closed[from] {
		return
	}
	for part := range slices.Chunk(data, segmentSize) {
		s.segment(at, from, layers.TCP{ACK: true, PSH: true}, part)
		if len(data) > segmentSize {
			s.segment(at, 1-from, layers.TCP{ACK: true}, nil)
		}
	}
}

// Close writes that one side has no more to send. Only the first call counts.
func (s *Stream) Close(at time.Time, by Side) {
	s.file.mu.Lock()
	defer s.file.mu.Unlock()
	if !s.closed[by] {
		s.closed[by] = true
		s.segment(at, by, layers.TCP{ACK: true, FIN: true}, nil)
		s.segment(at, 1-by, layers.TCP{ACK: true}, nil)
	}
}

// reset writes that the server broke the connection off.
func (s *Stream) reset(at time.Time) {
	s.file.mu.Lock()
	defer s.file.mu.Unlock()
	if !s.closed[Server] {
		s.closed = [2]bool{true, true}
		s.segment(at, Server, layers.TCP{ACK: true, RST: true}, nil)
	}
}

func (s *Stream) segment(at time.Time, from Side, tcp layers.TCP, data []byte) {
	src, dst := s.ends[from], s.ends[1-from]
	tcp.SrcPort, tcp.DstPort, tcp.Window = layers.TCPPort(src.Port()), layers.TCPPort(dst.Port()), window
	tcp.Seq = s.next[from]
	if tcp.ACK {
		tcp.Ack = s.next[1-from]
	}
	s.next[from] += uint32(len(data))
	if tcp.SYN || tcp.FIN {
		s.next[from]++
	}
	var ip interface {
		gopacket.NetworkLayer
		gopacket.SerializableLayer
	}
	if a, b := src.Addr().Unmap(), dst.Addr().Unmap(); a.Is4() && b.Is4() {
		ip = &layers.IPv4{Version: 4, TTL: 64, Flags: layers.IPv4DontFragment, Protocol: layers.IPProtocolTCP, SrcIP: a.AsSlice(), DstIP: b.AsSlice()}
	} else {
		a, b := a.As16(), b.As16()
		ip = &layers.IPv6{Version: 6, HopLimit: 64, NextHeader: layers.IPProtocolTCP, SrcIP: a[:], DstIP: b[:]}
	}
	options := gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}
	if s.file.check(errors.Join(tcp.SetNetworkLayerForChecksum(ip), gopacket.SerializeLayers(s.buffer, options, ip, &tcp, gopacket.Payload(data)))) {
		s.file.put(at, s.buffer.Bytes(), len(s.buffer.Bytes()))
	}
}

// Watch records all that passes over a connection which this process dialled.
// Bytes are recorded before they leave, so an effect never precedes its cause.
func (f *File) Watch(conn net.Conn) net.Conn {
	return &watched{Conn: conn, stream: f.Open(time.Now(), addrPort(conn.LocalAddr()), addrPort(conn.RemoteAddr()))}
}

func addrPort(addr net.Addr) netip.AddrPort {
	parsed, _ := netip.ParseAddrPort(addr.String())
	return parsed
}

type watched struct {
	net.Conn
	stream *Stream
	broken atomic.Bool // a write found that the server had gone
}

func (w *watched) Read(b []byte) (int, error) {
	n, err := w.Conn.Read(b)
	w.stream.Send(time.Now(), Server, b[:n])
	switch {
	case errors.Is(err, syscall.ECONNRESET), err != nil && w.broken.Load():
		w.stream.reset(time.Now())
	case errors.Is(err, io.EOF):
		w.stream.Close(time.Now(), Server)
	}
	return n, err
}

func (w *watched) Write(b []byte) (int, error) {
	w.stream.Send(time.Now(), Client, b)
	n, err := w.Conn.Write(b)
	if errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) {
		w.broken.Store(true)
	}
	return n, err
}

// leave records the client's close. After a failed write that is only the effect of the
// server's, which Read records once it has had the server's last bytes.
func (w *watched) leave() {
	if !w.broken.Load() {
		w.stream.Close(time.Now(), Client)
	}
}

func (w *watched) CloseWrite() error {
	w.leave()
	return CloseWrite(w.Conn)
}

func (w *watched) Close() error {
	if w.broken.Load() {
		w.stream.reset(time.Now())
	}
	w.stream.Close(time.Now(), Client)
	return w.Conn.Close()
}

// CloseWrite tells the peer that no more will be sent, and goes on reading if
// the connection is of a kind that can.
func CloseWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}
