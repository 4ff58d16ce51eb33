package conf

import (
	"cmp"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"
)

// EarlyCleaning says which segments may go before they expire, when a disk is crowded.
type EarlyCleaning int

// What cleanFileForciblyEnable means when it is unset, false and true.
const (
	CleanRead EarlyCleaning = iota // those that every group has read
	CleanNone
	CleanAny
)

// unset spells CleanRead, so that printed settings read back. Java takes it for false.
const unset = "unset"

func earlyCleaning(p *EarlyCleaning) value {
	var forced bool
	v := boolean(&forced)
	parse := v.set
	v.get = func() string { return [...]string{CleanRead: unset, CleanNone: "false", CleanAny: "true"}[*p] }
	v.set = func(s string) bool {
		ok := parse(s)
		switch {
		case s == unset:
			*p = CleanRead
			return true
		case forced:
			*p = CleanAny
		default:
			*p = CleanNone
		}
		return ok
	}
	return v
}

func cleansMore(ours, java string) bool { return ours == "true" || ours == unset && java == "false" }

// Retention holds the settings that say when messages are deleted, and from where.
type Retention struct {
	FileReservedTime            time.Duration
	DeleteWhen                  string
	DiskMaxUsedSpaceRatio       int
	DiskSpaceCleanForciblyRatio int
	DiskSpaceWarningLevelRatio  int
	DiskFreeBytesFloor          int64
	EarlyCleaning               EarlyCleaning
	CleanResourceInterval       time.Duration
	DeleteFileBatchMax          int

	pathSplitter string
}

func (b *Broker) retentionKeys() table {
	return table{
		honour("fileReservedTime", hours(&b.FileReservedTime), "72", "Hours to keep a commit log file before it expires.").markImportant().risky(lower).remotely(),
		honour("deleteWhen", hoursOfDay(&b.DeleteWhen), "04",
			"The hours of the day, in local time, during which expired files are deleted.").markImportant().remotely(),
		honour("diskMaxUsedSpaceRatio", percentage(&b.DiskMaxUsedSpaceRatio, 100), "75",
			"The disk usage, in percent, above which expired files are deleted without waiting for `deleteWhen`. A value below 10 counts as 10, and a value above 95 as 95.").risky(lower).remotely(),
		honour("diskSpaceCleanForciblyRatio", percentage(&b.DiskSpaceCleanForciblyRatio, 100), "85",
			"The disk usage, in percent, above which files are deleted before they expire. A value below 30 counts as 30.").risky(lower).remotely(),
		honour("cleanFileForciblyEnable", earlyCleaning(&b.EarlyCleaning), "true",
			"Which files may be deleted before they expire. `true` allows any file, `false` allows none, and `unset` allows only files that every consumer group has read.").safer(unset).markImportant().risky(cleansMore).remotely(),
		honour("diskSpaceWarningLevelRatio", percentage(&b.DiskSpaceWarningLevelRatio, 100), "90",
			"The disk usage, in percent, above which sends are refused. A value below 35 counts as 35.").risky(lower).remotely(),
		honour("diskFreeBytesFloor", long(&b.DiskFreeBytesFloor), "0",
			"While a disk has this many bytes free, the broker neither refuses sends nor deletes unexpired files, whatever the percentage in use. With 0, only the percentages count.").onlyOurs().remotely(),
		honour("cleanResourceInterval", millis(&b.CleanResourceInterval, 1), "10000", "Milliseconds between checks of disk usage and of expired files."),
		honour("deleteFileBatchMax", count(&b.DeleteFileBatchMax), "10", "The maximum number of commit log files that one such check deletes."),
	}
}

// resolveRetention applies the system properties, which beat the keys.
func (b *Broker) resolveRetention(l *loader) {
	l.option(fraction(&b.DiskSpaceCleanForciblyRatio), "rocketmq.broker.diskSpaceCleanForciblyRatio", "")
	l.option(fraction(&b.DiskSpaceWarningLevelRatio), "rocketmq.broker.diskSpaceWarningLevelRatio", "")
	b.pathSplitter = l.options["rocketmq.broker.multiPathSplitter"]
	switch dirs, readOnly := b.CommitLogDirs(); {
	case len(dirs) == 0:
		l.fail(l.where("storePathCommitLog"), "storePathCommitLog=%s names no directory", quote(b.StorePathCommitLog))
	case readOnly == nil && b.ReadOnlyCommitLogStorePaths != "":
		l.note(slog.LevelWarn, l.where("readOnlyCommitLogStorePaths"),
			"readOnlyCommitLogStorePaths has no effect, as on Java, unless storePathCommitLog has a comma in it")
	}
}

// fraction reads a part of 1 as a percentage. Disk use is a whole percentage, so rounding down changes no comparison.
func fraction(p *int) value {
	return value{form: "a fraction of 1, such as 0.95", set: func(s string) bool {
		f, err := strconv.ParseFloat(s, 64)
		ok := err == nil && f >= 0
		if ok {
			*p = int(min(f, 1)*100 + 1e-9)
		}
		return ok
	}}
}

// CommitLogDirs returns the directories that storePathCommitLog names, and those
// that take no new files. As in Java, spaces after a comma are part of a name.
func (b *Broker) CommitLogDirs() (dirs, readOnly []string) {
	splitter := cmp.Or(b.pathSplitter, ",")
	split := func(s string) []string {
		return slices.DeleteFunc(strings.Split(s, splitter), func(dir string) bool { return dir == "" })
	}
	if strings.Contains(b.StorePathCommitLog, splitter) {
		readOnly = split(b.ReadOnlyCommitLogStorePaths)
	}
	return split(b.StorePathCommitLog), readOnly
}

// DeletesAt reports whether deleteWhen names the hour of a local time.
func (r *Retention) DeletesAt(t time.Time) bool {
	return slices.ContainsFunc(items(r.DeleteWhen), func(hour string) bool { return decimal(hour) == int64(t.Hour()) })
}
