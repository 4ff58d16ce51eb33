package broker

// Opening the store, and the tables that are kept beside it.

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/goddard-mq/goddard/broker/internal/appender"
	"github.com/goddard-mq/goddard/broker/internal/backfill"
	"github.com/goddard-mq/goddard/broker/internal/changes"
	"github.com/goddard-mq/goddard/broker/internal/groups"
	"github.com/goddard-mq/goddard/broker/internal/lag"
	"github.com/goddard-mq/goddard/broker/internal/mirror"
	"github.com/goddard-mq/goddard/broker/internal/modes"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/progress"
	"github.com/goddard-mq/goddard/broker/internal/purge"
	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/broker/internal/reader"
	"github.com/goddard-mq/goddard/broker/internal/relay"
	"github.com/goddard-mq/goddard/broker/internal/role"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/container"
	"github.com/goddard-mq/goddard/internal/downgrade"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/vfs"
)

// open makes every part that has state on disk. wire is for calls to other servers.
func (b *Broker) open(wire remoting.Config) error {
	if err := b.checkAccess(); err != nil {
		return err
	}
	if err := b.openStore(); err != nil {
		return err
	}
	err := inTurn(b.openGroup, b.openTables, b.openBackfill, b.openAccess)
	if err == nil {
		b.newRegistrar(wire) // the parts that follow may make topics, which it announces
		err = inTurn(b.openProgress, b.openTimers, b.openPops, b.openDeletions, b.openDelays)
	}
	if err != nil {
		return errors.Join(err, b.store.Close())
	}
	b.newTransactions()
	b.newLag()
	// Consumers must be served even from a full disk, where this may fail.
	if err := b.topics.FinishDeletion(b.store.LastRun().Ours, b.purger.Topics); err != nil {
		b.log.Error("cannot finish deleting topics: delete them again before they are made anew", "error", err)
	}
	b.newRetention()
	return nil
}

