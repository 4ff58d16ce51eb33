package wire

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/internal/tools/pcap/record"
	"github.com/goddard-mq/goddard/protocol"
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
		err = r.listen(ctx, server, record.VIPBelow)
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
	server, err := r.tap.Dial(ctx, to)
	if err != nil {
		_ = client.Close()
		return
	}
	r.tap.mu.Lock()
	r.tap.conns++
	number := r.tap.conns
	r.tap.mu.Unlock()
	record.Splice(ctx, client, server, func(from record.Side, f *protocol.Frame) []byte {
		r.tap.add(Frame{Frame: f, Server: r.name, Conn: number, VIP: vip, FromServer: from == record.Server})
		if from == record.Client || r.isBroker {
			return f.Body
		}
		return record.Reroute(f.Body, r.tap.brokerRelays())
	})
}

func (t *Tap) brokerRelays() map[string]string {
	t.mu.Lock()
	defer t.mu.Unlock()
	relays := map[string]string{}
	for addr, r := range t.relays {
		if r.isBroker {
			relays[addr] = r.addr
		}
	}
	return relays
}
