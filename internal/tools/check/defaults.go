package check

// The move to the defaults that are safer than Java's.

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/downgrade"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/vfs"
)

// crowded is the disk use, in percent, above which Java may soon be deleting unread
// messages, where Goddard would refuse sends.
const crowded = 75

// checkDefaults runs before any comparison with Java.
func (c *checker) checkDefaults() {
	b := c.review.Broker
	if back, _ := downgrade.Inspect(vfs.OS(), b.StorePathRootDir); back.From4 { // checkStore reports a failure
		b.Inherit4()
	}
	c.SaferDefaults = append([]conf.SaferDefault{}, c.review.Safer...)
	if !b.StateDir(store.LastOpenedByGoddard).Current {
		for _, lockout := range c.review.Lockouts() {
			c.block("lockout", "%s", lockout)
		}
	}
	if b.EarlyCleaning == conf.CleanRead {
		c.checkRoom(b)
	}
}

// checkRoom judges the disk of the queues and the emptiest disk of the log, as retention does.
func (c *checker) checkRoom(b *conf.Broker) {
	dirs, readOnly := b.CommitLogDirs()
	dirs = slices.DeleteFunc(dirs, func(dir string) bool { return slices.Contains(readOnly, dir) })
	if d := &b.DLedger; d.Enabled { // the ordinary log gets no more
		dirs = d.DataDirs()
	}
	for _, choices := range [][]string{dirs, {filepath.Join(b.StorePathRootDir, "consumequeue")}} {
		emptiest, least := "", 0
		for _, dir := range choices {
			if used := c.diskUse(dir, b.DiskFreeBytesFloor); emptiest == "" || used < least {
				emptiest, least = dir, used
			}
		}
		if least > crowded {
			c.block("disk", "the disk of %s is %d%% full, and where Java deletes unread messages to make room, Goddard refuses sends: "+
				"make room, or add cleanFileForciblyEnable=true to keep Java's rule, or cleanFileForciblyEnable=false to delete nothing early", emptiest, least)
			return
		}
	}
}

// diskUse returns a percentage, or 0 for a disk that has floor bytes free. It takes
// a directory that is still to be made for its nearest parent.
func (c *checker) diskUse(dir string, floor int64) int {
	measure := c.Space
	if measure == nil {
		measure = vfs.OS().(vfs.StatFS).Space
	}
	space, err := measure(dir)
	for at := dir; errors.Is(err, fs.ErrNotExist) && at != filepath.Dir(at); {
		at = filepath.Dir(at)
		space, err = measure(at)
	}
	if err != nil {
		c.warn("cannot measure the disk of %s: %v", dir, err)
		return 0
	}
	if floor > 0 && space.Free >= floor {
		return 0
	}
	return space.Percent()
}
