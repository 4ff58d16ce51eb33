package remoting

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"time"
)

const (
	// maxHandshakes is how many a server has under way. More wait for their turn,
	// and then those that have taken handshakeGrace are closed.
	maxHandshakes  = 256
	handshakeGrace = 2 * time.Second
)

// handshake answers the TLS handshake that r.buf begins.
func (r *reader) handshake() error {
	turns := r.budget.handshakes
	if !turns.TryAcquire(1) {
		r.budget.wantHandshake.Add(1)
		err := turns.Acquire(r.reading, 1)
		r.budget.wantHandshake.Add(-1)
		if err != nil {
			return err
		}
	}
	defer turns.Release(1)
	r.shakingSince.Store(r.now())
	defer r.shakingSince.Store(0)

	config, err := r.cfg.ServerTLS()
	if err == nil {
		under := &cipherText{Conn: &resumed{Conn: r.socket, peer: r.peer, unread: bytes.Clone(r.buf)}}
		secure := tls.Server(under, config)
		r.buf, r.stream = r.buf[:0], batchingTLS{secure, under}
		err = secure.Handshake()
	}
	if err != nil {
		return fmt.Errorf("TLS handshake: %w", err)
	}
	return nil
}

// Open returns a stream to addr, inside TLS if ClientTLS is set. It is the other
// end of a [Diversion]: write the prefix first.
func (c Config) Open(ctx context.Context, addr string) (net.Conn, error) {
	c = c.withDefaults()
	_, stream, err := c.open(ctx, addr)
	return stream, err
}

func (c *Config) open(ctx context.Context, addr string) (socket, stream net.Conn, err error) {
	if c.ClientTLS == nil {
		socket, err = c.dial(ctx, addr)
		return socket, socket, err
	}
	config, err := c.ClientTLS()
	if err != nil {
		return nil, nil, err
	}
	if config.ServerName == "" {
		config = config.Clone()
		config.ServerName, _, _ = net.SplitHostPort(addr) // Dial names a bad address
	}
	if socket, err = c.dial(ctx, addr); err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, greetingTimeout)
	defer cancel()
	under := &cipherText{Conn: socket}
	secure := tls.Client(under, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		return nil, nil, fmt.Errorf("TLS handshake with %s: %w", addr, err)
	}
	return socket, batchingTLS{secure, under}, nil
}

// batchingTLS is a TLS connection whose Read returns every record that has arrived,
// not one, so that requests which came together are still handled as a batch.
type batchingTLS struct {
	*tls.Conn
	under *cipherText
}

func (s batchingTLS) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if err != nil {
		return n, err
	}
	s.under.dry = true
	// A real error is kept by TLS, and comes again with the next Read.
	for more := 0; err == nil && n < len(p); n += more {
		more, err = s.Conn.Read(p[n:])
	}
	s.under.dry = false
	return n, nil
}

// cipherText is the socket under TLS. While dry it times out instead of reading,
// which TLS survives.
type cipherText struct {
	net.Conn
	dry bool
}

func (c *cipherText) Read(p []byte) (int, error) {
	if c.dry {
		return 0, os.ErrDeadlineExceeded
	}
	return c.Conn.Read(p)
}
