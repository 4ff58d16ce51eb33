package capture

import (
	"net/netip"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/ha"
	"github.com/goddard-mq/goddard/protocol/message"
)

// Kind is what an Event tells of.
type Kind uint8

// The kinds of event.
const (
	// Opened comes first for each connection, once its protocol is recognised.
	Opened Kind = iota + 1
	// Closed comes last, unless the connection outlasts the capture. FromClient
	// says who closed it, and Why how. The other side took Lasted to follow.
	Closed
	// Frame is a whole remoting frame.
	Frame
	// Partial is a remoting frame whose header is whole, but whose Body is only
	// what came before the first missing byte. Why says what became of the rest.
	Partial
	// Replication is a frame between a master and its slave, which is the client.
	Replication
	// Gap stands for Size bytes that were sent and are not in the capture.
	Gap
	// Skipped stands for Size bytes that are in the capture and are no frame.
	Skipped
	// Unanswered says that no reply to Request will be reported, and Why.
	Unanswered
	// DialFailed is the only event of a connection that was never made, which has
	// no Protocol. Why is Refused or NoAnswer.
	DialFailed
	// Stalled says that one side had no room for more bytes during Lasted, and so
	// was not reading. It comes when that ends.
	Stalled
	// CallPart is a request, a reply or a command of gRPC. If Why is set, it says
	// what became of the rest.
	CallPart
	// GoAway is a side's notice that its gRPC connection will take no more calls.
	GoAway
	// TelemetryReset says that a side has reset a Telemetry stream on which no reply was due.
	TelemetryReset
)

// Reason says why bytes were not decoded, a request went unanswered or a
// connection ended. It reads as the end of a sentence.
type Reason string

// The reasons.
const (
	Lost       Reason = "packets are missing from the capture"
	SnapLength Reason = "the snap length cut packets short"
	MidStream  Reason = "the capture began inside a frame"
	Malformed  Reason = "not a valid frame"
	OverLimit  Reason = "a limit on memory was reached"
	CaptureEnd Reason = "the capture ended"
	Finished   Reason = "the connection was closed"
	Reset      Reason = "the connection was reset"
	Reused     Reason = "a new connection took the same ports"
	Repeated   Reason = "a later request took the same opaque"
	TimedOut   Reason = "no reply came in 5 minutes"
	Refused    Reason = "nothing listens there, or a firewall rejects it"
	NoAnswer   Reason = "nothing answered"
	Encrypted  Reason = "encrypted with TLS"

	// Of gRPC.
	MidMessage   Reason = "the capture began inside a gRPC message"
	UnknownCall  Reason = "a gRPC call whose path is not in the capture, and which looks like none of RocketMQ's"
	OtherService Reason = "HTTP/2, but not RocketMQ's gRPC service"
	CallReset    Reason = "the call was reset"
	CutShort     Reason = "the call ended inside a message"
	EndedEarly   Reason = "the server ended the call first"
)

// Protocol is what a connection carries.
type Protocol string

// The protocols that are recognised. Connections of any other are only counted.
const (
	Remoting     Protocol = "remoting"
	ClassicHA    Protocol = "replication"
	ControllerHA Protocol = "controller-mode replication"
	TLS          Protocol = "TLS"
	GRPC         Protocol = "gRPC"
)

// Advice says where to capture instead, for a protocol that cannot be decoded.
func (p Protocol) Advice() string {
	if p != TLS {
		return ""
	}
	return "TLS cannot be decoded: capture behind whatever ends the TLS, or run one client with TLS off, " +
		"which servers accept unless tls.server.mode is enforcing. Most gRPC SDKs have TLS on by default"
}

// Conn is a TCP connection. It does not change once it has been reported.
type Conn struct {
	ID             int // from 1, in the order of recognition
	Client, Server netip.AddrPort
	Protocol       Protocol
	Start          time.Time // of its first captured packet
	// MidStream says that the capture lacks the handshake. Who the client is was
	// then inferred from the first frame and the ports.
	MidStream bool
	// Origin is the real client, if a PROXY protocol header names one.
	Origin netip.AddrPort
}

// Event is one thing that happened on a connection. It owns its memory, and the
// reader never changes it after handing it out, so it may be kept.
type Event struct {
	Kind       Kind
	FromClient bool
	Time       time.Time // when the last byte arrived
	Conn       *Conn
	// Number counts the events of kinds Frame, Partial, Replication and CallPart from 1.
	Number int64
	Size   int64 // in bytes on the wire

	Frame *protocol.Frame // of a Frame or a Partial
	// DLedger is the frame's body, if it is of that protocol.
	DLedger *DLedger
	Call    *Call // of a CallPart
	// Request is the earlier Frame, Partial or CallPart that a reply answers, or that is
	// Unanswered. It is nil for a reply whose request was not captured.
	Request *Event

	HA      *ha.Frame      // of a Replication
	Records []message.View // the stored records whose last byte is in HA

	// Dropped says of an Unanswered request that its receiver ended the connection or the call.
	Dropped bool
	// Graceful says of a GoAway that it names no error.
	Graceful bool

	Lasted time.Duration // of a Closed, a DialFailed or a Stalled

	Why    Reason
	Detail string // more on Why; it may quote the capture

	order int64 // settles ties in time
	kept  int   // bytes of Frame that were captured
}

// Src returns the sender's address.
func (e *Event) Src() netip.AddrPort {
	if e.FromClient {
		return e.Conn.Client
	}
	return e.Conn.Server
}

// Dst returns the receiver's address.
func (e *Event) Dst() netip.AddrPort {
	if e.FromClient {
		return e.Conn.Server
	}
	return e.Conn.Client
}

// IsReply reports whether the event is a reply, of either protocol.
func (e *Event) IsReply() bool {
	return e.Frame != nil && e.Frame.IsResponse() || e.Call != nil && e.Call.Reply
}

// AwaitsReply reports whether the event is a request that is not one-way.
func (e *Event) AwaitsReply() bool {
	return !e.IsReply() && (e.Frame != nil && !e.Frame.IsOneWay() || e.Call != nil && !e.Call.OneWay)
}

// Latency returns the time since Request, or 0 without one.
func (e *Event) Latency() time.Duration {
	if e.Request == nil {
		return 0
	}
	return e.Time.Sub(e.Request.Time)
}

// Before reports whether e comes before other in the reader's order.
func (e *Event) Before(other *Event) bool {
	if c := e.Time.Compare(other.Time); c != 0 {
		return c < 0
	}
	return e.order < other.order
}

// weight is about how much memory the event holds.
func (e *Event) weight() int {
	const event, field = 400, 48
	switch {
	case e.Frame != nil:
		return event + e.kept + field*len(e.Frame.Fields) + e.DLedger.weight()
	case e.Call != nil:
		return event + e.Call.weight()
	case e.HA != nil:
		n := event + int(e.Size)
		for _, record := range e.Records {
			n += len(record)
		}
		return n
	}
	return event
}
