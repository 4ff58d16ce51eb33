package mirror

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"strconv"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/store"
)

// follows reports whether a table's version comes after another's. That of a master
// which lost the table, or got an old one back, does not.
func follows(next, held body.DataVersion) bool {
	return next.Counter > held.Counter && next.Timestamp >= held.Timestamp
}

// noteMissing adds to missing the names that next has lost.
func noteMissing[V any](missing map[string]bool, held, next map[string]V) {
	for name := range held {
		if _, kept := next[name]; !kept {
			missing[name] = true
		}
	}
}

// inferDeletions works out which topics a master that keeps no list has deleted.
//
// A topic comes under suspicion when a later table leaves it out, when one of its
// queues begins again, or when a group's offsets in it vanish. None of these is
// proof. The proof is a record that the master still has in its log, byte for byte,
// while its queue there is empty or has begun again: it has neither expired nor gone
// with a disk. All the topic's earlier records must be in such queues.
//
// tableAt is where the log here ended before the topic table was last asked for.
func (f *Follower) inferDeletions(ctx context.Context, master peer, tableAt int64) error {
	d := f.Deletions
	d.mu.Lock()
	restarts := d.restarts
	d.restarts = nil
	d.mu.Unlock()
	for _, r := range restarts {
		f.suspects[r.Topic] = true
		f.restarted[r.Topic] = max(f.restarted[r.Topic], r.LastRecord+1)
	}
	if len(f.suspects) == 0 {
		return nil
	}
	// Java writes its queues a little after its log.
	visible := f.Store.Marks().Visible
	behind, err := master.figure(ctx, "dispatchBehindBytes")
	if err != nil {
		return err
	}
	deleted, judged := map[string]int64{}, []string(nil)
	for topic := range f.suspects {
		at, err := f.deletedAt(ctx, master, topic, visible-behind)
		if errors.Is(err, errUndispatched) {
			continue
		} else if err != nil {
			return err
		}
		judged = append(judged, topic)
		if _, exists := f.Topics.Get(topic); at > 0 && !exists {
			at = max(at, tableAt) // its delays and timers go too
		}
		if at > 0 {
			deleted[topic] = at
		}
	}
	return f.exclusive(func(bool) error {
		d.mu.Lock()
		defer d.mu.Unlock()
		if err := d.drop(deleted, nil); err != nil {
			return err
		}
		for name, queues := range f.copied {
			if deleted[offsets.ParseKey(name).Topic] > 0 {
				f.leftovers[name] = maps.Clone(queues)
			}
		}
		for _, topic := range judged {
			delete(f.suspects, topic)
			delete(f.restarted, topic)
		}
		return nil
	})
}

// omitLeftovers takes a deleted topic's offsets out of a master's table until they
// move. Only 4.x, which gives no pulled offsets, keeps them through a deletion.
func (f *Follower) omitLeftovers(table *body.OffsetTable) {
	for name, queues := range f.leftovers {
		maps.DeleteFunc(queues, func(queue int32, old int64) bool {
			theirs, has := table.Offsets[name][queue]
			return !has || theirs != old || table.PullOffsets != nil
		})
		for queue := range queues {
			delete(table.Offsets[name], queue)
		}
		if len(queues) == 0 {
			delete(f.leftovers, name)
		}
	}
}

var errUndispatched = errors.New("the master's queues have not reached the record")

// deletedAt returns the end of the last record that went with a topic, or 0 if nothing
// proves a deletion. The master's queues cover its log up to dispatched.
func (f *Follower) deletedAt(ctx context.Context, master peer, topic string, dispatched int64) (int64, error) {
	spans, err := f.Store.Spans(topic)
	if err != nil {
		return 0, err
	}
	lastDropped, firstKept := f.restarted[topic]-1, int64(math.MaxInt64)
	for _, span := range spans {
		end, err := master.queueEnd(ctx, span.QueueID)
		switch {
		case refused(err):
			return 0, nil
		case err != nil:
			return 0, err
		case end > 0:
			firstKept = min(firstKept, span.FirstRecord)
		case span.LastRecord >= dispatched:
			return 0, errUndispatched
		default:
			lastDropped = max(lastDropped, span.LastRecord)
		}
	}
	if lastDropped < 0 || firstKept < lastDropped {
		return 0, nil
	}
	ours, err := f.Store.RecordAt(nil, lastDropped)
	if errors.Is(err, store.ErrNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	req := protocol.NewRequest(protocol.ViewMessageByID, header.Encode(&header.Offset{Offset: lastDropped}).With("topic", topic), nil)
	theirs, err := master.send(ctx, req)
	if refused(err) || err == nil && !bytes.Equal(theirs.Body, ours) {
		return 0, nil
	}
	return f.Store.EndAfter(lastDropped, len(ours)), err
}

func refused(err error) bool {
	_, ok := errors.AsType[*protocol.Error](err)
	return ok
}

func (p peer) queueEnd(ctx context.Context, id store.QueueID) (int64, error) {
	return p.queueOffset(ctx, protocol.GetMaxOffset, id)
}

func (p peer) queueOffset(ctx context.Context, code protocol.Code, id store.QueueID) (int64, error) {
	resp, err := p.call(ctx, code, &header.Queue{Topic: id.Topic, ID: id.Queue})
	if err != nil {
		return 0, err
	}
	var end header.Offset
	err = header.Decode(resp.Fields, &end)
	return end.Offset, err
}

// figure returns one of a broker's runtime figures.
func (p peer) figure(ctx context.Context, name string) (int64, error) {
	var figures body.KVTable
	if _, err := p.fetch(ctx, protocol.GetBrokerRuntimeInfo, nil, &figures); err != nil {
		return 0, err
	}
	n, err := strconv.ParseInt(figures.Table[name], 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%s gives %.32q as its %s", p.addr, figures.Table[name], name)
	}
	return max(n, 0), nil
}
