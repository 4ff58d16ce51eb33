package remoting

import (
	"time"

	"github.com/goddard-mq/goddard/protocol"
)

// A Relay is the Handler of a connection that carries another's requests. It takes their
// replies as they are read, so that it can set the pace at which they are.
type Relay interface {
	Handler
	// Response takes a reply that no Call waits for, which is valid until it returns.
	Response(*protocol.Frame)
	// Pace is called between reads, when no large frame is held. It may wait.
	Pace()
}

// Pass queues a request whose reply, unless it is one-way, goes to the connection's [Relay]
// under the opaque that is returned. It never waits for the peer, and keeps nothing of req.
func (c *Conn) Pass(req *protocol.Frame) (opaque int32, err error) {
	return c.queueRequest(req, nil, req.Flag&protocol.FlagOneWay, nil)
}

// planNudge has a Relay's connection give up a grown buffer soon. A proxy has many such
// connections, and no server's sweep sees those that were dialled.
func (r *reader) planNudge(nudged bool) error {
	if nudged {
		r.nudgePlanned = false
	}
	if r.held == 0 || r.nudgePlanned {
		return nil
	}
	r.nudgePlanned = true
	return r.socket.SetReadDeadline(time.Now().Add(time.Second))
}

// Finish closes the connection once all its output has been written, and waits for that.
func (c *Conn) Finish() { c.finish() }
