package access

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/goddard-mq/goddard/protocol"
)

// Vet returns a dial function for the connections on which the proxy uses its own rights. It
// hands over a connection only once the Guard makes the checks of the broker at its other end,
// which may have restarted with other settings. dial may be nil.
func (g *Guard) Vet(dial func(context.Context, string) (net.Conn, error)) func(context.Context, string) (net.Conn, error) {
	if dial == nil {
		dial = func(ctx context.Context, addr string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", addr)
		}
	}
	return func(ctx context.Context, addr string) (net.Conn, error) {
		conn, err := dial(ctx, addr)
		if err != nil {
			return nil, err
		}
		if err := g.vet(ctx, addr); err != nil {
			return nil, errors.Join(err, conn.Close())
		}
		return conn, nil
	}
}

func (g *Guard) vet(ctx context.Context, addr string) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	b, err := g.brokerAt(addr)
	if b == nil {
		return err
	}
	// Only an answer to a question that comes after the new connection says who is there.
	// Those who dial at one time share it.
	since := b.confirmations
	for b.confirmations == since || b.confirmations == since+1 && b.asking != nil {
		answered := g.ask(b, true)
		g.mu.Unlock()
		await(ctx, answered)
		g.mu.Lock()
		if err := errors.Join(ctx.Err(), g.life.Err()); err != nil {
			return err
		}
	}
	switch j := b.found.judge; {
	case b.silence != nil:
		return b.silence
	case j != nil && j.locked != nil:
		return j.locked
	case time.Now().Before(b.notBefore):
		return protocol.Errorf(protocol.ServiceNotAvailable, "the proxy has just begun to check clients for the broker at %s: try again", addr)
	}
	return nil
}
