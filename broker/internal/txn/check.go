package txn

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/relay"
	"github.com/goddard-mq/goddard/internal/wakeup"
	"github.com/goddard-mq/goddard/protocol/message"
)

const (
	// Java's client drops checks once 2,000 are waiting, so they go in bursts.
	burst      = 500
	burstPause = 250 * time.Millisecond
	// maxLag is how far an open half may fall behind the queue's end before it is
	// copied forward, unchecked, to keep a replay short.
	maxLag = 100_000
)

// Check asks a producer for the outcome of a transaction.
type Check struct {
	// Half is the message as the producer is to see it, under its own topic and queue.
	Half message.Record
	// QueueOffset and LogOffset say where its latest copy is stored. The Outcome repeats them.
	QueueOffset, LogOffset int64
}

// Run checks open transactions with their producers until ctx ends.
func (t *Transactions) Run(ctx context.Context) error {
	ticker := time.NewTicker(t.cfg.Settings().TransactionCheckInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return t.saveProgress()
		case <-t.retime:
			ticker.Reset(t.cfg.Settings().TransactionCheckInterval)
			continue
		case <-ticker.C:
		}
		err := t.checkAll(ctx)
		if err == nil {
			err = t.saveProgress()
		}
		if err != nil {
			t.cfg.Log.Error("cannot check transactions, and will try again", "error", err)
		}
	}
}

// Retime starts the wait for the next round anew, at the interval that is now set.
func (t *Transactions) Retime() {
	wakeup.Send(t.retime)
}

type candidate struct {
	id identity
	half
	lagging, inherited bool
}

func (t *Transactions) checkAll(ctx context.Context) error {
	candidates, err := t.candidates()
	lookUps, cancel := context.WithTimeout(ctx, indexTimeout)
	defer cancel()
	for len(candidates) > 0 && err == nil {
		var checks []func()
		for len(candidates) > 0 && len(checks) < burst && ctx.Err() == nil {
			// One damaged half must not hold up the others.
			if check, err := t.checkHalf(lookUps, candidates[0]); err != nil {
				t.cfg.Log.Error("cannot check a transaction", "halfOffset", candidates[0].queueOffset, "error", err)
			} else if check != nil {
				checks = append(checks, check)
			}
			candidates = candidates[1:]
		}
		// A producer's answer names the new copy, which must be readable by then.
		err = t.cfg.Appender.WaitVisible()
		for _, check := range checks {
			check()
		}
		if len(candidates) > 0 {
			select {
			case <-ctx.Done():
				return err
			case <-time.After(burstPause):
			}
		}
	}
	return err
}

// candidates returns the halves that are due for a check or lag, oldest first.
func (t *Transactions) candidates() (found []candidate, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.catchUp(); err != nil {
		return nil, err
	}
	now := t.cfg.Clock.Steady().UnixMilli()
	for id, h := range t.open {
		if lagging := t.next-h.queueOffset > maxLag+2*int64(len(t.open)); lagging || now > h.checkDue {
			found = append(found, candidate{id, h, lagging, h.queueOffset < t.replayed})
		}
	}
	slices.SortFunc(found, func(a, b candidate) int { return cmp.Compare(a.queueOffset, b.queueOffset) })
	return found, nil
}

// checkHalf abandons a half, or counts a check and returns the sending of it. A
// check is counted only if there is a producer to ask.
func (t *Transactions) checkHalf(ctx context.Context, c candidate) (check func(), err error) {
	record, err := t.cfg.Relay.Waiting(c.logOffset)
	if err != nil {
		return nil, t.dropCandidate(c, err)
	}
	if loss := t.cfg.Relay.Deleted(record); loss != nil {
		return nil, t.dropCandidate(c, loss)
	}
	group := string(record.Properties.Get(propGroup))
	checks, _ := strconv.Atoi(string(record.Properties.Get(propChecks)))
	overdue := t.cfg.Clock.Steady().Sub(time.UnixMilli(c.checkDue))
	var notify func(*Check) error
	if overdue > 0 {
		notify = t.cfg.Producer(group, record.Properties.Get(message.PropRealTopic))
	}
	abandon := checks >= t.cfg.Settings().TransactionCheckMax || (notify == nil && overdue > t.cfg.Settings().FileReservedTime)
	if abandon || notify != nil || c.lagging {
		if ended, err := t.closeIfCommitted(ctx, c, record); ended {
			return nil, err
		}
	}
	if abandon {
		if err := t.cfg.EnsureTopic(); err != nil {
			return nil, err
		}
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.open[c.id] != c.half: // it has just ended
		return nil, nil
	case abandon:
		record.Topic = message.AbandonedTopic
		if err := t.closeWith(c.id, record); err != nil {
			return nil, t.dropIfLost(c.id, err)
		}
		t.cfg.Log.Warn("a transaction got no outcome, and its message was set aside", "group", group, "checks", checks,
			"transaction", string(record.Properties.Get(message.PropUniqKey)), "topic", message.AbandonedTopic)
		return nil, nil
	case notify == nil && c.lagging:
		return nil, t.dropIfLost(c.id, t.appendCopy(record))
	case notify == nil:
		return nil, nil
	}
	uncounted := record.Properties
	record.Properties = uncounted.With(propChecks, strconv.Itoa(checks+1))
	if !t.cfg.Appender.Trim(record) { // better asked for ever than never
		record.Properties = uncounted
	}
	stored := record.StoreTime // which Java's check shows, though it names the new copy
	if err := t.appendCopy(record); err != nil {
		return nil, t.dropIfLost(c.id, err)
	}
	// The record is read again, so that a burst does not hold 500 bodies.
	logOffset := record.LogOffset
	return func() {
		if err := t.sendCheck(logOffset, stored, notify); err != nil {
			t.cfg.Log.Warn("a transaction's check was not sent", "group", group, "error", err)
		}
	}, nil
}

func (t *Transactions) dropCandidate(c candidate, err error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open[c.id] != c.half { // it has just ended
		return nil
	}
	return t.dropIfLost(c.id, err)
}

func (t *Transactions) sendCheck(logOffset, stored int64, notify func(*Check) error) error {
	record, err := t.cfg.Reader.At(logOffset)
	if err != nil {
		return err
	}
	if err := relay.Unpark(&record); err != nil {
		return err
	}
	record.StoreTime, record.Properties = stored, record.Properties.With(message.PropWait, "false") // as Java's check has it
	t.cfg.Appender.Trim(&record)
	return notify(&Check{Half: record, QueueOffset: record.QueueOffset, LogOffset: logOffset})
}
