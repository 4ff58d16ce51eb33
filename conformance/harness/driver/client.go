// Package driver runs the official RocketMQ clients for the suite.
//
// Each client lives in a small program of ours that stays up between
// scenarios: the folder goclient for Go, java for Java, python for Python and
// sdks for the gRPC SDKs.
// The Go client has a process of its own too, because it keeps global state, has
// data races, and panics on a reply that it does not like. A program dials the
// address in its first argument, answers each [Request] there, and exits when
// that closes.
package driver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/protocol"
)

// A Client is a running driver program.
type Client struct {
	name    string
	dir     string
	process *oracle.Process
	conn    net.Conn
	gone    chan struct{} // closed when conn has ended

	mu      sync.Mutex
	lastID  int64
	waiting map[int64]chan Reply
}

// An Error is one that the client library gave to its application.
type Error struct {
	// Code is the server's response code, or 0 if the client tells none.
	Code protocol.Code
	Text string
}

func (e *Error) Error() string { return e.Text }

// start runs the command that program makes from the address to dial.
func start(ctx context.Context, name string, program func(addr string) oracle.Command) (*Client, error) {
	l, err := net.Listen("tcp", oracle.Node{}.Addr())
	if err != nil {
		return nil, err
	}
	defer func() { _ = l.Close() }()
	command := program(l.Addr().String())
	// A program prints this after it has dialled, so Accept does not wait.
	command.BootLine = "driver ready"
	c := &Client{name: name, dir: command.Dir, gone: make(chan struct{}), waiting: map[int64]chan Reply{}}
	if c.process, err = oracle.Start(ctx, command); err != nil {
		return nil, err
	}
	if c.conn, err = l.Accept(); err != nil {
		c.process.Kill()
		return nil, err
	}
	go c.read()
	return c, nil
}

func (c *Client) read() {
	defer close(c.gone)
	for in := json.NewDecoder(c.conn); ; {
		var reply Reply
		if in.Decode(&reply) != nil {
			return
		}
		c.mu.Lock()
		if caller, ok := c.waiting[reply.ID]; ok {
			caller <- reply
			delete(c.waiting, reply.ID)
		}
		c.mu.Unlock()
	}
}

// Name tells this program from the others of a [Set].
func (c *Client) Name() string { return c.name }

// Do sends a request and waits for its reply. A failure of the client library
// is an [*Error].
func (c *Client) Do(ctx context.Context, request Request) (Reply, error) {
	answer := make(chan Reply, 1)
	c.mu.Lock()
	c.lastID++
	request.ID = c.lastID
	c.waiting[request.ID] = answer
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.waiting, request.ID)
	}()
	// An encoder makes one Write, which a connection does not interleave.
	if err := json.NewEncoder(c.conn).Encode(request); err != nil {
		return Reply{}, fmt.Errorf("reach the %s driver: %w", c.name, err)
	}
	select {
	case reply := <-answer:
		if reply.Error != "" {
			return reply, &Error{Code: protocol.Code(reply.Code), Text: reply.Error}
		}
		return reply, nil
	case <-c.gone:
		return Reply{}, fmt.Errorf("the %s driver has ended; its log says why", c.name)
	case <-ctx.Done():
		return Reply{}, context.Cause(ctx)
	}
}

// CopyLog writes the program's output, and then the client library's log.
func (c *Client) CopyLog(w io.Writer) error {
	cppLogs, err := fs.Glob(os.DirFS(c.dir), pythonLogs+"/*.log.*")
	if err != nil {
		return err
	}
	for _, name := range append([]string{oracle.OutputLog, oracle.ClientLog}, cppLogs...) {
		text, err := os.ReadFile(filepath.Join(c.dir, filepath.FromSlash(name)))
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
		if _, err := w.Write(text); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) ended() bool {
	select {
	case <-c.gone:
		return true
	default:
		return false
	}
}

// Pause freezes the program, which then reads none of its sockets.
func (c *Client) Pause() error { return c.process.Pause() }

// Resume undoes Pause.
func (c *Client) Resume() error { return c.process.Resume() }

// End ends the program. A [Set] starts another when one is next needed.
func (c *Client) End() { c.close() }

func (c *Client) close() {
	c.process.Kill()
	_ = c.conn.Close()
	<-c.gone
}
