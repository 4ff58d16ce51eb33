package core

// These tests are a front end with no network: they call the operations directly, on a
// fake disk and clock, with fakes for the role, the slaves and the client.

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/appender"
	"github.com/goddard-mq/goddard/broker/internal/changes"
	"github.com/goddard-mq/goddard/broker/internal/clients"
	"github.com/goddard-mq/goddard/broker/internal/delay"
	"github.com/goddard-mq/goddard/broker/internal/groups"
	"github.com/goddard-mq/goddard/broker/internal/lag"
	"github.com/goddard-mq/goddard/broker/internal/locks"
	"github.com/goddard-mq/goddard/broker/internal/modes"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/pop"
	"github.com/goddard-mq/goddard/broker/internal/progress"
	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/broker/internal/reader"
	"github.com/goddard-mq/goddard/broker/internal/relay"
	"github.com/goddard-mq/goddard/broker/internal/retention"
	"github.com/goddard-mq/goddard/broker/internal/settings"
	"github.com/goddard-mq/goddard/broker/internal/skips"
	"github.com/goddard-mq/goddard/broker/internal/stats"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/broker/internal/txn"
	"github.com/goddard-mq/goddard/broker/internal/waiters"
	"github.com/goddard-mq/goddard/internal/clock"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

type rig struct {
	Core
	t      *testing.T
	cfg    Config
	role   *fakeRole
	slaves *fakeSlaves
	peer   *fakePeer
	caller *Caller
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func withCore(t *testing.T, extra map[string]string, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		keys := map[string]string{
			"brokerName": "a", "flushDiskType": "ASYNC_FLUSH", "brokerIP1": "127.0.0.1", "storePathRootDir": "/store", "mappedFileSizeCommitLog": "1048576",
			"mappedFileSizeConsumeQueue": "6000", "maxHashSlotNum": "100", "maxIndexNum": "1000", "mappedFileSizeTimerLog": "4096",
		}
		maps.Copy(keys, extra)
		cfg := must(conf.NewBroker(keys))
		cfg.TimerWheelPlaces = 2048
		r := &rig{t: t, role: new(fakeRole), slaves: new(fakeSlaves), peer: new(fakePeer)}
		r.open(cfg)
		defer func() { assert.NoError(t, errors.Join(r.cfg.Pops.Close(), r.cfg.Store.Close())) }()
		r.cfg.Appender.Lead(r.slaves)
		require.NoError(t, r.cfg.Progress.Lead(false))
		r.Core, r.caller = New(r.cfg), &Caller{Client: &Client{Peer: r.peer}, Request: protocol.SendMessage}
		test(t, r)
	})
}

func (r *rig) open(cfg *conf.Broker) {
	const root = "/store"
	fs, log, c := crashfs.New(1), slog.New(slog.DiscardHandler), &r.cfg
	*c = Config{
		Log: log, Clock: clock.New(nil), Settings: settings.New(cfg, log, time.Now()), Role: r.role, Counters: stats.NewCounters(time.Now()),
		Clients: clients.New(log), Locks: locks.New(time.Minute), HeldPulls: waiters.NewPulls(), HeldPops: waiters.NewPops(10, 100),
		Changes: changes.New(func() int64 { return 0 }), Replication: unreplicated{},
	}
	c.Topics, c.Groups, c.Modes = must(topics.Open(fs, log, cfg, c.Changes)), must(groups.Open(fs, log, cfg, c.Changes)), must(modes.Open(fs, log, root, c.Changes))
	storeConfig := cfg.StoreConfig()
	storeConfig.FS, storeConfig.Log, storeConfig.Clock = fs, log, c.Clock
	storeConfig.OnVisible = func(ends []store.QueueEnd) {
		c.HeldPulls.Grew(ends)
		c.HeldPops.Grew(ends)
	}
	c.Store, c.Meters, c.OwnTopics = must(store.Open(storeConfig)), rate.New(c.Topics.IsSystem), topics.NewProvider(c.Topics, log, func() {})
	c.Appender = appender.New(appender.Config{Store: c.Store, Meters: c.Meters, Timeout: time.Second})
	c.Reader = reader.New(c.Store, c.Settings.Conf, 1<<30)
	c.Retention = retention.New(retention.Config{FS: fs, Store: c.Store, Log: log, Settings: c.Settings.Conf})
	c.Offsets = must(offsets.Open(fs, log, root, c.Appender.WaitDurable))
	skipped, host := skips.New(log), c.Settings.Get().StoreHost
	c.Progress = must(progress.Open(progress.Config{
		FS: fs, Root: root, Log: log, Store: c.Store, Offsets: c.Offsets, Skips: skipped, Master: r.role.IsMaster, SoleSource: r.role.IsMaster,
		Changes: c.Changes, WaitCopied: func() {},
	}))
	moves := relay.New(relay.Config{Store: c.Store, Appender: c.Appender, Clock: c.Clock, Log: log, Skips: skipped})
	c.Delays = must(delay.Open(delay.Config{
		FS: fs, Log: log, Root: root, Store: c.Store, Clock: c.Clock, Appender: c.Appender, Relay: moves, Delays: cfg.MessageDelayLevel,
	}))
	c.Transactions = txn.New(txn.Config{
		Log: log, Store: c.Store, Clock: c.Clock, Meters: c.Meters, Appender: c.Appender, Reader: c.Reader, Relay: moves, Offsets: c.Offsets,
		Host: host, Settings: c.Settings.Conf, Producer: c.Clients.AnyProducer,
	})
	c.Pops = must(pop.Open(pop.Config{
		FS: fs, Log: log, Store: c.Store, Clock: c.Clock, Meters: c.Meters, Appender: c.Appender, Reader: c.Reader, Relay: moves,
		Settings: cfg, Host: host, Topics: c.Topics, Offsets: c.Offsets, Progress: c.Progress, Skips: skipped, Waiters: c.HeldPops,
		HasGroup: c.Groups.Has, EnsureTopic: c.OwnTopics.EnsureNamed,
	}))
	c.Lag = lag.New(lag.Config{
		Log: log, Clock: c.Clock, Store: c.Store, Topics: c.Topics, Groups: c.Groups, Offsets: c.Offsets, Progress: c.Progress, Pops: c.Pops,
	})
}

