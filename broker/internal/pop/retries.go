package pop

// Whose the messages of a retry topic are.
//
// Several groups may share one, as package retrytopic explains. Each of them has its own
// offset there, and passes over the others' records.

import (
	"hash/fnv"
	"slices"
	"strconv"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/relay"
	"github.com/goddard-mq/goddard/broker/internal/retrytopic"
	"github.com/goddard-mq/goddard/broker/internal/skips"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

const (
	propFirstPop = "1ST_POP_TIME"

	// maxForeignReads limits the reads, of up to 800 records each, that sort out a shared queue.
	maxForeignReads = 8
)

// Predicate returns the test of which records are a group's, or nil if all are. A
// group that cannot own a retry topic, such as a tool's, sees all of it.
func (p *Pops) Predicate(key offsets.Key) func(message.View) bool {
	if !isPushRetries(key) && !isPopRetries(key) {
		return nil
	}
	deletedAt := retrytopic.PoppedDeletedAt(p.cfg.Store, key.Topic, key.Group)
	return func(v message.View) bool {
		r := v.Record()
		return r.LogOffset >= deletedAt && isFor(key, &r)
	}
}

// PredicateWith is Predicate for a group that also has a filter, whose test may be nil.
func (p *Pops) PredicateWith(key offsets.Key, wanted func(message.View) bool) func(message.View) bool {
	own := p.Predicate(key)
	switch {
	case own == nil:
		return wanted
	case wanted == nil:
		return own
	}
	return func(v message.View) bool { return own(v) && wanted(v) }
}

// isFor goes by what a record tells. One that tells nothing is everybody's, since
// a stray message is better than a lost one.
func isFor(key offsets.Key, r *message.Record) bool {
	if r.PreparedOffset < 0 {
		return r.PreparedOffset == groupMark(key.Group)
	}
	if group := r.Properties.Get(relay.PropOriginGroup); group != nil {
		owner := offsets.Key{Topic: key.Topic, Group: string(group)}
		// Otherwise the property came with a message that was popped once and sent again.
		if isPopRetries(owner) || isPushRetries(owner) || r.BornHost == r.StoreHost {
			return owner == key
		}
	}
	// Older Java marks a revived message with the time of its first pop, but no group.
	popped, sentBack := r.Properties.Get(propFirstPop) != nil, r.Properties.Get(message.PropRetryTopic) != nil
	return popped == sentBack || sentBack == isPushRetries(key)
}

// WithoutMarks drops the properties by which isFor would give a push consumer's
// retry to a group that once popped the message.
func WithoutMarks(p message.Properties) message.Properties {
	return p.Without(relay.PropOriginGroup, propFirstPop)
}

// groupMark stands for a group in a record whose properties have no room for its
// name. It goes in the offset of the half message, which a retry does not use, and
// is negative so that it is no offset.
func groupMark(group string) int64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(group)) // it cannot fail
	return int64(hash.Sum64() | 1<<63)
}

// retried turns a message into its next attempt.
func (p *Pops) retried(r *message.Record, c *checkpoint, retry string) *message.Record {
	group, plain := c.key.Value().Group, r.Properties
	r.Properties = plain.With(relay.PropOriginGroup, group)
	if r.ReconsumeTimes == 0 || plain.Get(propFirstPop) == nil {
		r.Properties = r.Properties.With(propFirstPop, strconv.FormatInt(c.popTime, 10))
	}
	if !c.suspend {
		r.ReconsumeTimes++
	}
	r.Topic, r.Queue, r.BornHost, r.StoreHost, r.PreparedOffset = retry, 0, p.cfg.Host, p.cfg.Host, 0
	if !p.cfg.Appender.Fits(r) {
		r.Properties, r.PreparedOffset = plain, groupMark(group)
	}
	return r
}

// mayBeShared reports, without a read, whether a retry topic may hold records that are not a group's.
func (p *Pops) mayBeShared(key offsets.Key) bool {
	all := possibleOwners(key.Topic)
	if !slices.Contains(all, key) {
		return false
	}
	if retrytopic.PoppedDeletedAt(p.cfg.Store, key.Topic, key.Group) > 0 {
		return true
	}
	return slices.ContainsFunc(all, func(other offsets.Key) bool {
		return other != key && (p.cfg.HasGroup(other.Group) || p.cfg.Offsets.Has(other))
	})
}

