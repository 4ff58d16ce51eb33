// Package txn owns transactional messages, from the half message to its commit or
// rollback, and checks with producers those that get neither.
package txn

import (
	"log/slog"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/appender"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/broker/internal/reader"
	"github.com/goddard-mq/goddard/broker/internal/relay"
	"github.com/goddard-mq/goddard/broker/internal/skips"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/internal/clock"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// MaxOpen limits the transactions that have no outcome.
const MaxOpen = 1_000_000

const (
	progressGroup = "CID_RMQ_SYS_TRANS"
	endedTag      = "d"

	propGroup    = message.PropProducerGroup
	propID       = "__transactionId__"
	propChecks   = "TRANSACTION_CHECK_TIMES"
	propImmunity = "CHECK_IMMUNITY_TIME_IN_SECONDS"
	propReplaced = "GODDARD_REPLACED"

	// maxTransit is the longest that a half is believed to have taken from its producer.
	maxTransit = 5 * time.Minute

	// checksAllowance is the room that a half's properties keep for what a check adds.
	checksAllowance = len(propChecks) + 12 + len("WAIT=false;")
)

func halfQueue() store.QueueID { return store.QueueID{Topic: message.HalfTopic} }
func opQueue() store.QueueID   { return store.QueueID{Topic: topics.OpHalfTopic} }

// Config is what transactions need.
type Config struct {
	Store    *store.Store
	Clock    *clock.Clock
	Meters   *rate.Meters
	Appender *appender.Appender
	Reader   *reader.Reader
	Relay    *relay.Relay
	Offsets  *offsets.Table
	Log      *slog.Logger
	Host     netip.AddrPort

	// Settings returns the settings as they are now.
	Settings func() *conf.Broker

	// Producer returns a way to send a check, which has no reply, to a live member of a group
	// that may end a topic's transactions, or nil.
	Producer func(group string, topic []byte) func(*Check) error
	// EnsureTopic creates message.AbandonedTopic.
	EnsureTopic func() error
}

// Transactions knows which transactions are open, and gives each one outcome.
//
// Its state is two queues, both in Java's formats. A half message waits in the half queue.
// A record in the op queue, which names the half's offset, says that it has ended. The
// ledger in memory is what the two tell: a transaction is open if no op record names its
// latest copy. It is built by a replay when it is first needed, and reads on in the half
// queue before each decision, so a send need not tell it of a new half.
//
// An open transaction ends in one of four ways, each of which appends an op record:
//
//   - A commit, which also appends the message to its own topic.
//   - A rollback.
//   - It is abandoned to message.AbandonedTopic, when transactionCheckMax checks have had
//     no outcome, or no producer could be asked for fileReservedTime.
//   - It is counted as skipped, because its record is damaged or gone, or its topic deleted.
//
// Until then Run checks it with a producer. As on Java, each check appends a copy of the
// half that counts it, and a producer may answer for any copy, so the ledger goes by an
// identity that the copies share. Java knows a copy to be out of date only by being past
// it, so here the copy before gets an op record too, marked as replaced.
//
// These invariants hold:
//
//   - mu is held from finding a transaction open until its end is appended, so a second
//     outcome is refused.
//   - A commit and its op record are one write, with the message first, unless the two are
//     too large for one segment. So no op record stands for a message that is not there.
//   - The saved offsets of the two queues lie at or before every open half and every op
//     record that may name a later one. They move only once the log is durable.
//
// A crash leaves the start of what was appended, and offsets that may be older, from which
// the replay starts. A transaction whose op record was lost is open again, and its producer
// is asked, unless the key index shows that its commit was stored. For a cut of the log, see cut.go.
type Transactions struct {
	cfg Config

	// backlog and the end of the half queue add up to at least the number open.
	backlog atomic.Int64
	retime  chan struct{}

	mu sync.Mutex // held from looking a half up until what follows from that is appended
	ledger
	addedEarly map[int64]struct{} // copies that joined the ledger as they were appended, and that catchUp passes over
}

// New returns transactions that read their state when it is first needed.
func New(cfg Config) *Transactions {
	t := &Transactions{cfg: cfg, retime: make(chan struct{}, 1)}
	t.Reload()
	return t
}

// Reload forgets all but what is stored, for a new role.
func (t *Transactions) Reload() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ledger, t.addedEarly = ledger{}, map[int64]struct{}{}
	_, end := t.cfg.Store.Bounds(halfQueue())
	t.backlog.Store(-end)
	t.clampProgress()
}