// unreplicated is the Replication of a broker whose changes have nobody to wait for.
type unreplicated struct{ Replication }

func (unreplicated) ChangesCopied() error { return nil }

type fakeRole struct{ isSlave bool }

func (f *fakeRole) IsMaster() bool { return !f.isSlave }
func (*fakeRole) IsFenced() bool   { return false }

// fakeSlaves is a Replicator whose copies, if sends wait for them, come when a test says.
type fakeSlaves struct {
	waits    bool
	notReady error
	awaited  []func(error)
}

func (f *fakeSlaves) Ready() error                    { return f.notReady }
func (f *fakeSlaves) Waits() bool                     { return f.waits }
func (f *fakeSlaves) Await(_ int64, done func(error)) { f.awaited = append(f.awaited, done) }
func (*fakeSlaves) Copied(int64) error                { return nil }
func (*fakeSlaves) Confirmed(int64) error             { return nil }

// fakePeer notes what the broker asks of a client.
type fakePeer struct {
	clients.Peer
	rebalanced []string
	resets     []*clients.OffsetReset
	checks     []*txn.Check
	replies    []string
}

func (*fakePeer) RemoteAddr() netip.AddrPort { return netip.MustParseAddrPort("127.0.0.1:4000") }

func (p *fakePeer) Rebalance(group string) error {
	p.rebalanced = append(p.rebalanced, group)
	return nil
}

func (p *fakePeer) ResetOffsets(reset *clients.OffsetReset) error {
	p.resets = append(p.resets, reset)
	return nil
}

func (p *fakePeer) CheckTransaction(check *txn.Check) error {
	p.checks = append(p.checks, check)
	return nil
}

func (p *fakePeer) PushReply(_ context.Context, reply *clients.Reply) error {
	p.replies = append(p.replies, string(reply.Body))
	return nil
}

// receipts is a Receiver that keeps what it gets.
type receipts struct {
	got  map[int]Receipt
	done bool
}

func (r *receipts) Receive(n int, receipt *Receipt) {
	kept := *receipt
	kept.LogOffsets, kept.UniqKey = slices.Clone(kept.LogOffsets), slices.Clone(kept.UniqKey)
	r.got[n] = kept
}
func (*receipts) Blocked() {}
func (r *receipts) Done()  { r.done = true }

// wakes is a Waker that notes each call.
type wakes []bool

func (w *wakes) Wake(stopping bool) { *w = append(*w, stopping) }

// toT returns a message for queue 0 of topic t, with pairs of properties.
func toT(text string, properties ...string) *Message {
	m := &Message{Topic: []byte("t"), Template: []byte("TBW102"), TemplateQueues: 1, Body: []byte(text)}
	for pair := range slices.Chunk(properties, 2) {
		m.Properties = m.Properties.With(pair[0], pair[1])
	}
	return m
}

func (r *rig) send(messages ...*Message) *receipts {
	var batch Batch
	for _, m := range messages {
		require.NoError(r.t, r.Producer.Add(&batch, r.caller, m))
	}
	to := &receipts{got: map[int]Receipt{}}
	r.Producer.Commit(&batch, to)
	return to
}

func queueOfG() GroupQueue { return GroupQueue{Key: offsets.Key{Topic: "t", Group: "g"}} }

func pullFrom(offset int64) *Pull {
	return &Pull{GroupQueue: queueOfG(), Offset: offset, MaxCount: 32, Subscribes: true, Filter: Expression{Text: "*"}}
}

func bodies(records *store.Records) (texts []string) {
	for _, record := range must(message.DecodeAll(must(records.Bytes()))) {
		texts = append(texts, string(record.Body))
	}
	return texts
}

func (r *rig) pulled() *store.Records {
	found := new(store.Records)
	must(r.Consumer.Pull(r.caller, pullFrom(0), found))
	return found
}

func (r *rig) read() []string {
	return bodies(r.pulled())
}

func (r *rig) join() {
	must(r.Members.Heartbeat(r.caller, &Heartbeat{Heartbeat: body.Heartbeat{
		ClientID: "c", Producers: []body.ProducerData{{Group: "p"}}, Consumers: []body.ConsumerData{{Group: "g", MessageModel: body.Clustering}},
	}}))
}

func codeOf(err error) protocol.Code {
	if refusal, ok := errors.AsType[*protocol.Error](err); ok {
		return refusal.Code
	}
	return -1
}
