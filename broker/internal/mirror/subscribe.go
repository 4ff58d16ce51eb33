package mirror

// The slave's side of copying by change.

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/backfill"
	"github.com/goddard-mq/goddard/broker/internal/changes"
	"github.com/goddard-mq/goddard/broker/internal/groups"
	"github.com/goddard-mq/goddard/broker/internal/modes"
	"github.com/goddard-mq/goddard/broker/internal/progress"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// firstRecheck is the first of the growing waits for the log to reach a deletion.
const firstRecheck = 5 * time.Millisecond

// ErrWholeTables says that the master does not give its metadata by change.
var ErrWholeTables = errors.New("the master gives only whole tables")

// SubscriberConfig is what a Subscriber needs besides the Follower.
type SubscriberConfig struct {
	Self changes.Slave
	// Wire is for a connection of its own. The master may hold up another one until this
	// slave has copied a change.
	Wire remoting.Config
	// Master returns the master's address as it is now.
	Master func() string
	// TopicsChanged and Subscribed must not block. Subscribed says that rounds can begin.
	TopicsChanged, Subscribed func()
	// Electable says that the slave can become the master unasked. Such a slave keeps no
	// offset that is ahead of the master's, as that may be from before a reset. Any other
	// keeps those that consumers gave it while the master was away.
	Electable bool
}

// A Subscriber copies a Goddard master's topics, groups, request modes, readers and
// deletions as they change. [changes.Log] explains the scheme. One goroutine calls Run.
type Subscriber struct {
	cfg      SubscriberConfig
	follower *Follower
	client   *remoting.Client
	self     changes.Report // which only names the slave

	report changes.Report
	whole  *Batch // the tables of a subscription's first batches, until the last has come
	// unsettled says that a deletion may not have been carried out.
	unsettled  bool
	logsDiffer bool // when they were last compared
	// unmarked says that topics or groups have come since the Backfill last heard of a copy.
	unmarked bool
}

// Subscribe returns a Subscriber, which must be closed.
func (f *Follower) Subscribe(cfg SubscriberConfig) *Subscriber {
	self := changes.Report{Slave: cfg.Self, Run: rand.Text()}
	return &Subscriber{cfg: cfg, follower: f, client: remoting.NewClient(cfg.Wire, nil), self: self, report: self}
}

// Close hangs up.
func (s *Subscriber) Close() { _ = s.client.Close() } // it never fails

// Announce tells the master, before each link for the log, that this slave copies by
// change. Any goroutine may call it.
func (s *Subscriber) Announce(ctx context.Context, addr string) error {
	_, err := s.poll(ctx, addr, &Poll{Report: s.self, Announce: true})
	return err
}

func (s *Subscriber) poll(ctx context.Context, addr string, poll *Poll) (*Batch, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := s.client.Conn(ctx, addr)
	if err != nil {
		return nil, err
	}
	resp, err := conn.Call(ctx, protocol.NewRequest(GetChanges, nil, fastjson.Marshal(poll)))
	switch {
	case err != nil:
		conn.Abort(err) // a new one may get through sooner
		return nil, err
	case resp.Code == protocol.RequestCodeNotSupported, resp.Code == protocol.NoPermission:
		conn.Abort(ErrWholeTables)
		return nil, ErrWholeTables
	case resp.Err() != nil:
		return nil, resp.Err()
	}
	batch := new(Batch)
	return batch, fastjson.Unmarshal(resp.Body, batch)
}

// Run copies from the master at addr until it fails or another is the master. It goes on
// where its last call ended, if that master still knows the subscription. worked says that
// the master answered.
func (s *Subscriber) Run(ctx context.Context, addr string) (worked bool, err error) {
	f := s.follower
	f.tables.Lock()
	defer f.tables.Unlock()
	defer func() {
		f.source.Store(unknownSource)
		if errors.Is(err, ErrWholeTables) {
			f.source.Store(wholeTables)
		}
	}()
	if s.logsDiffer {
		if err := s.compareLogs(ctx, addr); err != nil {
			return false, err
		}
	}
	for recheck := firstRecheck; s.cfg.Master() == addr; worked = true {
		wait, awaited := pollWait, int64(0)
		if s.unsettled {
			awaited = f.Deletions.awaitedOffset()
		}
		if !s.unsettled || awaited != s.report.AwaitsLog {
			recheck = firstRecheck
		}
		if s.unsettled {
			wait, recheck = recheck, min(2*recheck, pollWait)
		}
		if s.whole == nil && len(s.report.Resend) == 0 {
			s.report.Resend = f.Changes.TakeLocal(maxBatchKeys)
		}
		s.report.Settled, s.report.AwaitsLog = !s.unsettled, awaited
		batch, err := s.poll(ctx, addr, &Poll{Report: s.report, WaitMillis: wait.Milliseconds()})
		if err != nil {
			return worked, err
		}
		if batch.Session != s.report.Session {
			s.report.Session, s.report.Received, s.whole = batch.Session, 0, nil
			if err := s.compareLogs(ctx, addr); err != nil {
				s.report.Session = ""
				return false, err
			}
		}
		if err := s.apply(ctx, addr, batch); err != nil {
			if batch.Whole { // which may be half gathered
				s.report.Session = ""
			}
			return false, err
		}
		s.report.Received, s.report.Resend = batch.Position, nil
		if s.whole == nil && f.source.Swap(byChange) != byChange {
			f.Progress.MissReaders(false)
			s.cfg.Subscribed()
		}
	}
	return worked, nil
}

