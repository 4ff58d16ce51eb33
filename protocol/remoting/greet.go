package remoting

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/pires/go-proxyproto"
)

// What may come before a connection's first frame, in this order: a PROXY header,
// a TLS handshake, and the prefix of a Diversion. No frame begins as they do.
const (
	proxyV1     = "PROXY "
	proxyV1Size = 107
	proxyV2     = "\r\n\r\n\x00\r\nQUIT\n"
	proxyV2Head = len(proxyV2) + 4
	tlsRecord   = "\x16\x03"
	http2Start  = "PRI * HTTP/2"
)

// greetingTimeout limits all of that together, from its first byte.
const greetingTimeout = 10 * time.Second

// Reasons for which a connection closes before its first frame.
var (
	ErrPlainText    = errors.New("it speaks plain text, and this port serves only TLS (tls.server.mode=enforcing)")
	ErrUntrusted    = errors.New("it sent a PROXY header, and is not among trustedProxies")
	ErrSlowGreeting = errors.New("its PROXY header or TLS handshake took over " + greetingTimeout.String())

	ErrGRPC = errors.New("it is a gRPC client, and this port serves only remoting: give a 5.x SDK the address of a proxy, " +
		"which is port 8081 of mqproxy, mqbroker --enable-proxy or goddard up")

	errDiverted = errors.New("handed over to another protocol")
)

// Diversion lets another protocol share a server's ports.
type Diversion struct {
	// Prefix is what that protocol's connections begin with, inside TLS if they
	// use it. It should begin with a letter, which a frame does not.
	Prefix string
	// Take is given each such connection, with the prefix consumed, and owns it
	// from then on. It must not wait for long. RemoteAddr is the real peer.
	Take func(net.Conn)
}

// greet reads what comes before the first frame, and leaves the rest in r.buf. It
// runs before the handler exists, so it alone may set c.peer and c.stream.
func (r *reader) greet() error {
	if err := r.need(1); err != nil {
		return err
	}
	if r.buf[0] == 0 && !r.cfg.RequireTLS { // a frame, as nearly always
		return nil
	}
	c := r.Conn
	deadline := time.AfterFunc(greetingTimeout, func() { c.Abort(ErrSlowGreeting) })
	defer deadline.Stop()
	if err := r.readProxyHeader(); err != nil {
		return err
	}
	// A load balancer sends its header at once, however long its client is silent.
	if len(r.buf) == 0 {
		deadline.Stop()
		if err := r.need(1); err != nil {
			return err
		}
		deadline.Reset(greetingTimeout)
	}
	switch secure, err := r.begins(tlsRecord); {
	case err != nil:
		return err
	case secure && r.cfg.ServerTLS != nil:
		if err := r.handshake(); err != nil {
			return err
		}
	case r.cfg.RequireTLS:
		return ErrPlainText
	}
	deadline.Stop()
	if prefix := r.cfg.Divert.Prefix; prefix != "" {
		found, err := r.begins(prefix)
		if err != nil {
			return err
		}
		if found {
			r.skip(len(prefix))
			return errDiverted
		}
	}
	if found, err := r.begins(http2Start); !found {
		return err
	}
	return ErrGRPC
}

// need reads until r.buf holds n bytes, which must fit it.
func (r *reader) need(n int) error {
	for len(r.buf) < n {
		got, err := r.stream.Read(r.buf[len(r.buf):cap(r.buf)])
		if r.buf = r.buf[:len(r.buf)+got]; got > 0 {
			r.lastActive.Store(r.now())
		} else if err != nil {
			return err
		}
	}
	return nil
}

// begins reads no more than it takes to tell whether the input begins with prefix.
func (r *reader) begins(prefix string) (bool, error) {
	for {
		n := min(len(r.buf), len(prefix))
		if same := string(r.buf[:n]) == prefix[:n]; !same || n == len(prefix) {
			return same, nil
		}
		if err := r.need(n + 1); err != nil {
			return false, err
		}
	}
}

func (r *reader) skip(n int) { r.buf = r.buf[:copy(r.buf, r.buf[n:])] }

// readProxyHeader takes the peer from a PROXY header, if there is one.
func (r *reader) readProxyHeader() error {
	v1, err := r.begins(proxyV1)
	if err != nil {
		return err
	}
	if !v1 {
		if v2, err := r.begins(proxyV2); !v2 {
			return err
		}
	}
	if !slices.ContainsFunc(r.cfg.Proxies, func(p netip.Prefix) bool { return p.Contains(r.peer.Addr()) }) {
		return ErrUntrusted
	}
	size, err := r.awaitProxyHeader(v1)
	if err != nil {
		return err
	}
	h, err := proxyproto.Read(bufio.NewReaderSize(bytes.NewReader(r.buf[:size]), size))
	if err != nil {
		return fmt.Errorf("bad PROXY header: %w", err)
	}
	r.skip(size)
	// A health check, or a client that is not on TCP, stays the proxy itself.
	if source, _, ok := h.TCPAddrs(); ok && h.Command.IsProxy() {
		r.peer = addrPort(source)
	}
	return nil
}

// awaitProxyHeader reads until the header is whole, and returns its size.
func (r *reader) awaitProxyHeader(v1 bool) (int, error) {
	if v1 {
		for {
			if end := bytes.IndexByte(r.buf[:min(len(r.buf), proxyV1Size)], '\n'); end >= 0 {
				return end + 1, nil
			}
			if len(r.buf) >= proxyV1Size {
				return 0, fmt.Errorf("bad PROXY header: its line is over %d bytes", proxyV1Size)
			}
			if err := r.need(len(r.buf) + 1); err != nil {
				return 0, err
			}
		}
	}
	if err := r.need(proxyV2Head); err != nil {
		return 0, err
	}
	size := proxyV2Head + int(binary.BigEndian.Uint16(r.buf[proxyV2Head-2:]))
	if size > smallBuffer {
		return 0, fmt.Errorf("bad PROXY header: %d bytes are over the limit of %d", size, smallBuffer)
	}
	return size, r.need(size)
}

// divert hands the connection over, and makes the server forget it.
func (r *reader) divert() {
	r.close(errDiverted)
	r.work.Done()
	r.cfg.Divert.Take(&resumed{Conn: r.stream, peer: r.peer, unread: bytes.Clone(r.buf)})
}

// resumed is a connection of which some bytes were read too early.
type resumed struct {
	net.Conn
	peer   netip.AddrPort
	unread []byte
}

func (c *resumed) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.peer) }

func (c *resumed) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.unread)
	if c.unread = c.unread[n:]; len(c.unread) == 0 {
		c.unread = nil
	}
	return n, nil
}
