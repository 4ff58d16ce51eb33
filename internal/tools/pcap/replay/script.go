package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/netip"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/record"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
)

// maxMemory limits the frames that a replay holds, each counted with frameOverhead.
const maxMemory, frameOverhead = 2 << 30, 1024

// A script is all that can be known of a replay before it starts.
type script struct {
	began, ended time.Time
	conns        []*conn
	servers      []*server
	// exchanges are in the order of their requests. A client's hanging up is one too.
	exchanges []*exchange
	// registers says that brokers' registrations are replayed, to name servers alone.
	registers bool
	// orphans counts replies whose requests were not captured.
	orphans int
	// betweenMembers counts the frames of DLedger groups, which are not replayed.
	betweenMembers int
	// callParts counts the requests and replies of gRPC, which are not replayed.
	callParts   int
	failedDials []failedDial

	queues  map[queueKey]*queue
	changes map[subject][]change // in the order of their requests
	steps   []step

	presences map[presenceKey]*presence
}

// A conn is a captured connection.
type conn struct {
	*capture.Conn
	server *server
	vip    bool
	lossy  bool
	// hasDLedger and hasOther say what kinds of frames it carries. A controller's port takes both.
	hasDLedger, hasOther bool
	// calls are the server's own requests.
	calls []*exchange
	// beats holds the last heartbeat of each group on the connection.
	beats map[string]string
	// registrants are the brokers that registered over it.
	registrants []*server
	// aliases are the client's address as the broker saw it, from behind a proxy.
	aliases map[string]bool

	link *link
}

// mainAddr is the address that the connection goes to or, for a VIP port, its broker's main one.
func (c *conn) mainAddr() string {
	if c.vip {
		return netip.AddrPortFrom(c.Server.Addr(), c.Server.Port()+record.VIPBelow).String()
	}
	return c.Server.String()
}

// An exchange is a request and its reply, or with neither, a connection's end.
type exchange struct {
	conn           *conn
	request, reply *capture.Event
	// first and last place the request and the reply among the capture's events.
	// Without a reply they are equal, as began and ended are. A client's hanging up
	// lasts until the server has closed its end too.
	first, last  int64
	began, ended time.Time

	topic, group string
	queue        *queue
	stored       *stored // what a send added to queue
	beat         *body.Heartbeat
	reads        []subject
	writes       []change
	// misplaced says that no order of the sends gives this reader what it saw.
	misplaced bool
	// arrival is where the message that it had the broker relay was found.
	arrival *arrival
	// committed is what the outcome of a transaction added to the log, if a pull has shown that.
	committed *stored
	// appeared are the topics that its reply is the first to show, which no request created.
	appeared []subject

	// dropped says of a connection's end that the server closed it.
	dropped bool
	// postponed says of a connection's end that the replay hangs up later than the client did.
	postponed bool
	// staged says that the replay has added the exchange to those of the capture.
	staged bool
	// excuse sets the reply aside, and skip says why the request is not replayed.
	excuse *excuse
	skip   string

	flight *flight
}

func (x *exchange) isHangUp() bool   { return x.request == nil }
func (x *exchange) fromServer() bool { return x.request != nil && !x.request.FromClient }

// code is that of a client's request, or 0.
func (x *exchange) code() protocol.Code {
	if x.isHangUp() || x.fromServer() {
		return 0
	}
	return x.request.Frame.Code
}

func (x *exchange) field(key string) string { return x.request.Frame.Fields.Get(key) }

// answered reports whether the capture has a reply with that code.
func (x *exchange) answered(code protocol.Code) bool {
	return x.reply != nil && x.reply.Frame.Code == code
}

