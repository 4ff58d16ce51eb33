package diagnose

import (
	"bytes"
	"fmt"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/cause"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/display"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/traffic"
)

// commitTime is how long a broker may take to apply a commit that gets no reply.
const commitTime = time.Second

// A direction is one way in which an offset jumps.
type direction uint8

const (
	pastUnread  direction = iota // the client moved past messages that it was not given
	pastDeleted                  // the broker moved it past messages that are gone
	pastTheEnd                   // the broker moved it back, as the queue is shorter
	forgotten                    // the broker gave out an older offset than it was given
)

type jumpKey struct {
	direction    direction
	group, topic string
}

// A jump is the first of a group's jumps in one topic, and the sum of them all.
type jump struct {
	count           int
	offsets         int64
	queue, from, to int64
	before, after   mark
	peer            *peer
}

func (g *progress) jumped(d direction, key queueKey, j jump) {
	known, isNew := g.jumps.about(jumpKey{d, key.group, key.topic})
	if isNew {
		*known = j
		known.queue = key.queue
	}
	known.count++
	known.offsets += max(j.to-j.from, j.from-j.to)
}

// skipped takes a pull or a commit beyond what the group was given.
func (g *progress) skipped(e *capture.Event, p *peer, key queueKey, q *position, to int64) {
	if p.styles[key.group] == ownOffsets { // its program chooses where to go on
		return
	}
	// Only a queue that is being read shows that the capture has the group's deliveries.
	if q.reader != nil && !q.reader.lossy && !p.lossy && !g.wasReset(key.group, e.Time) {
		g.jumped(pastUnread, key, jump{from: q.served, to: to, before: q.servedBy, after: at(e), peer: p})
	}
}

// moved takes a broker's reply that a pull's offset lies outside the queue.
func (g *progress) moved(e *capture.Event, p *peer, key queueKey, q *position, to int64) {
	from := traffic.Number(e.Request.Frame, "queueOffset")
	j := jump{from: from, to: to, before: at(e.Request), after: at(e), peer: p}
	switch {
	case bytes.Contains(e.Frame.Remark, []byte("OFFSET_RESET")):
		*g.resets.use(key.group) = e.Time
	case g.wasReset(key.group, e.Time):
	// A new group that wants everything asks for offset 0 too.
	case from < traffic.Number(e.Frame, "minOffset") && (from > 0 || q.stored == 0 || q.commit.offset == 0 && !q.commit.implied):
		g.jumped(pastDeleted, key, j)
	// A pull consumer may ask for any offset, so only the group's own counts.
	case from > traffic.Number(e.Frame, "maxOffset") && (p.styles[key.group] == sharedPush || q.stored == from):
		j.to = traffic.Number(e.Frame, "maxOffset")
		g.jumped(pastTheEnd, key, j)
	}
}

// checkRewound takes a broker's word on a group's offset.
func (g *progress) checkRewound(e *capture.Event, p *peer, key queueKey, q *position, offset int64) {
	c := q.commit
	// A commit counts only if the broker was heard after it, since it may have gone into a broken connection.
	if offset < c.offset && c.peer.toClient > c.first.frame && e.Request.Time.Sub(c.first.time) > commitTime && !g.wasReset(key.group, c.last.time) {
		g.jumped(forgotten, key, jump{from: c.offset, to: offset, before: c.first, after: at(e), peer: p})
		q.commit = commit{offset: unknown}
	}
}

func (j *jump) cause(key jumpKey) cause.Cause {
	group, topic, client, broker := display.Word(key.group), display.Word(key.topic), j.peer.name(), j.peer.conn.Server
	var c cause.Cause
	var evidence string
	switch key.direction {
	case pastUnread:
		c = cause.Skipped(group, topic)
		evidence = fmt.Sprintf("The group had been given queue %d on %s up to offset %d (#%d), and %s then went on from offset %d (#%d).",
			j.queue, broker, j.from, j.before.frame, client, j.to, j.after.frame)
	case pastDeleted:
		c = cause.Expired(group, topic)
		evidence = fmt.Sprintf("%s asked for offset %d of queue %d (#%d), and %s moved it on to offset %d, where the queue now begins (#%d).",
			client, j.from, j.queue, j.before.frame, broker, j.to, j.after.frame)
	case pastTheEnd:
		c = cause.Shortened(group, topic)
		evidence = fmt.Sprintf("%s asked for offset %d of queue %d (#%d), and %s answered that the queue ends at %d (#%d).",
			client, j.from, j.queue, j.before.frame, broker, j.to, j.after.frame)
	case forgotten:
		c = cause.Rewound(group, topic)
		evidence = fmt.Sprintf("The group committed offset %d of queue %d (#%d), and %s later told %s to resume at %d (#%d). No reset is in the capture.",
			j.from, j.queue, j.before.frame, broker, client, j.to, j.after.frame)
	}
	return with(c, j.count, []int64{j.before.frame, j.after.frame}, "%s In all, that concerns %s.", evidence, display.Plural(j.offsets, "offset"))
}
