package remoting

import (
	"time"

	"github.com/goddard-mq/goddard/protocol"
)

// Exchange is a request that a handler has answered.
type Exchange struct {
	Request, Response protocol.Code
	OneWay, Held      bool
	// Took runs from the read that completed the request until the reply was queued.
	Took time.Duration
}

// arrival returns the stamp for the frames of a read, which is 0 if nobody observes.
func (c *Conn) arrival() int64 {
	if c.cfg.Observe == nil {
		return 0
	}
	return c.lastActive.Load()
}

func (c *Conn) observe(to Ticket, resp *protocol.Frame) {
	if to.arrived != 0 && c.cfg.Observe != nil {
		c.cfg.Observe(Exchange{to.Code, resp.Code, to.OneWay, to.Held, time.Duration(c.now() - to.arrived)})
	}
}

// Load is what a server holds now, and its limits.
type Load struct {
	Conns, MaxConns int
	MaxSlow         int // requests at work in Conn.Go
	// Buffered is the bytes of frames that are arriving and of output that is leaving, in
	// memory. Spooled is those on disk.
	Buffered, Spooled int64
	// Refused counts the connections that were closed at once, for want of room.
	Refused int64
}

// Load returns what the server holds now.
func (s *Server) Load() Load {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Load{
		Conns: len(s.conns), MaxConns: min(maxConns, peerDescriptors()), MaxSlow: slowSlots,
		Buffered: s.budget.memory(), Spooled: s.budget.spool.used.Load(), Refused: s.refused,
	}
}
