package conf

import "github.com/goddard-mq/goddard/store"

// StoreConfig describes the broker's store.
func (b *Broker) StoreConfig() store.Config {
	cfg := store.Config{
		Root: b.StorePathRootDir, SegmentSize: b.MappedFileSizeCommitLog, QueueFileSize: b.MappedFileSizeConsumeQueue,
		SyncFlush: b.FlushDiskType == SyncFlush, FlushInterval: b.FlushIntervalCommitLog,
		Index: b.MessageIndexEnable, IndexSlots: b.MaxHashSlotNum, IndexEntries: b.MaxIndexNum, DelayLevels: b.MessageDelayLevel,
	}
	if dirs, readOnly := b.CommitLogDirs(); len(dirs) > 0 {
		cfg.CommitLogDir, cfg.MoreLogDirs, cfg.ReadOnlyLogDirs = dirs[0], dirs[1:], readOnly
	}
	if d := &b.DLedger; d.Enabled {
		cfg.Ledger = &store.LedgerConfig{Member: d.Self, DataDirs: d.DataDirs()}
	}
	return cfg
}
