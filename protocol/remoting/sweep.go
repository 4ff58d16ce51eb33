package remoting

import (
	"context"
	"time"
)

const sweepInterval = 250 * time.Millisecond

// sweep closes idle and stalled connections, and takes back the buffers of quiet and slow
// ones. One sweep costs less than a timer on every read and write.
func (s *Server) sweep(ctx context.Context) {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	var conns []*Conn
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		b, wall := s.budget, time.Now()
		short := shortage{
			input: b.inputIsShort(), output: b.outputIsShort() || b.spool.isShort(), handshakes: b.wantHandshake.Load() > 0,
			crowded: b.batches.isCrowded() || b.frames.isCrowded(),
		}
		conns = s.appendConns(conns[:0])
		for _, c := range conns {
			c.review(int64(wall.Sub(c.born))+1, short)
		}
		clear(conns)
	}
}

// shortage is what a server lacks at the moment.
type shortage struct {
	input, output, handshakes bool
	crowded                   bool // input buffers may soon be short
}

// review is the sweep of one connection.
func (c *Conn) review(now int64, short shortage) {
	lasted := func(since int64, span time.Duration) bool { return since != 0 && now-since >= int64(span) }
	if since := c.writingSince.Load(); lasted(since, stallGrace/6) && c.hasDrained() && c.writingSince.CompareAndSwap(since, now) {
		c.lastActive.Store(now)
	}
	arriving, grown := c.readingSince.Load(), c.grown.Load()
	switch quiet := time.Duration(now - c.lastActive.Load()); {
	case c.cfg.MaxIdle > 0 && quiet >= c.cfg.MaxIdle:
		c.Abort(ErrIdle)
	case short.input && lasted(arriving, stallGrace) && lasted(c.lastRead.Load(), stallGrace),
		(short.output || short.input && grown) && lasted(c.writingSince.Load(), stallGrace),
		short.handshakes && lasted(c.shakingSince.Load(), handshakeGrace):
		c.Abort(ErrStalled)
	case grown && (quiet >= sweepInterval || short.crowded && lasted(arriving, sweepInterval)):
		c.nudge()
	}
}

// hasDrained reports whether the peer has taken bytes from the kernel since the last call.
// A write that waits does not show that: it goes on only when much has been taken.
func (c *Conn) hasDrained() bool {
	if c.raw == nil {
		return false
	}
	before := c.inKernel
	c.inKernel = unacknowledged(c.raw)
	return c.inKernel != before
}
