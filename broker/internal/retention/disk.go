package retention

import (
	"fmt"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/store"
)

// A level is how full a disk is, by the thresholds.
type level int

const (
	levelNormal level = iota
	levelExpire       // expired segments go at once
	levelForce        // others may too
	levelRefuse       // sends are refused
)

// The bounds are Java's, but for 5.x's caps of 85 and 90, which 4.x lacks.
func expireAbove(cfg *conf.Broker) int { return min(max(cfg.DiskMaxUsedSpaceRatio, 10), 95) }
func forceAbove(cfg *conf.Broker) int  { return max(cfg.DiskSpaceCleanForciblyRatio, 30) }
func refuseAbove(cfg *conf.Broker) int { return max(cfg.DiskSpaceWarningLevelRatio, 35) }

func levelOf(disk store.DirUsage, cfg *conf.Broker) level {
	short := cfg.DiskFreeBytesFloor == 0 || disk.Free < cfg.DiskFreeBytesFloor
	switch used := disk.Percent(); {
	case short && used > refuseAbove(cfg):
		return levelRefuse
	case short && used > forceAbove(cfg):
		return levelForce
	case used > min(expireAbove(cfg), forceAbove(cfg), refuseAbove(cfg)):
		return levelExpire
	}
	return levelNormal
}

// measure looks at the disks, and acts on what it finds but for deleting. A disk
// that can't be measured counts as levelExpire, as in Java.
func (c *Cleaner) measure(cfg *conf.Broker) (level, error) {
	usage, err := c.cfg.Store.Usage()
	if err != nil {
		return levelExpire, fmt.Errorf("measure the disk: %w", err)
	}
	// The log is as well off as the best of its directories.
	var avoided []string
	worst := usage.Log
	for _, disk := range usage.LogDirs {
		if levelOf(disk, cfg) >= levelForce {
			avoided = append(avoided, disk.Dir)
		}
		if levelOf(disk, cfg) < levelOf(worst, cfg) {
			worst = disk
		}
	}
	c.cfg.Store.AvoidLogDirs(avoided)
	if levelOf(usage.Queues, cfg) > levelOf(worst, cfg) {
		worst = usage.Queues
	}
	if levelOf(worst, cfg) < levelRefuse {
		previous := c.refusal.Swap(nil)
		if previous != nil {
			c.cfg.Log.Info("the disk has room again, and sends are taken")
		}
		return levelOf(worst, cfg), nil
	}
	reason := fmt.Errorf("the disk of %s is %d%% full with %d MiB free, and diskSpaceWarningLevelRatio is %d",
		worst.Dir, worst.Percent(), worst.Free>>20, refuseAbove(cfg))
	if c.unreadBy != "" {
		reason = fmt.Errorf("%w; the oldest messages are kept because %s", reason, c.unreadBy)
	}
	previous := c.refusal.Swap(&reason)
	if previous == nil {
		c.cfg.Log.Error("sends are refused until there is room; on a large disk, set diskFreeBytesFloor", "cause", reason)
	}
	return levelRefuse, nil
}