// compareLogs fails unless the master has this slave's newest record. A master that came
// back from a backup has not, and its old tables must not replace the newer ones here. Nor
// has the successor of a former master, until that has cut its log.
func (s *Subscriber) compareLogs(ctx context.Context, addr string) error {
	list, err := peer{&s.follower.Metadata, addr}.deletions(ctx, "", new(DeletionNames))
	if err != nil {
		return err
	}
	s.logsDiffer = list != nil && !list.SameLog
	if s.logsDiffer {
		return errors.New("the master's log lacks this slave's newest record, so this slave keeps its own topics, groups and offsets")
	}
	return nil
}

// apply carries out deletions first, since the rest may be of what has taken their place.
func (s *Subscriber) apply(ctx context.Context, addr string, batch *Batch) error {
	only := new(DeletionNames)
	for _, key := range batch.Others {
		switch key.Kind {
		case changes.TopicDeletion:
			only.Topics = append(only.Topics, key.Topic)
		case changes.GroupDeletion:
			only.Groups = append(only.Groups, key.Group)
		}
	}
	s.follower.Deletions.explainRestarts()
	if s.unsettled || batch.Whole && s.whole == nil {
		only = nil
	}
	if only == nil || len(only.Topics)+len(only.Groups) > 0 {
		s.unsettled = true
		_, settled, err := s.follower.forgetDeleted(ctx, addr, only)
		if err != nil {
			return err
		}
		s.unsettled = !settled
	}
	if err := s.applyTables(batch); err != nil {
		return err
	}
	return s.follower.adoptReaders(batch.Readers, s.cfg.Electable || !batch.Whole)
}

func (s *Subscriber) applyTables(batch *Batch) error {
	if batch.Whole {
		if s.whole == nil {
			s.whole = &Batch{Whole: true, Last: true, TopicVersion: batch.TopicVersion, GroupVersion: batch.GroupVersion, CurrentTo: batch.CurrentTo}
		}
		all := s.whole
		all.Topics, all.Groups, all.Modes = append(all.Topics, batch.Topics...), append(all.Groups, batch.Groups...), append(all.Modes, batch.Modes...)
		if len(all.Topics) > 2*topics.MaxTopics || len(all.Groups) > 2*groups.MaxGroups || len(all.Modes) > 2*modes.MaxModes {
			return errors.New("the master has more topics, groups or request modes than twice what a broker may create")
		}
		if !batch.Last {
			return nil
		}
		batch, s.whole = all, nil
	}
	f := s.follower
	topicPatch, groupPatch := patchOf(batch, batch.Topics, changes.Topic, batch.TopicVersion), patchOf(batch, batch.Groups, changes.Group, batch.GroupVersion)
	s.unmarked = s.unmarked || !topicPatch.IsEmpty() || !groupPatch.IsEmpty()
	topicsChanged, err := f.Topics.Adopt(topicPatch)
	if topicsChanged {
		s.cfg.TopicsChanged()
	}
	err = errors.Join(err,
		f.Groups.Adopt(groupPatch),
		f.Modes.Adopt(patchOf(batch, batch.Modes, changes.Mode, body.DataVersion{})))
	if err == nil && batch.Last {
		f.Backfill.Copied(backfill.Copy{LogEnd: batch.CurrentTo, OfMaster: true, Changed: s.unmarked})
		s.unmarked = false
	}
	return err
}

func patchOf[E any](batch *Batch, put []E, kind changes.Kind, version body.DataVersion) changes.Patch[E] {
	patch := changes.Patch[E]{Put: put, Whole: batch.Whole}
	if batch.Last {
		patch.Version = &version
	}
	for _, key := range batch.Others {
		if key.Kind == kind {
			patch.Remove = append(patch.Remove, key)
		}
	}
	return patch
}

// adoptReaders takes a master's readers, and with lower goes back to their offsets.
func (f *Follower) adoptReaders(readers []progress.Copy, lower bool) error {
	if len(readers) == 0 {
		return nil
	}
	if d := f.Deletions; lower {
		d.mu.Lock()
		for i := range readers {
			d.outdated.add(readers[i].Key())
		}
		d.mu.Unlock()
	}
	lowered, err := f.Progress.Adopt(readers, lower)
	// After a failure, the offsets may have been lowered in memory alone.
	// So may a reset's have been by a round, if that came first.
	wasReset := slices.ContainsFunc(readers, func(r progress.Copy) bool { return len(r.Stale) > 0 && len(r.Offsets) > 0 })
	if lowered || wasReset || f.unsaved {
		failed := f.Offsets.Flush()
		f.unsaved, err = failed != nil, errors.Join(err, failed)
	}
	return err
}
