package mirror

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/changes"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/snapshot"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/vfs"
)

// GetDeletions is a request that only Goddard's brokers send and serve. It has a LogProof
// as its body, and is answered with a DeletionList.
const GetDeletions protocol.Code = 30001

const (
	// maxDeletedGroups is how many of the latest deletions of groups are kept.
	maxDeletedGroups = 4096
	// maxRestarts limits the restarts that wait for a Java master to explain them.
	maxRestarts   = 100_000
	groupsVersion = 1
)

// A LogProof names the asker's newest record, which only a copy of the same log has.
type LogProof struct {
	Offset int64  `fastjson:"offset"` // -1 if its log is empty
	Digest string `fastjson:"sha256"`
	// Known is the version of a list that the asker needs no more, and gets empty.
	Known string `fastjson:"known"`
	// Only, unless nil, asks for just these entries.
	Only *DeletionNames `fastjson:"only,omitzero"`
}

// DeletionNames names entries of a DeletionList.
type DeletionNames struct {
	Topics []string `fastjson:"topics"`
	Groups []string `fastjson:"groups"`
}

// A DeletionList is what a broker has deleted, or has forgotten because its master did.
type DeletionList struct {
	Version string `fastjson:"version"`
	// SameLog says that the broker has the record of the proof.
	SameLog bool `fastjson:"sameLog"`
	// Topics gives the log offset of each topic's last deletion.
	Topics map[string]int64 `fastjson:"topics"`
	// Groups gives a time that is new each time that a group is deleted with its offsets.
	Groups map[string]int64 `fastjson:"groups"`
	// Oldest gives the first record in the queues of each topic that was asked for by name,
	// and was never deleted. The topic itself may have left the table.
	Oldest map[string]RecordProof `fastjson:"oldest,omitzero"`
}

// A RecordProof names a record, so that a peer can tell whether it has the same one.
type RecordProof struct {
	Offset int64  `fastjson:"offset"`
	Digest string `fastjson:"sha256"`
}

// deletedGroups is goddard/deletedgroups.json. It is history, so Java's running
// in between leaves it true.
type deletedGroups struct {
	Version   int32            `fastjson:"version"`
	DeletedAt map[string]int64 `fastjson:"groups"`
}

// Readers is what a broker does to its consumers' state when its master has deleted something.
type Readers struct {
	// Forget makes groups new to topics, and DropOffsets removes only their offsets.
	Forget, DropOffsets func(match func(offsets.Key) bool) error
	// DropTopics removes topics' offsets, calls dropQueues, and doubts the offsets that consumers hold.
	DropTopics func(names []string, dropQueues func() error) error
	// Rewind puts every group back to the start of queues, with the same doubt.
	Rewind func([]store.QueueID) error
}

// Deletions has a slave forget what its master deleted.
//
// Neither the log nor the tables show a deletion for certain: a topic may have been
// made again, and a master may have lost its tables. So each broker keeps a list, of
// topics in its store and of groups here. A slave carries out the entries of its
// master's list that its own lacks, and only if the master proves to have the same
// log. It forgets the offsets first and records the entry last, so a crash has it
// start over. A Java master has no list: see [Follower.inferDeletions].
//
// Whoever the master is, a queue that its log begins again has its offsets put back to 0.
type Deletions struct {
	store   *store.Store
	changes *changes.Log
	log     *slog.Logger
	readers Readers
	groups  *snapshot.File[deletedGroups]
	run     string // sets this process's versions apart

	mu       sync.Mutex
	outdated outdated
	// applied is the master's list as last carried out. The store's may have let an entry go.
	applied  map[string]int64
	known    string // its version, if the log here reached all of it
	restarts []store.Restart
	awaited  int64 // the first deletion in it that the log here had not reached, or 0
}

// OpenDeletions reads the list of the store at root.
func OpenDeletions(fs vfs.FS, log *slog.Logger, root string, s *store.Store, changed *changes.Log, readers Readers) (*Deletions, error) {
	path := filepath.Join(root, "goddard", "deletedgroups.json")
	groups, err := snapshot.Open[deletedGroups](fs, log, path)
	if err != nil {
		return nil, err
	}
	if version := groups.Get().Version; version > groupsVersion {
		return nil, fmt.Errorf("%s has format %d and this Goddard reads %d: use a newer one", path, version, groupsVersion)
	}
	return &Deletions{store: s, changes: changed, log: log, readers: readers, groups: groups, run: rand.Text()}, nil
}