// Park turns a send's record into a half message.
func (t *Transactions) Park(record *message.Record) error {
	if record.Properties.Get(propGroup) == nil {
		return protocol.Errorf(protocol.MessageIllegal, "a transactional message needs the property %s, or it could never end", propGroup)
	}
	if _, end := t.cfg.Store.Bounds(halfQueue()); t.backlog.Load()+end >= MaxOpen {
		t.mu.Lock()
		err := t.catchUp()
		full := len(t.open) >= MaxOpen
		t.mu.Unlock()
		if err != nil {
			return err
		} else if full {
			return protocol.Errorf(protocol.SystemBusy, "%d transactions are open, which is the limit", MaxOpen)
		}
	}
	record.Properties = record.Properties.With(propID, string(record.Properties.Get(message.PropUniqKey)))
	record.SysFlag &^= message.RolledBack
	relay.Park(record, halfQueue())
	if size := len(record.Properties) + checksAllowance; size > message.MaxProperties {
		return protocol.Errorf(protocol.MessageIllegal, "the properties would grow to %d bytes, and the limit is %d", size, message.MaxProperties)
	}
	t.cfg.Relay.BeginWait(record)
	return nil
}

// age returns how long ago a half was born. As on Java that is by the producer's
// clock, unless the two clocks are too far apart for the difference to be its time in transit.
func (t *Transactions) age(record *message.Record) time.Duration {
	began, now := t.cfg.Relay.Began(record)
	_, stepped := t.cfg.Store.Stepped(record.LogOffset)
	if transit := began - stepped - record.BornTime; transit > 0 && transit <= maxTransit.Milliseconds() {
		began -= transit
	}
	return max(0, now.Sub(time.UnixMilli(began)))
}

// immunity is how long after its birth a half is first checked.
func (t *Transactions) immunity(record *message.Record) time.Duration {
	seconds, err := strconv.ParseInt(string(record.Properties.Get(propImmunity)), 10, 32)
	if err != nil || seconds < 0 {
		return t.cfg.Settings().TransactionTimeOut
	}
	return time.Duration(seconds) * time.Second
}

// Outcome is a producer's decision on a transaction.
type Outcome struct {
	// LogOffset and QueueOffset say where a copy of the half message is stored.
	LogOffset, QueueOffset int64
	ProducerGroup          string
	Commit                 bool // or else roll back
	FromCheck              bool // it answers a Check
	// MessageID is the half's unique key or its offset id, if the producer gives either.
	MessageID string
}

// isForAnother reports whether an outcome is of a half that was cut from the log, and whose
// place this one has taken. It does not doubt the answer to a check, so a client that
// writes ids in its own way still ends its transactions.
func (o *Outcome) isForAnother(half *message.Record) bool {
	key := half.Properties.Get(message.PropUniqKey)
	if o.FromCheck || len(o.MessageID) != len(key) || o.MessageID == string(key) {
		return false
	}
	id, err := message.ParseOffsetID(o.MessageID)
	return err != nil || id.LogOffset != half.LogOffset
}

