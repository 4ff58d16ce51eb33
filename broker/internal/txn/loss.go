package txn

// Halves that can never be delivered. Each ends with an outcome record, as a rollback
// does, so that it is counted once and Java does not wait for it either.

import (
	"errors"
	"unique"

	"github.com/goddard-mq/goddard/broker/internal/relay"
	"github.com/goddard-mq/goddard/broker/internal/skips"
)

// dropIfLost ends an open half if err is a *relay.Loss, and else returns err. t.mu is held.
func (t *Transactions) dropIfLost(id identity, err error) error {
	loss, lost := errors.AsType[*relay.Loss](err)
	if !lost {
		return err
	}
	h := t.open[id]
	if err := t.close(id); err != nil {
		return err
	}
	t.skip(h, loss)
	return nil
}

func (t *Transactions) skip(h half, loss *relay.Loss) {
	topic := h.topic.Value()
	if topic == "" {
		topic = halfQueue().Topic
	}
	t.cfg.Relay.Skip(topic, loss.Reason, 1, "halfOffset", h.queueOffset, "cause", loss)
}

// dropUnread ends a half that was damaged before the ledger saw it. t.mu is held.
func (t *Transactions) dropUnread(offset int64, cause error) error {
	if _, addedEarly := t.addedEarly[offset]; addedEarly { // the ledger has it, and its next check will fail
		delete(t.addedEarly, offset)
		return nil
	}
	h := half{queueOffset: offset, topic: unique.Make("")}
	if err := t.cfg.Appender.Append(t.outcome(h)); err != nil {
		return err
	}
	t.skip(h, &relay.Loss{Reason: skips.Damaged, Cause: cause})
	return nil
}
