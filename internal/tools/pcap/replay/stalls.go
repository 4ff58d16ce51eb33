package replay

import (
	"cmp"
	"fmt"
	"time"

	"github.com/goddard-mq/goddard/protocol"
)

// A stall is a time in which a reply on a connection was overdue, as
// when the network is cut. The capture then does not show what the broker received, or
// when it gave the client up.
type stall struct {
	conn *conn
	period
}

// stallTime is how long most clients wait for a reply.
const stallTime = 3 * time.Second

func (s *script) findStalls() {
	closed := map[*conn]time.Time{}
	for _, x := range s.exchanges {
		if x.isHangUp() && !x.staged {
			closed[x.conn] = x.ended
		}
	}
	replied, latest := map[*conn]time.Time{}, map[*conn]*stall{}
	for _, m := range s.inOrder() {
		c := m.conn
		if m.isReply {
			replied[c] = m.ended
			continue
		}
		from, to, allowed := cmp.Or(replied[c], m.began), m.ended, stallTime
		if m.reply == nil {
			to = cmp.Or(closed[c], s.ended)
		}
		if m.mayWait() { // A broker notices that one has run out only every few seconds.
			allowed += holdTime(m.request.Frame) + 5*time.Second
		}
		// Brokers answer neither an outcome that decides nothing, nor some that they refuse.
		if m.request.Frame.IsOneWay() || m.code() == protocol.EndTransaction || to.Sub(m.began) <= allowed {
			continue
		}
		if latest[c] == nil || latest[c].to.Before(from) {
			latest[c] = &stall{c, period{from, to}}
			c.server.stalls = append(c.server.stalls, latest[c])
		}
		if to.After(latest[c].to) {
			latest[c].to = to
		}
	}
}

// stalledMember returns why a group's state on a broker is not known between two times.
func (p *player) stalledMember(b *server, group string, from, to time.Time) string {
	for _, s := range b.stalls {
		if p.told[s.conn.heartbeatOf(group)] && s.from.Before(to) && s.to.Add(lag).After(from) {
			return fmt.Sprintf("the capture does not show what reached the broker over the stalled connection c%d", s.conn.ID)
		}
	}
	return ""
}

// stalled covers a group's members during a stall, and its offsets until they are committed again.
// A broker that missed the connection's end keeps its member until that expires.
func (p *player) stalled(d mismatch) string {
	switch code := d.code(); {
	case (code == protocol.GetConsumerListByGroup || code == protocol.GetConsumerConnectionList) && d.captureLacks():
		return p.stalledMember(d.conn.server, d.group, d.began, d.ended)
	case (code == protocol.GetConsumerListByGroup || code == protocol.GetConsumerConnectionList) && d.replayLacks():
		return p.stalledMember(d.conn.server, d.group, d.began.Add(-defaultExpiry), d.ended)
	case isPull(code) && d.Path == "code" && d.answered(protocol.SubscriptionNotExist): // the subscription went with the member
		return p.stalledMember(d.conn.server, d.group, d.began, d.ended)
	case code == protocol.QueryConsumerOffset && d.isAbout(offsets) && p.committed[d.commit()] != nil:
		return p.stalledMember(d.conn.server, d.group, p.committed[d.commit()].began, d.ended)
	}
	return ""
}