// readScript reads a capture and plans its replay.
func readScript(ctx context.Context, events iter.Seq2[*capture.Event, error]) (*script, error) {
	s := &script{queues: map[queueKey]*queue{}, changes: map[subject][]change{}, presences: map[presenceKey]*presence{}}
	if err := s.load(ctx, events); err != nil {
		return nil, err
	}
	s.findServers()
	for _, x := range s.exchanges {
		x.describe()
	}
	s.followMasters()
	s.findRefusals()
	s.findOutages()
	s.findStalls()
	s.findEarlierState()
	s.findPresences()
	s.fillQueues()
	s.findChanges()
	s.order()
	return s, nil
}

func (s *script) load(ctx context.Context, events iter.Seq2[*capture.Event, error]) error {
	conns, waiting := map[*capture.Conn]*conn{}, map[*capture.Event]*exchange{}
	var position, memory int64
	var times []time.Time // of each position, from 1
	for e, err := range events {
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		if e.Kind == capture.DialFailed && len(s.failedDials) < maxFailedDials {
			s.failedDials = append(s.failedDials, failedDial{e.Conn.Server, position, e.Time})
		}
		if e.Call != nil {
			s.callParts++
		}
		if e.Conn.Protocol != capture.Remoting {
			continue
		}
		if position++; position == 1 {
			s.began = e.Time
		}
		s.ended, times = e.Time, append(times, e.Time)
		c := conns[e.Conn]
		if c == nil {
			c = &conn{Conn: e.Conn, beats: map[string]string{}, aliases: map[string]bool{}}
			conns[e.Conn], s.conns = c, append(s.conns, c)
		}
		x := &exchange{conn: c, first: position, last: position, began: e.Time, ended: e.Time}
		if isBetweenMembers(e) {
			c.hasDLedger = true
			s.betweenMembers++
			continue
		}
		c.hasOther = c.hasOther || e.Frame != nil
		c.lossy = c.lossy || e.Kind == capture.Gap || e.Kind == capture.Partial
		switch {
		case e.Kind == capture.Closed:
			x.dropped = !e.FromClient && (e.Why == capture.Finished || e.Why == capture.Reset)
			if e.FromClient {
				x.began = e.Time.Add(-e.Lasted)
			}
			s.exchanges = append(s.exchanges, x)
		case e.Frame == nil:
			continue
		case !e.Frame.IsResponse():
			x.request, waiting[e], s.exchanges = e, x, append(s.exchanges, x)
			if !e.FromClient {
				c.calls = append(c.calls, x)
			}
		case waiting[e.Request] == nil:
			s.orphans++
		default:
			x = waiting[e.Request]
			x.reply, x.last, x.ended = e, position, e.Time
			delete(waiting, e.Request)
		}
		if memory += e.Size + frameOverhead; memory > maxMemory {
			return fmt.Errorf("a replay holds at most %d GiB of frames, which this capture passes at %s: cut it short, as with editcap -B",
				maxMemory>>30, e.Time.Format(time.DateTime))
		}
	}
	s.dropDLedgerConns()
	s.backdateHangUps(times)
	if s.callParts > 0 && len(s.exchanges) == 0 {
		return errors.New("the capture has only gRPC calls, and a replay sends only the remoting protocol: " +
			"capture between the proxy and the brokers, with the proxy in cluster mode")
	}
	return nil
}

// A moment is a client's request, or the reply to it.
type moment struct {
	*exchange
	isReply bool
}

// inOrder returns the clients' requests and their replies as they came in the capture.
func (s *script) inOrder() (all []moment) {
	for _, x := range s.exchanges {
		if x.code() != 0 {
			all = append(all, moment{x, false})
		}
		if x.code() != 0 && x.reply != nil {
			all = append(all, moment{x, true})
		}
	}
	event := func(m moment) int64 {
		if m.isReply {
			return m.last
		}
		return m.first
	}
	slices.SortStableFunc(all, func(a, b moment) int { return cmp.Compare(event(a), event(b)) })
	return all
}

func number(f *protocol.Frame, key string) (int64, bool) {
	value, _ := f.Fields.Lookup(key)
	return protocol.ParseInt(value)
}
