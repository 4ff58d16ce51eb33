package wire

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/pcap/record"
)

// keptBytes limits each pcap. It keeps the start, without which nothing replays.
const keptBytes = 32 << 20

// A pcap is a capture in memory.
type pcap struct {
	*record.File
	bytes pcapBuffer
}

func newPcap() *pcap {
	p := new(pcap)
	p.File = record.NewFile(&p.bytes)
	return p
}

func (p *pcap) writeTo(w io.Writer) (err error) {
	p.Between(func() { _, err = w.Write(p.bytes) })
	return err
}

// SetApart keeps later connections to the server at addr, and to the VIP port below it, in a
// second pcap. It is for one of two clusters whose brokers and topics have the same names.
func (t *Tap) SetApart(addr string) {
	server, _ := netip.ParseAddrPort(addr)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.isApart[addr] = true
	t.isApart[netip.AddrPortFrom(server.Addr(), server.Port()-record.VIPBelow).String()] = true
}

func (t *Tap) pcapOf(addr string) *pcap {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.isApart[addr] {
		return t.apart
	}
	return t.packets
}

// Watch adds the bytes of a connection to a server to the tap's pcap.
func (t *Tap) Watch(conn net.Conn) net.Conn {
	return closingConn{t.pcapOf(conn.RemoteAddr().String()).Watch(endingConn{conn})}
}

// A pcap needs both halves of a close, or its reader takes the connection to be still open.
// So a closingConn reads once more after it has closed, and the endingConn beneath the
// recording reports that read as the end of the server's stream.
type (
	closingConn struct{ net.Conn }
	endingConn  struct{ net.Conn }
)

func (c closingConn) Close() error {
	err := c.Conn.Close()
	_, _ = c.Read(make([]byte, 1))
	return err
}

func (c closingConn) CloseWrite() error { return record.CloseWrite(c.Conn) }

func (c endingConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if errors.Is(err, net.ErrClosed) {
		err = io.EOF
	}
	return n, err
}

func (c endingConn) CloseWrite() error { return record.CloseWrite(c.Conn) }

// Dial returns a watched connection to a server. A failure is in the pcap too.
func (t *Tap) Dial(ctx context.Context, addr string) (net.Conn, error) {
	began := time.Now()
	conn, err := (&net.Dialer{Timeout: record.DialTimeout}).DialContext(ctx, "tcp", addr)
	if server, malformed := netip.ParseAddrPort(addr); err != nil && malformed == nil && ctx.Err() == nil {
		// The socket's own port is not known, so each failure gets one that the system does not hand out.
		port := uint16(1024 + t.failedDials.Add(1)%8192)
		t.pcapOf(addr).Fail(began, netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port), server.Port(), err)
	}
	if err != nil {
		return nil, err
	}
	return t.Watch(conn), nil
}

// WritePcap writes what has passed over the relays and the watched connections, except to
// the servers that were set apart.
func (t *Tap) WritePcap(w io.Writer) error { return t.packets.writeTo(w) }

// WriteApartPcap writes the rest.
func (t *Tap) WriteApartPcap(w io.Writer) error { return t.apart.writeTo(w) }

type pcapBuffer []byte

// Write refuses a packet's record at its header, so the file ends on a whole one.
func (b *pcapBuffer) Write(p []byte) (int, error) {
	const recordHeader = 16
	if len(*b) >= keptBytes && len(p) == recordHeader {
		return 0, errors.New("the pcap is full")
	}
	*b = append(*b, p...)
	return len(p), nil
}
