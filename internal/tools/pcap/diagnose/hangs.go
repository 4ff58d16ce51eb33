package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/cause"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/display"
)

// A push consumer commits the offset of the oldest message that its listener has not
// finished. It hangs if it goes on stating that offset for these times.
const (
	// hangAfterDelivery counts if the message's delivery is in the capture.
	hangAfterDelivery = 20 * time.Second
	// hangBehindPulls counts if it is not, and the consumer has pulled further. That is longer than a
	// long poll, at whose end a consumer commits past the messages that its filter passed over.
	hangBehindPulls = 30 * time.Second
	// hangWithoutPulls counts if the consumer pulls other queues but not this one, as it does once
	// thousands of messages wait behind the one that hangs.
	hangWithoutPulls = 45 * time.Second
)

type hang struct {
	commit   commit
	lasted   time.Duration
	message  delivery // with no reply if it was delivered before the capture
	served   int64
	unpulled bool
	ended    mark // the commit that passed it
}

func (g *progress) checkHang(key queueKey, q *position) {
	c := q.commit
	style := c.peer.styles[key.group]
	if c.count < 2 || style == ownOffsets || c.last.time.Sub(c.first.time) < hangAfterDelivery/2 || g.wasReset(key.group, c.first.time) {
		return
	}
	h := hang{commit: c, served: q.served, message: delivery{offset: c.offset}}
	since, limit := c.first.time, hangBehindPulls
	switch {
	case len(q.held) > 0 && (q.held[0].offset == c.offset || c.implied || q.held[0].from <= c.offset):
		h.message, limit = q.held[0], hangAfterDelivery
		since = later(since, h.message.reply.time)
		if c.isFirst { // nothing shows that the offset was any lower before
			since = h.message.reply.time
		}
	case q.served > c.offset && q.behind.isSet() && !c.implied:
		since = later(since, q.behind.time)
	case style == sharedPush && !c.peer.lossy && q.pulled.time.Before(c.first.time) && c.last.time.Sub(c.peer.lastPull) < hangBehindPulls:
		h.unpulled, limit = true, hangWithoutPulls
	default:
		return
	}
	h.lasted = c.last.time.Sub(since)
	if h.lasted < limit {
		return
	}
	if worst, _ := g.hangs.about(key); h.lasted > worst.lasted {
		*worst = h
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// movedOn takes the commit that replaces a queue's last one.
func (g *progress) movedOn(key queueKey, q *position, e *capture.Event, offset int64) {
	if h := g.hangs.values[key]; h != nil && h.commit.first == q.commit.first && offset > h.message.offset {
		h.ended = at(e)
	}
}

// hangCauses gives one cause for each client and group, since a listener that blocks all its threads holds every queue up.
func (g *progress) hangCauses() (causes []cause.Cause) {
	type consumer struct{ client, group string }
	var consumers []consumer
	queues := map[consumer][]queueKey{}
	for key, h := range g.hangs.all() {
		if h.commit.peer.onlyOwnOffsets() {
			continue
		}
		c := consumer{h.commit.peer.name(), key.group}
		if queues[c] == nil {
			consumers = append(consumers, c)
		}
		queues[c] = append(queues[c], key)
	}
	for _, c := range consumers {
		longest := slices.MaxFunc(queues[c], func(a, b queueKey) int { return cmp.Compare(g.hangs.values[a].lasted, g.hangs.values[b].lasted) })
		found := g.hangs.values[longest].cause(longest)
		found.Count = len(queues[c])
		if found.Count > 1 {
			found.Evidence += " It also hangs in " + display.Plural(found.Count-1, "other queue") + "."
		}
		causes = append(causes, found)
	}
	return causes
}

func (h *hang) cause(key queueKey) cause.Cause {
	c := h.commit
	evidence := fmt.Sprintf("%s was given the message %s at offset %d in #%d, and %s later it still had not committed past it (#%d).",
		c.peer.name(), h.message.label, h.message.offset, h.message.reply.frame, display.Duration(h.lasted), c.last.frame)
	frames := []int64{h.message.reply.frame, c.last.frame, h.ended.frame}
	if !h.message.reply.isSet() {
		frames[0] = c.first.frame
		evidence = fmt.Sprintf("%s commits offset %d for %s, from #%d to #%d. The delivery of that message is not in the capture, "+
			"but `mqadmin queryMsgByOffset` shows it.", c.peer.name(), c.offset, display.Duration(h.lasted), c.first.frame, c.last.frame)
	}
	if h.unpulled {
		evidence += " It has stopped pulling this queue, and still pulls others."
	} else if h.served > h.message.offset+1 {
		evidence += fmt.Sprintf(" It has pulled up to offset %d.", h.served)
	}
	if h.ended.isSet() {
		evidence += fmt.Sprintf(" It moved on in #%d.", h.ended.frame)
	}
	queue := fmt.Sprintf("queue %d of topic %s", key.queue, display.Word(key.topic))
	return with(cause.Hung(display.Word(key.group), queue), 1, frames, "%s The broker is %s.", evidence, c.peer.conn.Server)
}
