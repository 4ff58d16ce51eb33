package quorum

// The port that dLegerPeers gives this member.

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"path/filepath"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/raft"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// Admit decides whether a connection from an address to a local one is a member's. It may wait.
type Admit func(ctx context.Context, remote, local netip.Addr) bool

// Start has the member join its group. It owns the listener. Unless admit is nil, it serves
// only the connections that admit allows, since the protocol carries no credentials.
func (m *Member) Start(listener net.Listener, wire remoting.Config, admit Admit) {
	wire.Sign, wire.DiscardUnsent = nil, true
	wire.MaxFrame = max(wire.MaxFrame, protocol.MaxFrame) // every entry must fit, in base64
	wire.SpoolDir = filepath.Join(m.cfg.Settings.StorePathRootDir, "goddard")
	m.started = time.Now()
	m.open, m.cancel = context.WithCancel(context.Background())
	m.calls, m.pushes = remoting.NewClient(wire, nil), remoting.NewClient(wire, nil)
	m.server = remoting.NewServer(wire, func(conn *remoting.Conn) remoting.Handler { return &handler{m, conn, admit} })
	m.server.Serve(listener)
	m.running.Go(m.tick)
}

// Close leaves the group. The Leader or the Follower has stopped.
func (m *Member) Close() error {
	m.mu.Lock()
	m.closed = true
	m.mu.Unlock()
	m.cancel()
	m.server.Shutdown(m.open)
	err := errors.Join(m.calls.Close(), m.pushes.Close())
	m.running.Wait()
	return err
}

// A handler serves one connection.
type handler struct {
	*Member
	conn  *remoting.Conn
	admit Admit // nil once the connection is admitted
}

var errStranger = errors.New("it is not from a member of the group")

// Request implements remoting.Handler.
func (h *handler) Request(req *protocol.Frame) {
	if h.admit != nil && (h.conn.Err() != nil || !h.admit(h.open, h.conn.RemoteAddr().Addr(), h.conn.LocalAddr().Addr())) {
		h.conn.Abort(errStranger)
		return
	}
	h.admit = nil
	var resp *protocol.Frame
	switch req.Code {
	case dledger.PushEntries:
		resp = h.push(req)
	case dledger.SendHeartbeat:
		resp = serve(h, req, h.heartbeat)
	case dledger.RequestVote:
		resp = serve(h, req, func(m *raft.Machine, v *dledger.Vote) any { return m.Vote(v) })
	case dledger.GetMetadata:
		resp = serve(h, req, h.metadata)
	case dledger.TransferLeadership:
		h.conn.Go(req, h.transfer)
	default: // which includes the requests with which anyone could write to Java's log, or read it
		resp = remoting.NotSupported(req)
	}
	if resp != nil {
		h.conn.Reply(remoting.TicketOf(req), resp)
	}
}

// Drained implements remoting.Handler.
func (h *handler) Drained() { h.inbox.notify() }

// Closed implements remoting.Handler.
func (h *handler) Closed(error) {
	h.step(func(m *raft.Machine) {
		if h.heartbeats == h.conn {
			h.heartbeats = nil
			m.Disconnected()
		}
	})
}

// serve answers a request with one step of the machine.
func serve[Request any](h *handler, req *protocol.Frame, answer func(*raft.Machine, *Request) any) *protocol.Frame {
	var request Request
	if err := fastjson.Unmarshal(req.Body, &request); err != nil {
		return h.malformed(req, err)
	}
	var reply any
	if !h.step(func(m *raft.Machine) { reply = answer(m, &request) }) {
		reply = &dledger.Head{Term: -1, Code: dledger.DiskError}
	}
	return dledger.Reply(reply)
}

func (h *handler) malformed(req *protocol.Frame, cause error) *protocol.Frame {
	if h.warned.isDue("a malformed request") {
		h.cfg.Log.Warn("a request to the DLedger port is malformed", "peer", h.conn.RemoteAddr(), "code", int(req.Code), "cause", cause)
	}
	resp := dledger.Reply(&dledger.Head{Term: -1, Code: dledger.UnexpectedArgument})
	resp.Remark = []byte(cause.Error())
	return resp
}

func (h *handler) heartbeat(m *raft.Machine, beat *dledger.Heartbeat) any {
	reply := m.Heartbeat(beat, h.cfg.CanLead())
	if reply.Code == dledger.OK {
		h.heartbeats = h.conn
	}
	return reply
}

func (h *handler) metadata(m *raft.Machine, head *dledger.Head) any {
	if code := m.Addressed(head); code != dledger.OK {
		return new(m.Refusal(head, code))
	}
	reply := &dledger.MetadataReply{Head: dledger.Head{Group: head.Group, Leader: m.Status().Leader, Term: -1, Code: dledger.OK}, Peers: map[string]string{}}
	for _, member := range h.group.Members {
		reply.Peers[member.ID] = member.Addr
	}
	return reply
}

// push returns nil if it has left the request to the Follower.
func (h *handler) push(req *protocol.Frame) *protocol.Frame {
	push, err := dledger.DecodePush(req.Body)
	if err != nil {
		return h.malformed(req, err)
	}
	var code dledger.Code
	// Nearly every push is from the known leader, and the Follower checks it again.
	if s := h.Status(); s.Role == raft.Follower && s.Term == push.Term && s.Leader == push.Leader {
		code = dledger.OK
	} else if !h.step(func(m *raft.Machine) { code = m.Admit(push) }) {
		code = dledger.DiskError
	}
	if code == dledger.OK && !h.inbox.add(&request{push, h.conn, remoting.TicketOf(req), time.Now()}) {
		code = dledger.PushRequestIsFull
	}
	if code == dledger.OK {
		return nil
	}
	reply := push.Reply(code, h.ledger.Extent())
	if code == dledger.UnknownMember || code == dledger.UnknownGroup {
		h.step(func(m *raft.Machine) { reply = &dledger.PushReply{Head: m.Refusal(&push.Head, code)} })
	}
	return dledger.Reply(reply)
}
