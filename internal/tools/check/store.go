package check

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/internal/downgrade"
	"github.com/goddard-mq/goddard/internal/statefile"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/inspect"
)

// Store is what a store holds.
type Store struct {
	Root string `json:"root"`
	// State is running, stopped or crashed. ServedBy is goddard or java.
	State    string          `json:"state"`
	ServedBy string          `json:"servedBy"`
	Holders  inspect.Holders `json:"holders"`
	// Ledger is nil for an ordinary store.
	Ledger *store.LedgerState `json:"ledger,omitempty"`
	// Contents is nil if a start would be refused.
	Contents *Contents `json:"contents"`
}

// Contents count what would carry over.
type Contents struct {
	LogStart int64     `json:"logStart"`
	LogEnd   int64     `json:"logEnd"`
	Oldest   time.Time `json:"oldest,omitzero"`
	Newest   time.Time `json:"newest,omitzero"`
	// ReplayBytes is how much of the log a start would derive queues from.
	ReplayBytes int64 `json:"replayBytes"`

	Topics  int `json:"topics"`
	Groups  int `json:"groups"`
	Offsets int `json:"consumerOffsets"`
	Queues  int `json:"queues"`
	// Messages leaves out those in the broker's own queues.
	Messages int64   `json:"messages"`
	Pending  Pending `json:"pending"`
}

func (c *checker) checkStore(ctx context.Context) error {
	cfg := c.review.Broker.StoreConfig()
	s, err := inspect.Open(ctx, cfg, c.Meter)
	if err != nil && len(c.review.Errors) > 0 && ctx.Err() == nil {
		c.warn("the store was not looked at: %v", err)
		return nil
	}
	if err != nil {
		return err
	}
	defer s.Close() //nolint:errcheck // only read
	if !s.Exists && s.Refusal == nil {
		c.warn("there is no store at %s, so a start would make an empty one; if Java has one, check storePathRootDir and the user", cfg.Root)
		return nil
	}
	c.Store = &Store{Root: cfg.Root, State: s.State(), ServedBy: s.ServedBy(), Ledger: s.Ledger}
	if c.Store.Holders, err = inspect.FindHolders(cfg.Root); err != nil {
		return err
	}
	if c.Broker != "" && !s.Running {
		c.block("store", "nobody has the lock of %s, so it is not the store of the broker at %s: run this where that broker runs", cfg.Root, c.Broker)
	}
	back, err := downgrade.Inspect(s.FS(), cfg.Root)
	if err != nil {
		c.block("damage", "%v", err)
	}
	c.Downgrade = &Downgrade{Report: back}
	defer c.judgeDowngrade() // once the queues have added to it
	if c.Java == nil && !store.LastOpenedByGoddard(cfg.Root) && (s.End > 0 || s.Running || s.Refusal != nil) {
		c.compare(c.review.AsJavaReads(back.From4))
	}
	c.checkUsers(s)
	if objection := s.StartError(); objection != nil {
		kind := "damage"
		if errors.Is(objection, store.ErrUnsupportedFormat) {
			kind = "variant"
		} else if !errors.Is(objection, store.ErrDamaged) {
			kind = "store"
		}
		for line := range strings.Lines(objection.Error()) {
			c.block(kind, "%s", strings.TrimSpace(line))
		}
		return nil
	}
	c.checkLedger(ctx, s)
	if s.Rebuild {
		c.warn("a consume queue is missing or damaged, so a start would first read the whole log")
	}
	if s.Orphans > 0 && !s.Running {
		c.warn("%d whole records lie after a torn write, and a start would move them to %s", s.Orphans, filepath.Join(cfg.Root, "goddard"))
	}
	if s.End < s.Synced {
		c.warn("the log ends at offset %d, and had been synced to %d: its last records are lost", s.End, s.Synced)
	}
	return c.count(s)
}

func (c *checker) judgeDowngrade() {
	c.Downgrade.ReadableBy4 = len(c.Downgrade.Uses) == 0
	for _, use := range c.Downgrade.Uses {
		if c.Downgrade.From4 {
			c.warn("the store came from 4.x and has been used for %s: %s", use.Feature, use.Effect)
		}
	}
}

func (c *checker) count(s *inspect.Store) error {
	contents, err := s.Contents(isOwnTopic)
	if err != nil {
		return err
	}
	var topics body.TopicTable
	var groups body.GroupTable
	r := &reader{store: s, contents: contents, reviveTopic: revivePrefix + c.review.Broker.BrokerClusterName}
	for _, file := range []struct {
		name string
		into any
	}{
		{"topics.json", &topics}, {"subscriptionGroup.json", &groups}, {"consumerOffset.json", &r.offsets},
		{"delayOffset.json", &r.delays}, {"consumerOrderInfo.json", &r.orders},
	} {
		path := filepath.Join(s.Config.Root, "config", file.name)
		if _, err := statefile.Load(s.FS(), nil, path, func(data []byte) error { return fastjson.Unmarshal(data, file.into) }); err != nil {
			c.block("damage", "%v", err)
		}
	}
	found := &Contents{
		LogStart: contents.Start, LogEnd: contents.End, Oldest: timeOf(contents.OldestTime), Newest: timeOf(contents.NewestTime),
		ReplayBytes: contents.End - max(s.Derived, contents.Start), Topics: len(topics.Topics), Groups: len(groups.Groups),
	}
	for _, queues := range r.offsets.Offsets {
		found.Offsets += len(queues)
	}
	for _, q := range contents.Queues() {
		if found.Queues++; !isOwnTopic(q.Topic) {
			found.Messages += q.Max - q.Min
		}
		if q.Max > q.Min {
			c.Downgrade.Add(q.Topic)
		}
	}
	if found.Pending, err = r.pending(); found.Pending.Pops > 0 {
		c.Downgrade.Add(r.reviveTopic)
	}
	c.Store.Contents = found
	return err
}

func timeOf(millis int64) time.Time {
	// JSON has no way to write a year past 9999.
	if millis <= 0 || millis >= time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli() {
		return time.Time{}
	}
	return time.UnixMilli(millis).UTC()
}
