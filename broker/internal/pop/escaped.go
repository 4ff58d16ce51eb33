package pop

// Checkpoints of other broker groups. While a Java slave acts as master, it sends the
// checkpoints and acks that leave its timer wheel to another group's revive topic, and counts
// on that group to revive the messages. They are read from the group that has them, and
// return through the retry topic here.

import (
	"fmt"
	"unique"

	"github.com/goddard-mq/goddard/broker/internal/skips"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// A Remote reads a message from another broker group. It returns nil if that no longer has it.
type Remote func(brokerName string, queue store.QueueID, offset int64) (*message.Record, error)

// UseRemote says how other groups are read. It must come before Run.
func (p *Pops) UseRemote(remote Remote) { p.remote = remote }

// decode reads a record of the revive topic. One that a broker wrote to its own log is never
// another group's, since the broker may have had another name then.
func (l *ledger) decode(r *message.Record) (entry, error) {
	e, err := decodeEntry(string(r.Properties.Get(message.PropTags)), r.Body)
	if err == nil {
		about := e.subject()
		about.escaped = about.BrokerName != "" && about.BrokerName != l.cfg.Settings.BrokerName && r.BornHost != r.StoreHost
	}
	return e, err
}

func (id identity) isEscaped() bool { return id.broker != unique.Handle[string]{} }

// fetchEscaped is fetch for another group's checkpoint. It belongs to Run's goroutine. After a
// failure no group is asked for a while, so that one that is down does not hold up this one's pops.
func (p *Pops) fetchEscaped(c *checkpoint, offset int64) (*message.Record, skips.Reason, error) {
	now, broker := p.cfg.steady(), c.broker.Value()
	switch {
	case !p.hasTopic(Origin(c.key.Value())): // so no consumer would come for it
		return nil, skips.Deleted, nil
	case now < p.remoteFailedAt+backOff/2:
		return nil, "", fmt.Errorf("the messages are in broker group %.255q, and a request to another group has just failed", broker)
	}
	record, err := p.remote(broker, c.queueID(), offset)
	if err != nil && now < c.due+p.cfg.Settings.FileReservedTime.Milliseconds() {
		p.remoteFailedAt = p.cfg.steady()
		return nil, "", fmt.Errorf("read from broker group %.255q: %w", broker, err)
	}
	return record, skips.Expired, nil
}
