package wire

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/conformance/oracle"
	"github.com/goddard-mq/goddard/protocol"
)

const (
	// Clients find a broker's VIP port by this subtraction.
	vipBelow = 2
	// dialTimeout is that of Java's client.
	dialTimeout = 3 * time.Second
)

// A relay listens on loopback in a server's stead.
type relay struct {
	tap      *Tap
	name     string
	isBroker bool
	addr     string
	port     *oracle.Port
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// NameServer returns the address of a relay to the name server at addr. In
// its replies the addresses given to [Tap.Broker] become those of their
// relays, so a client that starts here stays in view. Nothing else changes.
func (t *Tap) NameServer(name, addr string) (string, error) { return t.relay(name, addr, false) }

// Broker returns the address of a relay to both ports of the broker at addr.
func (t *Tap) Broker(name, addr string) (string, error) { return t.relay(name, addr, true) }

func (t *Tap) relay(name, addr string, isBroker bool) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return "", errors.New("the tap is closed")
	}
	if r := t.relays[addr]; r != nil {
		return r.addr, nil
	}
	server, err := netip.ParseAddrPort(addr)
	if err != nil {
		return "", err
	}
	port, err := oracle.ReservePort()
	if err != nil {
		return "", err
	}
	ctx, stop := context.WithCancel(context.Background())
	r := &relay{tap: t, name: name, isBroker: isBroker, addr: oracle.Node{Port: port.Number}.Addr(), port: port, stop: stop}
	err = r.listen(ctx, server, 0)
	if err == nil && isBroker {
		err = r.listen(ctx, server, vipBelow)
	}
	if err != nil {
		stop()
		port.Release()
		return "", err
	}
	t.relays[addr] = r
	return r.addr, nil
}

// Close ends the relays and their connections. The frames remain.
func (t *Tap) Close() {
	t.mu.Lock()
	relays := t.relays
	t.relays, t.closed = nil, true
	t.mu.Unlock()
	for _, r := range relays {
		r.stop()
		r.running.Wait()
		r.port.Release()
	}
}

func (r *relay) listen(ctx context.Context, server netip.AddrPort, below uint16) error {
	l, err := net.Listen("tcp", oracle.Node{Port: r.port.Number - int(below)}.Addr())
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = l.Close() })
	to := netip.AddrPortFrom(server.Addr(), server.Port()-below).String()
	r.running.Go(func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			r.running.Go(func() { r.carry(ctx, client, to, below != 0) })
		}
	})
	return nil
}

func (r *relay) carry(ctx context.Context, client net.Conn, to string, vip bool) {
	defer func() { _ = client.Close() }()
	server, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", to)
	if err != nil {
		return
	}
	hangUp := func() { _, _ = client.Close(), server.Close() }
	defer context.AfterFunc(ctx, hangUp)()
	r.tap.mu.Lock()
	r.tap.conns++
	like := Frame{Server: r.name, Conn: r.tap.conns, VIP: vip}
	r.tap.mu.Unlock()

	var up sync.WaitGroup
	up.Go(func() {
		r.pump(server, client, like)
		// A full close could reset the connection before the server has read
		// a client's last one-way requests.
		_ = server.(*net.TCPConn).CloseWrite()
	})
	down := like
	down.FromServer = true
	r.pump(client, server, down)
	// If it is the client that left, its last requests are still to be passed on.
	_, _ = io.Copy(io.Discard, server)
	hangUp()
	up.Wait()
}

// pump passes frames on until either side fails. From the first bytes that are
// not a frame it only copies, and leaves the judging to the peer.
func (r *relay) pump(to io.Writer, from io.Reader, like Frame) {
	in := bufio.NewReader(from)
	like.Frame = new(protocol.Frame)
	for {
		prefix, err := in.Peek(protocol.PrefixSize)
		size, malformed := protocol.Size(prefix, protocol.MaxFrame)
		if err != nil || malformed != nil {
			_, _ = in.WriteTo(to)
			return
		}
		raw := make([]byte, size)
		if n, err := io.ReadFull(in, raw); err != nil {
			_, _ = to.Write(raw[:n])
			return
		}
		if like.Decode(raw) == nil {
			r.tap.add(like)
			if like.FromServer && !r.isBroker {
				raw = r.tap.reroute(raw, len(like.Body))
			}
		}
		if _, err := to.Write(raw); err != nil {
			return
		}
	}
}

// reroute edits the body as text, so that the client still gets the server's
// own spelling of JSON.
func (t *Tap) reroute(raw []byte, bodySize int) []byte {
	head, body := raw[:len(raw)-bodySize], raw[len(raw)-bodySize:]
	t.mu.Lock()
	for addr, r := range t.relays {
		if r.isBroker {
			body = bytes.ReplaceAll(body, []byte(strconv.Quote(addr)), []byte(strconv.Quote(r.addr)))
		}
	}
	t.mu.Unlock()
	out := append(head[:len(head):len(head)], body...)
	binary.BigEndian.PutUint32(out, uint32(len(out)-4))
	return out
}