// NoteGroup records that a group has been deleted with its offsets.
func (d *Deletions) NoteGroup(name string) error {
	_, err := d.groups.Update(func(old *deletedGroups) (*deletedGroups, error) {
		times := make(map[string]int64, len(old.DeletedAt)+1)
		when := time.Now().UnixMicro()
		for group, at := range old.DeletedAt {
			times[group], when = at, max(when, at+1)
		}
		times[name] = when
		return latestOf(times), nil
	})
	d.changes.Record(changes.Key{Kind: changes.GroupDeletion, Group: name})
	return err
}

// List answers GetDeletions.
func (d *Deletions) List(proof *LogProof) *DeletionList {
	digest, err := d.store.Digest(proof.Offset)
	same := proof.Offset < 0 || err == nil && hex.EncodeToString(digest[:]) == proof.Digest
	times, latest := d.groups.Get().DeletedAt, int64(0)
	for _, when := range times {
		latest = max(latest, when)
	}
	list := &DeletionList{Version: fmt.Sprintf("%s-%d-%d", d.run, d.store.DeletionCount(), latest), SameLog: same}
	switch {
	case proof.Only != nil:
		list.Topics, list.Groups, list.Oldest = map[string]int64{}, map[string]int64{}, map[string]RecordProof{}
		for _, topic := range proof.Only.Topics {
			if _, repeated := list.Topics[topic]; repeated {
				continue
			}
			if list.Topics[topic] = d.store.DeletedAt(topic); list.Topics[topic] > 0 {
				continue
			}
			if record, found := d.oldest(topic); found {
				list.Oldest[topic] = record
			}
		}
		for _, group := range proof.Only.Groups {
			if when, deleted := times[group]; deleted {
				list.Groups[group] = when
			}
		}
	case list.Version != proof.Known:
		list.Topics, list.Groups = d.store.Deletions(), times
	}
	return list
}

// oldest returns the first record in a topic's queues, if one can be read.
func (d *Deletions) oldest(topic string) (_ RecordProof, found bool) {
	spans, err := d.store.Spans(topic)
	if err != nil || len(spans) == 0 {
		return RecordProof{}, false
	}
	first := slices.MinFunc(spans, func(a, b store.Span) int { return cmp.Compare(a.FirstRecord, b.FirstRecord) }).FirstRecord
	digest, err := d.store.Digest(first)
	return RecordProof{first, hex.EncodeToString(digest[:])}, err == nil
}

