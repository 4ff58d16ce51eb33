package remoting

import (
	"context"
	"sync"

	"github.com/goddard-mq/goddard/protocol"
)

// Dial opens a connection. accept returns the handler of the server's requests;
// if it is nil they are answered as not supported.
func Dial(ctx context.Context, addr string, cfg Config, accept func(*Conn) Handler) (*Conn, error) {
	cfg = cfg.withDefaults()
	socket, stream, err := cfg.open(ctx, addr)
	if err != nil {
		return nil, err
	}
	c := newConn(&cfg, socket, newBudget(nil))
	c.stream = stream
	go c.serve(accept)
	return c, nil
}

// Client keeps one connection for each address that it is asked to call, and
// dials again when that is lost.
type Client struct {
	cfg    Config
	accept func(*Conn) Handler

	mu    sync.Mutex
	conns map[string]*Conn // nil once closed
}

// NewClient returns a client without connections. accept is as for Dial.
func NewClient(cfg Config, accept func(*Conn) Handler) *Client {
	return &Client{cfg: cfg, accept: accept, conns: map[string]*Conn{}}
}

// Call is Conn.Call on the connection to addr.
func (cl *Client) Call(ctx context.Context, addr string, req *protocol.Frame) (*protocol.Frame, error) {
	c, err := cl.Conn(ctx, addr)
	if err != nil {
		return nil, err
	}
	return c.Call(ctx, req)
}

// Notify is Conn.Notify on the connection to addr. ctx limits the dialling.
func (cl *Client) Notify(ctx context.Context, addr string, req *protocol.Frame) error {
	c, err := cl.Conn(ctx, addr)
	if err != nil {
		return err
	}
	return c.Notify(req)
}

// Conn returns the connection to addr, dialling if there is none.
func (cl *Client) Conn(ctx context.Context, addr string) (*Conn, error) {
	if c, err := cl.keep(addr, nil); c != nil || err != nil {
		return c, err
	}
	fresh, err := Dial(ctx, addr, cl.cfg, cl.accept)
	if err != nil {
		return nil, err
	}
	c, err := cl.keep(addr, fresh)
	if c != fresh {
		fresh.Abort(ErrClosed)
	}
	return c, err
}

// keep returns the open connection to addr. If there is none, fresh becomes it.
func (cl *Client) keep(addr string, fresh *Conn) (*Conn, error) {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	if cl.conns == nil {
		return nil, ErrClosed
	}
	if c := cl.conns[addr]; c != nil && c.Err() == nil {
		return c, nil
	}
	if fresh != nil {
		cl.conns[addr] = fresh
		context.AfterFunc(fresh.open, func() {
			cl.mu.Lock()
			defer cl.mu.Unlock()
			if cl.conns[addr] == fresh {
				delete(cl.conns, addr)
			}
		})
	}
	return fresh, nil
}

// Close closes every connection.
func (cl *Client) Close() error {
	cl.mu.Lock()
	conns := cl.conns
	cl.conns = nil
	cl.mu.Unlock()
	for _, c := range conns {
		c.Abort(ErrClosed)
	}
	return nil
}