// End commits or rolls back a half. It does not wait for a sync.
func (t *Transactions) End(outcome Outcome) error {
	half, done, err := t.cfg.Reader.Borrow(outcome.LogOffset)
	if err != nil {
		return err
	}
	defer done()
	record := half.Record()
	switch {
	case record.Topic != halfQueue().Topic:
		return protocol.Errorf(protocol.SystemError, "the message at commitLogOffset %d is not a half message", outcome.LogOffset)
	case !outcome.FromCheck && record.Properties.Get(propImmunity) != nil &&
		t.age(&record) > max(t.immunity(&record), t.cfg.Settings().TransactionTimeOut):
		return protocol.Errorf(protocol.IllegalOperation, "the transaction's immunity is over, so only the answer to a check can end it")
	case string(record.Properties.Get(propGroup)) != outcome.ProducerGroup:
		return protocol.Errorf(protocol.SystemError, "the half message is not of producerGroup %.255q", outcome.ProducerGroup)
	case record.QueueOffset != outcome.QueueOffset:
		return protocol.Errorf(protocol.SystemError, "the half message's tranStateTableOffset is %d, not %d", record.QueueOffset, outcome.QueueOffset)
	case outcome.isForAnother(&record):
		return protocol.Errorf(protocol.SystemError, "the half message at commitLogOffset %d is not msgId %.255q", outcome.LogOffset, outcome.MessageID)
	}
	id := identify(&record)
	var failure error
	if outcome.Commit {
		failure = relay.Unpark(&record)
		record.Properties = record.Properties.Without(message.PropRealTopic, message.PropRealQueue)
		record.SysFlag, record.PreparedOffset = record.SysFlag|message.Committed, outcome.LogOffset
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.catchUp(); err != nil {
		return err
	}
	if _, open := t.open[id]; !open {
		t.cfg.Log.Warn("a transaction that had ended was ended again; the first outcome stands", "group", outcome.ProducerGroup,
			"transaction", string(record.Properties.Get(message.PropUniqKey)), "commit", outcome.Commit)
		return protocol.Errorf(protocol.IllegalOperation, "the transaction has ended already, and that outcome stands")
	}
	ended := t.open[id]
	switch {
	case !outcome.Commit:
		err = t.close(id)
	case failure != nil:
		err = t.dropIfLost(id, &relay.Loss{Reason: skips.Damaged, Cause: failure})
	default:
		err = t.dropIfLost(id, t.closeWith(id, &record))
	}
	if err == nil {
		t.countOutcome(ended, &record, outcome.Commit)
	}
	return err
}

// close ends an open half. t.mu is held.
func (t *Transactions) close(id identity) error {
	err := t.cfg.Appender.Append(t.outcome(t.open[id]))
	if err == nil {
		t.forget(id)
	}
	return err
}

// closeWith is close, in one write with what becomes of the half. It may fail with a *relay.Loss.
func (t *Transactions) closeWith(id identity, result *message.Record) error {
	err := t.cfg.Relay.ForwardWith(result, t.outcome(t.open[id]))
	if err == nil {
		t.forget(id)
	}
	return err
}

func (t *Transactions) forget(id identity) {
	delete(t.open, id)
	t.backlog.Add(-1)
}

// Resume has a half checked again, with its count of checks at 0. The offset is
// that of a message in message.AbandonedTopic, or of a half that is still open.
func (t *Transactions) Resume(logOffset int64) error {
	record, err := t.cfg.Reader.At(logOffset)
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.catchUp(); err != nil {
		return err
	}
	if _, open := t.open[identify(&record)]; record.Topic != message.AbandonedTopic && (record.Topic != halfQueue().Topic || !open) {
		return protocol.Errorf(protocol.SystemError, "the message is neither an open half message nor in %s", message.AbandonedTopic)
	}
	if t.cfg.Relay.Deleted(&record) != nil {
		return protocol.Errorf(protocol.SystemError, "the message went with topic %s, which was deleted", relay.Destination(&record))
	}
	record.Topic, record.Properties = halfQueue().Topic, record.Properties.With(propChecks, "0")
	return t.appendCopy(&record)
}

// appendCopy appends a half again, as the latest copy. It may fail with a *relay.Loss. t.mu is held.
func (t *Transactions) appendCopy(record *message.Record) error {
	_, opEnd := t.cfg.Store.Bounds(opQueue())
	var notes []*message.Record
	id := identify(record)
	old, open := t.open[id]
	if open {
		replaced := t.outcome(old)
		replaced.Properties = replaced.Properties.With(propReplaced, "true")
		notes = append(notes, replaced)
	}
	// A copy that has been checked is due anyway, and so stays as Java would write it.
	if record.Properties.Get(propChecks) == nil {
		t.cfg.Relay.KeepWait(record)
	} else {
		t.cfg.Relay.RestartWait(record)
	}
	if err := t.cfg.Relay.ForwardWith(record, notes...); err != nil {
		return err
	}
	// Under SYNC_FLUSH catchUp would see the copy late, perhaps after its end.
	t.addHalf(t.open, record, opEnd)
	if open {
		latest := t.open[id]
		latest.checkDue = old.checkDue
		t.open[id] = latest
	}
	t.addedEarly[record.QueueOffset] = struct{}{}
	return nil
}
