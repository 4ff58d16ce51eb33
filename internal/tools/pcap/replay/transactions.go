package replay

import (
	"regexp"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/compare"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// A broker checks open transactions on a timer, and each check names a new copy of
// the half message. So checks are matched by the message's unique key, and their
// number proves nothing while the transaction is open.

type halfKey struct {
	server *server
	key    string
}

// A half is a transaction that the replay has begun.
type half struct {
	// logOffset and queueOffset are those of a copy in the replay.
	logOffset, queueOffset string
	// decided is when the replay sent its outcome, and decider the request that had it.
	decided time.Time
	decider *exchange
}

// noteTime is how long Java 5 may hold an outcome before it writes it down.
const noteTime = 3*time.Second + lag

// checkTime is the longest usual time between a broker's rounds of checks.
const checkTime = time.Minute + lag

// leavesOpen reports whether a request is an outcome that decides nothing, which no broker answers.
func (x *exchange) leavesOpen() bool {
	return x.code() == protocol.EndTransaction && x.field("commitOrRollback") == "0"
}

// noteHalf follows the transactions through a request that has been played.
func (p *player) noteHalf(x *exchange, got *protocol.Frame) {
	if x.code() == protocol.EndTransaction {
		if h := p.halfOf(x.conn.server, x.request.Frame); h != nil && h.decider == nil && !x.leavesOpen() {
			h.decided, h.decider = time.Now(), x
		}
		return
	}
	if x.stored == nil || !x.stored.deferred || got == nil {
		return
	}
	properties := x.sentProperties()[0]
	if id, err := message.ParseOffsetID(got.Fields.Get("msgId")); err == nil && string(properties.Get(message.PropTransaction)) == "true" {
		p.halves[halfKey{x.conn.server, string(properties.Get(message.PropUniqKey))}] = &half{
			logOffset: formatInt(id.LogOffset), queueOffset: got.Fields.Get("queueOffset"),
		}
	}
}

// halfOf returns the transaction that a check or an outcome is about, or nil.
func (p *player) halfOf(s *server, f *protocol.Frame) *half {
	if id := f.Fields.Get("msgId"); id != "" {
		return p.halves[halfKey{s, id}]
	}
	return nil
}

// nameHalf makes an outcome name a copy that the replay has, if the captured one has no counterpart.
func (p *player) nameHalf(x *exchange, request *protocol.Frame) {
	h := p.halfOf(x.conn.server, request)
	if _, known := x.conn.server.comparer.Lookup(compare.LogOffset, x.field("commitLogOffset")); h != nil && !known {
		request.Fields = request.Fields.With("commitLogOffset", h.logOffset).With("tranStateTableOffset", h.queueOffset)
	}
}

// capturedCheckCause returns why the replay's broker may not make a check.
func (p *player) capturedCheckCause(x *exchange) (Cause, string) {
	switch h := p.halfOf(x.conn.server, x.request.Frame); {
	case h == nil:
		return EarlierState, "it asks about a message that the replay has not stored"
	case p.unresumed != nil && x.began.Sub(p.unresumed.ended) < checkTime:
		return Consequence, "only one side carried out " + p.unresumed.String()
	case h.decider != nil && x.began.Sub(h.decider.ended) < noteTime:
		return Race, "it raced with " + h.decider.String()
	case !x.conn.hasJoined(p, x.request.Frame):
		return EarlierState, "it goes to a producer whose heartbeat came before the capture"
	}
	return "", ""
}

// hasJoined reports whether the replay's broker can know a connection for a producer of a check's group.
func (c *conn) hasJoined(p *player, check *protocol.Frame) bool {
	v, err := message.Parse(check.Body)
	return err != nil || p.told[c.heartbeatOf(string(v.Properties().Get("PGROUP")))] || (!c.MidStream && !c.lossy)
}

// ownCheckCause returns why the captured broker may not have made a check.
func (p *player) ownCheckCause(c *conn, h heard) (Cause, string) {
	if t := p.halfOf(c.server, h.frame); t != nil && (t.decider == nil || h.real.Sub(t.decided) < lag) {
		return Race, "it came on the broker's timer, while the transaction was open"
	}
	return "", ""
}

// copyOfHalf matches the values in a check that tell one copy of a half message from another.
var copyOfHalf = regexp.MustCompile(`^(fields/(commitLogOffset|offsetMsgId|tranStateTableOffset)|body/0/(log|queue)Offset)$`)

// isCheckCount reports whether a difference is in how often a transaction has been checked.
func isCheckCount(d compare.Difference) bool {
	return strings.HasSuffix(d.Path, "/properties/TRANSACTION_CHECK_TIMES")
}

const checkCountReason = "a transaction's checks come on the broker's timer"
