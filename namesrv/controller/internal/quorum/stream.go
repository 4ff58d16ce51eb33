package quorum

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// Prefix begins a connection between members. No remoting frame begins so, as that
// would be a length of over 1 GiB.
const Prefix = "RAFT"

const (
	greetTimeout = 3 * time.Second
	maxGreeting  = 64 // connections that have yet to say who they are
	maxPerMember = 16 // connections from one member; its oldest gives way
)

// A hello follows Prefix. The answer is a refusal's text, or "". Each is JSON after a
// 16-bit length, and Raft's own traffic follows them.
type hello struct {
	From Identity `json:"from"`
	To   string   `json:"to"`
}

// A Stream carries Raft over the controller's remoting port.
type Stream struct {
	self     Identity
	addrs    map[string]string // by id
	open     func(ctx context.Context, addr string) (net.Conn, error)
	log      hclog.Logger
	life     context.Context // every connection closes when it ends
	end      context.CancelFunc
	greeting chan struct{}
	accepted chan net.Conn

	mu   sync.Mutex
	from map[string][]net.Conn // by id, oldest first
}

func newStream(self Identity, cfg Config, log hclog.Logger) *Stream {
	s := &Stream{
		self: self, addrs: cfg.Addrs, open: cfg.Open, log: log,
		greeting: make(chan struct{}, maxGreeting), accepted: make(chan net.Conn), from: map[string][]net.Conn{},
	}
	s.life, s.end = context.WithCancel(context.Background())
	return s
}

// A link is a connection that ends with its stream. Raft leaves its own open.
type link struct {
	net.Conn
	untie func() bool
	ended func() // may be nil
}

func (s *Stream) tie(conn net.Conn) *link {
	return &link{Conn: conn, untie: context.AfterFunc(s.life, func() { _ = conn.Close() })}
}

func (l *link) Close() error {
	l.untie()
	if l.ended != nil {
		l.ended()
	}
	return l.Conn.Close()
}

// Take owns a connection from which Prefix has been read. It does not wait.
func (s *Stream) Take(conn net.Conn) {
	select {
	case s.greeting <- struct{}{}:
	default:
		_ = conn.Close()
		return
	}
	go func() {
		defer func() { <-s.greeting }()
		l := s.tie(conn)
		if err := s.welcome(l); err != nil {
			s.log.Warn("refused a connection to the quorum", "peer", conn.RemoteAddr().String(), "cause", err)
			_ = l.Close()
			return
		}
		select {
		case s.accepted <- l:
		case <-s.life.Done():
		}
	}()
}

func (s *Stream) welcome(l *link) error {
	_ = l.SetDeadline(time.Now().Add(greetTimeout)) // a closed connection fails the read too
	var h hello
	if err := readJSON(l, &h); err != nil {
		return err
	}
	if refusal := s.self.admits(h); refusal != "" {
		return errors.Join(errors.New(refusal), writeJSON(l, "", refusal))
	}
	if err := writeJSON(l, "", ""); err != nil {
		return err
	}
	id := h.From.Self
	l.ended = func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.from[id] = slices.DeleteFunc(s.from[id], func(c net.Conn) bool { return c == l.Conn })
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.from[id] = append(s.from[id], l.Conn); len(s.from[id]) > maxPerMember {
		go s.from[id][0].Close() //nolint:errcheck // its reader sees the end; a TLS close may wait
		s.from[id] = slices.Delete(s.from[id], 0, 1)
	}
	return l.SetDeadline(time.Time{})
}

// admits returns why a caller is no member of this quorum, or "".
func (id Identity) admits(h hello) string {
	switch from := h.From; {
	case from.Format != id.Format:
		return fmt.Sprintf("the caller has format %d, and member %q has %d", from.Format, id.Self, id.Format)
	case from.Group != id.Group:
		return fmt.Sprintf("the caller is of group %.200q, and member %q of %q", from.Group, id.Self, id.Group)
	case h.To != id.Self:
		return fmt.Sprintf("the caller wants member %.200q, and has reached %q", h.To, id.Self)
	case !slices.Equal(from.Members, id.Members) || !slices.Contains(id.Members, from.Self) || from.Self == id.Self:
		return fmt.Sprintf("the caller, %.200q, does not agree with member %q that the quorum is %q", from.Self, id.Self, id.Members)
	case from.Origin != "" && id.Origin != "" && from.Origin != id.Origin:
		return fmt.Sprintf("members %q and %q were made by imports of different state", from.Self, id.Self)
	}
	return ""
}

// Dial implements raft.StreamLayer.
func (s *Stream) Dial(member raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(s.life, timeout)
	defer cancel()
	addr := s.addrs[string(member)]
	conn, err := s.open(ctx, addr)
	if err != nil {
		return nil, err
	}
	l := s.tie(conn)
	_ = l.SetDeadline(time.Now().Add(timeout)) // a closed connection fails the write too
	var refusal string
	if err = writeJSON(l, Prefix, hello{s.self, string(member)}); err == nil {
		err = readJSON(l, &refusal)
	}
	switch {
	case err != nil:
		err = fmt.Errorf("%s does not answer as a Goddard controller, and a Java one can't join this quorum: %w", addr, err)
	case refusal != "":
		err = fmt.Errorf("%s refuses: %.500s", addr, refusal)
	default:
		return l, l.SetDeadline(time.Time{})
	}
	_ = l.Close()
	return nil, err
}

// Accept implements raft.StreamLayer.
func (s *Stream) Accept() (net.Conn, error) {
	select {
	case conn := <-s.accepted:
		return conn, nil
	case <-s.life.Done():
		return nil, net.ErrClosed
	}
}

// Close implements raft.StreamLayer.
func (s *Stream) Close() error {
	s.end()
	return nil
}

// Addr implements raft.StreamLayer.
func (s *Stream) Addr() net.Addr { return memberAddr(s.self.Self) }

type memberAddr string

func (memberAddr) Network() string  { return "raft" }
func (a memberAddr) String() string { return string(a) }

// writeJSON takes a value that is far below 64 KiB.
func writeJSON(w io.Writer, prefix string, v any) error {
	text, err := json.Marshal(v)
	if err == nil {
		_, err = w.Write(append(binary.BigEndian.AppendUint16([]byte(prefix), uint16(len(text))), text...))
	}
	return err
}

func readJSON(r io.Reader, v any) error {
	var size uint16
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return err
	}
	text := make([]byte, size)
	if _, err := io.ReadFull(r, text); err != nil {
		return err
	}
	return json.Unmarshal(text, v)
}