// inTurn runs steps until one fails.
func inTurn(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (b *Broker) openStore() (err error) {
	cfg := b.cfg.StoreConfig()
	cfg.FS, cfg.Log, cfg.Clock, cfg.FewQueues = b.fs, b.log, b.clock, b.fewQueues
	cfg.OnAppend, cfg.OnVisible = b.role.Appended, b.queuesGrew
	cfg.OnRestart = func(restarts []store.Restart) error { return b.deletions.Rewind(restarts) }
	b.store, err = store.Open(cfg)
	if err != nil {
		return err
	}
	b.changes = changes.New(b.store.End)
	// kill -9 may have come between a table's rename and its sync. A power cut must
	// not take back what this run goes by. If the sync fails, the next save says so.
	if !b.store.LastRun().Clean {
		_ = vfs.SyncDirAndName(b.fs, filepath.Join(b.cfg.StorePathRootDir, "config"))
	}
	return nil
}

// queuesGrew tells those who wait for messages which queues have more. The store calls
// it, and only after an append.
func (b *Broker) queuesGrew(ends []store.QueueEnd) {
	b.heldPulls.Grew(ends)
	b.role.Grew(ends)
	for _, end := range ends {
		b.downgrade.Stored(end.Topic)
		switch end.Topic {
		case message.ScheduleTopic:
			b.delays.Grew()
		case message.TimerTopic:
			b.timers.Grew()
		}
	}
	b.pops.Grew(ends)
	b.heldPops.Grew(ends)
	if b.cfg.EnableControllerMode {
		b.role.Appended() // a slave shows only what its master shows, which a sync may have moved
	}
}

func (b *Broker) openGroup() (err error) {
	b.group, err = role.Open(role.Config{FS: b.fs, Log: b.log, Store: b.store, Changes: b.changes, Current: &b.role, Settings: &b.cfg, Addr: b.live.Addr, Unfit: b.unfit, Broken: b.broken})
	return err
}

// openTables reports all the tables that are damaged, not only the first.
func (b *Broker) openTables() error {
	cfg, root := &b.cfg, b.cfg.StorePathRootDir
	var failed [5]error
	b.downgrade, failed[4] = downgrade.Open(b.fs, b.log, root)
	if b.downgrade != nil {
		cfg.Inherit4()
		b.live.Replace(cfg, b.live.Get().Version)
	}
	b.topics, failed[0] = topics.Open(b.fs, b.log, cfg, b.changes)
	b.groups, failed[1] = groups.Open(b.fs, b.log, cfg, b.changes)

	b.meters = rate.New(b.topics.IsSystem)
	b.appender = appender.New(appender.Config{Store: b.store, Meters: b.meters, SyncFlush: cfg.FlushDiskType == conf.SyncFlush, Timeout: cfg.SyncFlushTimeout})
	b.reader = reader.New(b.store, b.live.Conf, container.Memory(os.DirFS("/")))
	b.relay = relay.New(relay.Config{Store: b.store, Appender: b.appender, Clock: b.clock, Log: b.log, Skips: b.skips})

	b.offsets, failed[2] = offsets.Open(b.fs, b.log, root, b.appender.WaitDurable)
	b.modes, failed[3] = modes.Open(b.fs, b.log, root, b.changes)
	return errors.Join(failed[:]...)
}

func (b *Broker) openBackfill() (err error) {
	b.backfill, err = backfill.Open(backfill.Config{
		FS: b.fs, Root: b.cfg.StorePathRootDir, Log: b.log, Store: b.store, Relay: b.relay, Topics: b.topics, Groups: b.groups,
	})
	if err != nil || !role.StartsAsMaster(&b.cfg) {
		return err
	}
	// Consumers must be served even from a full disk, where this may fail.
	if err := b.backfill.Lead(); err != nil {
		b.log.Error("cannot create the topics that the log has messages for; the next start tries again", "error", err)
	}
	return nil
}

func (b *Broker) openProgress() (err error) {
	b.progress, err = progress.Open(progress.Config{
		FS: b.fs, Root: b.cfg.StorePathRootDir, Log: b.log, Store: b.store, Offsets: b.offsets, Skips: b.skips,
		Master: b.role.IsMaster, SoleSource: b.role.IsSoleSource, Changes: b.changes, WaitCopied: b.role.PauseForChanges,
	})
	if err != nil || !role.StartsAsMaster(&b.cfg) {
		return err
	}
	// With SYNC_FLUSH, Goddard shows consumers only what a power cut cannot take. A slave
	// that is promoted by hand may lack what they read from its master.
	last := b.store.LastRun()
	mayHaveLostTail := !last.Clean && (!last.Ours || b.cfg.FlushDiskType != conf.SyncFlush)
	if err := b.progress.Lead(mayHaveLostTail || b.backfill.WasSlave()); err != nil {
		b.log.Error("cannot save consumer offsets", "error", err)
	}
	return nil
}

func (b *Broker) newLag() {
	b.lag = lag.New(lag.Config{
		Log: b.log, Clock: b.clock, Store: b.store, Topics: b.topics, Groups: b.groups, Offsets: b.offsets, Progress: b.progress, Pops: b.pops,
	})
	if role.StartsAsMaster(&b.cfg) {
		b.lag.WarnOfStranded(nil)
	}
}

// openDeletions also finishes what a crash interrupted.
func (b *Broker) openDeletions() (err error) {
	b.purger = purge.New(purge.Config{
		Store: b.store, Offsets: b.offsets, Progress: b.progress, Pops: b.pops, Pulls: b.heldPulls, Meters: b.meters, Broadcasters: b.clients.Broadcasters,
		Changes: b.changes,
	})
	b.deletions, err = mirror.OpenDeletions(b.fs, b.log, b.cfg.StorePathRootDir, b.store, b.changes, mirror.Readers{
		Forget: b.purger.Readers, DropOffsets: b.purger.Offsets, DropTopics: b.purger.CopiedTopics, Rewind: b.purger.Rewind,
	})
	if err != nil {
		return err
	}
	if err := b.store.SettleRestarts(); !vfs.IsFull(err) { // a full disk must not keep consumers from what is there
		return err
	}
	return nil
}