// deletions returns nil if the peer keeps no list.
func (p peer) deletions(ctx context.Context, known string, only *DeletionNames) (*DeletionList, error) {
	last, err := p.Store.LastRecord()
	if err != nil {
		return nil, err
	}
	proof := LogProof{Offset: last, Known: known, Only: only}
	if last >= 0 {
		digest, err := p.Store.Digest(last)
		if err != nil {
			return nil, err
		}
		proof.Digest = hex.EncodeToString(digest[:])
	}
	resp, err := p.send(ctx, protocol.NewRequest(GetDeletions, nil, fastjson.Marshal(&proof)))
	if refusal, ok := errors.AsType[*protocol.Error](err); ok && refusal.Code == protocol.RequestCodeNotSupported {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var list DeletionList
	return &list, fastjson.Unmarshal(resp.Body, &list)
}

// apply carries out a master's list, or a part of it. asked is the version that was known
// when it was asked for. settled says that the log here has reached every deletion in it.
func (d *Deletions) apply(list *DeletionList, asked string, isPart bool) (settled bool, err error) {
	if !list.SameLog {
		return false, nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.restarts, d.awaited = nil, 0 // the list explains the restarts
	if list.Version == asked && !isPart {
		return true, nil
	}
	start, end := d.store.Marks().Start, d.store.End()
	reached, topics, groups := map[string]int64{}, map[string]int64{}, map[string]bool{}
	settled = true
	for topic, at := range list.Topics {
		if at > end {
			d.awaited = min(at, cmp.Or(d.awaited, at))
			at, settled = end, false
		}
		reached[topic] = at
		if at > max(start, d.store.DeletedAt(topic)) && at != d.applied[topic] {
			topics[topic] = at
		}
	}
	for group, when := range list.Groups {
		if when != d.groups.Get().DeletedAt[group] {
			groups[group] = true
		}
	}
	if err := d.drop(topics, groups); err != nil {
		return false, err
	}
	if len(groups) > 0 {
		if err := d.adoptGroups(list.Groups, isPart); err != nil {
			return false, err
		}
	}
	d.known = ""
	if !isPart {
		d.applied = reached
	}
	if !isPart && settled {
		d.known = list.Version
	}
	return settled, nil
}

// adoptGroups records a master's deletions of groups.
func (d *Deletions) adoptGroups(times map[string]int64, isPart bool) error {
	_, err := d.groups.Update(func(old *deletedGroups) (*deletedGroups, error) {
		all := map[string]int64{}
		if isPart {
			maps.Copy(all, old.DeletedAt)
		}
		maps.Copy(all, times)
		return latestOf(all), nil
	})
	return err
}

// latestOf drops all but the latest deletions of groups.
func latestOf(times map[string]int64) *deletedGroups {
	if extra := len(times) - maxDeletedGroups; extra > 0 {
		first := slices.Sorted(maps.Values(times))[extra]
		maps.DeleteFunc(times, func(_ string, when int64) bool { return when < first })
	}
	return &deletedGroups{groupsVersion, times}
}

// Cut is for a log that has been cut back, and may copy deleted records again.
func (d *Deletions) Cut() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.applied, d.known = nil, ""
}

func (d *Deletions) awaitedOffset() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.awaited
}

func (d *Deletions) knownVersion() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.known
}

// drop forgets the offsets of topics and groups, and the topics' queues up to their
// log offsets. d.mu is held.
func (d *Deletions) drop(topics map[string]int64, groups map[string]bool) error {
	if len(topics)+len(groups) == 0 {
		return nil
	}
	for group := range groups {
		d.outdated.add(offsets.Key{Group: group})
		d.log.Info("forgetting the offsets of a group that the master deleted", "group", group)
	}
	if err := d.readers.Forget(func(key offsets.Key) bool { return groups[key.Group] }); err != nil || len(topics) == 0 {
		return err
	}
	for topic, at := range topics {
		d.outdated.add(offsets.Key{Topic: topic})
		d.log.Info("forgetting a topic that the master deleted", "topic", topic, "logOffset", at)
	}
	return d.readers.DropTopics(slices.Collect(maps.Keys(topics)), func() error {
		return d.store.DeleteTopicsAt(topics)
	})
}

// Rewind puts every group back to the start of queues that began again.
func (d *Deletions) Rewind(restarts []store.Restart) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.restarts = append(d.restarts, restarts[:min(len(restarts), maxRestarts-len(d.restarts))]...)
	var queues []store.QueueID
	for _, r := range restarts {
		d.outdated.add(offsets.Key{Topic: r.Topic})
		d.log.Info("the master began a queue again, and its consumers start at 0", "topic", r.Topic, "queue", r.Queue)
		queues = append(queues, r.QueueID)
	}
	return d.readers.Rewind(queues)
}

// explainRestarts is for a slave whose master tells it of every deletion.
func (d *Deletions) explainRestarts() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.restarts = nil
}

// beginCopy is called before the master is asked for all its offsets.
func (d *Deletions) beginCopy() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.outdated = outdated{}
}

// unheardBy returns a test for offsets that were deleted here, and that a slave with
// this list may still hold. A nil list is Java's, which has heard of nothing for certain.
func (d *Deletions) unheardBy(list *DeletionList) func(offsets.Key) bool {
	if list == nil {
		list = new(DeletionList)
	}
	topics, groups := d.store.Deletions(), d.groups.Get().DeletedAt
	return func(key offsets.Key) bool {
		when, deleted := groups[key.Group]
		return list.Topics[key.Topic] < topics[key.Topic] || deleted && list.Groups[key.Group] != when
	}
}
