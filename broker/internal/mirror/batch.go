package mirror

// The master's side of copying by change.

import (
	"errors"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/changes"
	"github.com/goddard-mq/goddard/broker/internal/groups"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/progress"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
)

// GetChanges is a request that only Goddard's brokers send and serve. It has a Poll as its
// body, and is answered with a Batch.
const GetChanges protocol.Code = 30003

const (
	// A batch ends at this many keys, or once it has this many bytes.
	maxBatchKeys  = 2000
	maxBatchBytes = 4 << 20
	// pollWait is the longest that a master holds a poll.
	pollWait = time.Second
)

// A Poll asks a master for changes. One with no session, or one that has ended, begins a subscription.
type Poll struct {
	changes.Report
	// Announce asks for nothing: see [changes.Log.Announce].
	Announce   bool  `fastjson:"announce,omitzero"`
	WaitMillis int64 `fastjson:"waitMillis"`
	// Ends, unless nil, asks for that instead of changes.
	Ends *EndsQuery `fastjson:"ends,omitzero"`
}

// A Batch holds the values that some keys have now.
type Batch struct {
	Session string `fastjson:"session"`
	// Position is that after its last key.
	Position int64 `fastjson:"position"`
	// Whole marks the batches with which a subscription begins, which hold all that there
	// is. Last marks the last of those, and any later batch that leaves nothing queued.
	Whole bool `fastjson:"whole"`
	Last  bool `fastjson:"last"`

	TopicVersion body.DataVersion `fastjson:"topicVersion"`
	GroupVersion body.DataVersion `fastjson:"groupVersion"`

	// CurrentTo is a log offset. With Last, the tables account for every record before it.
	// Of the Whole batches, the first has it for all.
	CurrentTo int64 `fastjson:"currentTo"`

	Topics  []body.TopicConfig `fastjson:"topics,omitzero"`
	Groups  []groups.Copy      `fastjson:"groups,omitzero"`
	Modes   []body.ModeSetting `fastjson:"modes,omitzero"`
	Readers []progress.Copy    `fastjson:"readers,omitzero"`
	// Others are the keys that have no value, and those of deletions.
	Others []changes.Key `fastjson:"others,omitzero"`
	// Ends answers an EndsQuery.
	Ends []QueueEnd `fastjson:"ends,omitzero"`
}

// Serve takes a slave's poll, and calls answer once: on another goroutine if the poll waits.
// owner stands for the connection.
func (b *Metadata) Serve(poll *Poll, owner any, answer func(*Batch, error)) {
	if poll.Announce {
		answer(new(Batch), b.Changes.Announce(&poll.Report, owner))
		return
	}
	if poll.Ends != nil {
		answer(b.queueEnds(poll.Ends))
		return
	}
	poll.Resend = poll.Resend[:min(len(poll.Resend), maxBatchKeys)]
	ready, err := b.Changes.Acknowledge(&poll.Report, owner)
	var listedAt int64 // a log offset from before a new subscription's keys were listed
	if errors.Is(err, changes.ErrNoSession) {
		listedAt = b.Backfill.Current()
		poll.Report = changes.Report{Slave: poll.Slave, Run: poll.Run}
		poll.Session, err = b.Changes.Subscribe(&poll.Report, owner, b.keys)
	}
	switch {
	case err != nil:
		answer(nil, err)
	case ready == nil:
		answer(b.batch(&poll.Report, listedAt))
	default:
		go func() { // the slave's next poll ends it, so there is one for each slave
			select {
			case <-ready:
			case <-time.After(time.Duration(min(poll.WaitMillis, pollWait.Milliseconds())) * time.Millisecond):
			}
			answer(b.batch(&poll.Report, listedAt))
		}()
	}
}

// keys lists all that there is, and is never empty.
func (b *Metadata) keys() []changes.Key {
	keys := []changes.Key{topics.Key("")}
	for name := range b.Topics.All().Topics {
		keys = append(keys, topics.Key(name))
	}
	for name := range b.Groups.Names() {
		keys = append(keys, groups.Key(name))
	}
	for topic, byGroup := range b.Modes.All().Modes {
		for group := range byGroup {
			keys = append(keys, changes.Key{Kind: changes.Mode, Topic: topic, Group: group})
		}
	}
	for _, key := range b.Progress.Keys() {
		keys = append(keys, progress.Key(key))
	}
	return keys
}

func (b *Metadata) batch(r *changes.Report, listedAt int64) (*Batch, error) {
	// The versions are read first, so that they promise no change that the slave lacks.
	batch := &Batch{Session: r.Session, Position: r.Received, TopicVersion: b.Topics.Version(), GroupVersion: b.Groups.Version()}
	batch.CurrentTo = b.Backfill.Current()
	run, err := b.Changes.Next(r, maxBatchKeys)
	if err != nil {
		return nil, err
	}
	batch.Whole, batch.Last = run.Whole, run.Last
	if run.Whole {
		batch.CurrentTo = listedAt
	}
	size := 0
	for _, key := range run.Keys {
		if size >= maxBatchBytes {
			batch.Last = false
			break
		}
		size += len(fastjson.Marshal(b.add(batch, key)))
		batch.Position++
	}
	return batch, nil
}

// add puts a key's value in a batch, and returns it.
func (b *Metadata) add(batch *Batch, key changes.Key) any {
	switch key.Kind {
	case changes.Topic:
		if topic, exists := b.Topics.Get(key.Topic); exists {
			topic.Name = key.Topic
			batch.Topics = append(batch.Topics, topic)
			return &topic
		}
	case changes.Group:
		if group, exists := b.Groups.Export(key.Group); exists {
			batch.Groups = append(batch.Groups, group)
			return &group
		}
	case changes.Mode:
		if mode, exists := b.Modes.Get(key.Topic, key.Group); exists {
			mode.Topic, mode.Group = key.Topic, key.Group
			batch.Modes = append(batch.Modes, mode)
			return &mode
		}
	case changes.Reader:
		if reader, exists := b.Progress.Export(offsets.Key{Topic: key.Topic, Group: key.Group}); exists {
			batch.Readers = append(batch.Readers, reader)
			return &reader
		}
	}
	batch.Others = append(batch.Others, key)
	return &key
}
