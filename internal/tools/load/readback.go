package load

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

// ReadBack pulls the run's messages, and fails unless each acknowledged one is
// there once, unchanged, in its queue and at the offset that its reply gave. It
// dials anew, so the brokers may have been restarted since.
func (r *Result) ReadBack(ctx context.Context) error {
	a := &audit{run: r.run, admin: newAdmin(r.run.Options), prefix: []byte(r.run.keyPrefix()), found: make([]found, len(r.run.senders))}
	defer a.admin.close()
	pulls, pullCtx := errgroup.WithContext(ctx)
	pulls.SetLimit(8)
	for b, broker := range a.brokers {
		for turn := range a.Queues {
			var all span
			for _, s := range a.senders {
				if s.broker == b {
					all = all.join(s.receipts.spans[turn])
				}
			}
			pulls.Go(func() error {
				if err := a.pullAll(pullCtx, broker.addr, turn, all); err != nil {
					return fmt.Errorf("read back queue %d from %s: %w", a.queueAt(turn), broker.addr, err)
				}
				return nil
			})
		}
	}
	if err := pulls.Wait(); err != nil {
		return err
	}
	return a.verdict()
}

// An audit compares what the queues hold with the senders' receipts.
type audit struct {
	*run
	admin  admin
	prefix []byte

	mu    sync.Mutex
	found []found // for each sender
}

type found struct {
	numbers bitset
	count   int64
	sum     uint64
}

func (a *audit) pullAll(ctx context.Context, addr string, turn int, want span) error {
	expected := []protocol.Code{protocol.SubscriptionGroupNotExist, protocol.PullNotFound, protocol.PullRetryImmediately, protocol.PullOffsetMoved}
	progress := time.Now()
	topic, id := a.place(a.queueAt(turn))
	for offset := want.first; offset < want.end; {
		reply, err := a.admin.call(ctx, addr, request(protocol.PullMessage, &header.Pull{
			Group: group, Topic: topic, Queue: id, QueueOffset: offset, MaxCount: 32,
			SysFlag: header.PullSubscribes, Subscription: "*", ExpressionType: "TAG",
		}), expected...)
		if err != nil {
			return err
		}
		if reply.Code == protocol.SubscriptionGroupNotExist {
			expected = expected[1:]
			if err := a.admin.createGroup(ctx, addr); err != nil {
				return err
			}
			continue
		}
		if err := a.check(reply.Body, turn); err != nil {
			return err
		}
		if next, _ := strconv.ParseInt(reply.Fields.Get("nextBeginOffset"), 10, 64); next > offset {
			offset, progress = next, time.Now()
			continue
		}
		if time.Since(progress) >= a.queueLag {
			return fmt.Errorf("it has nothing at offset %d, but offsets up to %d were acknowledged", offset, want.end-1)
		}
		time.Sleep(20 * time.Millisecond)
	}
	return nil
}

func (a *audit) check(records []byte, turn int) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	for len(records) > 0 {
		record, err := message.Parse(records)
		if err != nil {
			return err
		}
		records = records[len(record):]
		serial, ours := bytes.CutPrefix(record.Properties().Get(message.PropUniqKey), a.prefix)
		if !ours {
			continue
		}
		if err := a.credit(record, serial, turn); err != nil {
			return fmt.Errorf("the message at offset %d %w", record.QueueOffset(), err)
		}
	}
	return nil
}

func (a *audit) credit(record message.View, serial []byte, turn int) error {
	n, err := strconv.ParseUint(string(serial), 16, 64)
	index, number := int(n>>numberBits), int64(n&(1<<numberBits-1))
	if err != nil || index >= len(a.senders) {
		return errors.New("has a UNIQ_KEY that was never sent")
	}
	body, want := record.Body(), a.body
	if len(want) >= len(serialBlank) {
		var ok bool
		if body, ok = bytes.CutPrefix(body, serial); !ok {
			return errors.New("has another message's body")
		}
		want = want[len(serialBlank):]
	}
	f := &a.found[index]
	switch {
	case !bytes.Equal(body, want):
		return errors.New("has a changed body")
	case !a.senders[index].receipts.acknowledged.has(number / int64(a.Batch)):
		return nil // a send without an answer may or may not be stored
	case f.numbers.has(number):
		return errors.New("is stored twice")
	}
	f.numbers.set(number)
	f.count++
	f.sum += placeHash(number, turn, record.QueueOffset())
	return nil
}

func (a *audit) verdict() error {
	var missing int64
	moved := false
	for i, s := range a.senders {
		missing += s.receipts.count - a.found[i].count
		moved = moved || s.receipts.sum != a.found[i].sum
	}
	switch {
	case missing > 0:
		return fmt.Errorf("%d of %d acknowledged messages are missing", missing, a.tally.acknowledged)
	case moved:
		return errors.New("every acknowledged message is there, but not each at the offset that its reply gave")
	}
	return nil
}