// Foreign counts the records of a queue, from an offset on, that are not a group's,
// and finds the first that is. What it cannot read, or lies beyond maxForeignReads,
// counts as the group's.
func (p *Pops) Foreign(key offsets.Key, queue int32, from int64) (count, firstOwn int64) {
	if !p.mayBeShared(key) {
		return 0, from
	}
	id, own := Place{key, queue}.queueID(), p.Predicate(key)
	first, end := p.cfg.Store.Bounds(id)
	next := max(from, first)
	firstOwn = next
	countForeign := func(v message.View) bool {
		if !own(v) {
			count++
			if v.QueueOffset() == firstOwn {
				firstOwn++
			}
		}
		return false
	}
	for reads := 0; reads < maxForeignReads && next < end; reads++ {
		_, found, err := p.cfg.Store.Read(nil, store.ReadRequest{QueueID: id, Offset: next, MaxCount: 1, Keep: countForeign})
		if err != nil {
			break
		}
		next = found.Next
	}
	return count, firstOwn
}

// unread counts the retries that a group has still to pop, if it has an offset.
func (p *Pops) unread(key offsets.Key) (count int64) {
	for queue, offset := range p.cfg.Offsets.Of(key) {
		first, end := p.cfg.Store.Bounds(Place{key, queue}.queueID())
		foreign, _ := p.Foreign(key, queue, offset)
		count += max(0, end-max(offset, first)-foreign)
	}
	return count
}

// isLive reports whether a possible owner of a retry topic is a real one.
func (p *Pops) isLive(owner offsets.Key) bool {
	if isPushRetries(owner) {
		return p.cfg.HasGroup(owner.Group) || p.cfg.Offsets.Has(owner)
	}
	return p.hasTopic(Origin(owner)) && (p.cfg.Offsets.Has(owner) || p.cfg.Offsets.Has(originKey(owner)))
}

// Retries is what goes with a topic that is deleted.
type Retries struct {
	// Topics are the retry topics that nobody else uses.
	Topics []string
	// shared counts what each group has yet to pop from the others, which stay.
	shared map[offsets.Key]int64
}

// Ends reports whether a group's reading of a shared retry topic goes too.
func (r *Retries) Ends(key offsets.Key) bool {
	_, ends := r.shared[key]
	return ends
}

// RetriesOf changes nothing. It refuses a topic in which a popping group's retries
// wait: tools delete %RETRY%shop_order_paid along with group shop_order_paid.
func (p *Pops) RetriesOf(topic string) (Retries, error) {
	all := Retries{shared: map[offsets.Key]int64{}}
	for _, owner := range possibleOwners(topic) {
		if !isPopRetries(owner) || !p.cfg.HasGroup(owner.Group) || !p.isLive(owner) {
			continue
		}
		if count := p.unread(owner) + p.ledger.unackedIn(Place{owner, 0}); count > 0 {
			return Retries{}, protocol.Errorf(protocol.NoPermission,
				"topic %s holds %d retries of group %s, which pops topic %s: first let the group consume them, or delete that group or topic",
				topic, count, owner.Group, Origin(owner))
		}
		all.shared[owner] = 0 // what lies before it is other groups'
	}
	for _, name := range p.cfg.Topics.PopRetries(topic) {
		others := possibleOwners(name)
		i := slices.IndexFunc(others, func(owner offsets.Key) bool { return isPopRetries(owner) && Origin(owner) == topic })
		if i < 0 {
			continue
		}
		own := others[i]
		others = slices.Delete(others, i, i+1)
		switch {
		case retrytopic.Version(name) == 1 && !p.cfg.Offsets.Has(own) && !p.cfg.Offsets.Has(originKey(own)): // the name only looks like it
		case slices.ContainsFunc(others, p.isLive):
			all.shared[own] = p.unread(own)
		default:
			all.Topics = append(all.Topics, name)
		}
	}
	return all, nil
}

// ReportDeleted counts the retries that stay behind in shared topics, where Predicate hides them.
func (p *Pops) ReportDeleted(r Retries) {
	for key, count := range r.shared {
		p.skip(key, skips.Deleted, count)
	}
}

func (p *Pops) skip(key offsets.Key, reason skips.Reason, count int64, details ...any) {
	p.cfg.Skips.Add(skips.Series{Topic: key.Topic, Group: key.Group, Reason: reason}, count, details...)
}
