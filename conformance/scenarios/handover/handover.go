// Package handover holds the scenarios in which one server takes the place of
// another: on its store, with work pending, and in a cluster under traffic.
package handover

import (
	"maps"
	"strconv"
	"time"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
)

// Scenarios returns the group "handover".
func Scenarios() []suite.Scenario {
	there := func(t *suite.T) []oracle.Server { return []oracle.Server{t.Java(), t.Goddard(), t.Java(), t.Goddard()} }
	alone := func(t *suite.T) []oracle.Server { return []oracle.Server{t.Goddard(), t.Goddard()} }
	pass := func(name, from string, servers func(*suite.T) []oracle.Server, clean bool) suite.Scenario {
		return suite.Scenario{
			Name: "handover/" + name, On: suite.OwnCluster, Java: suite.Versions{From: from}, Timeout: 10 * time.Minute,
			Run: func(t *suite.T) { handOverStore(t, servers(t), clean) },
		}
	}
	killed := pass("killed", "", there, false)
	killed.Default = suite.OldestJava
	return []suite.Scenario{
		pass("stopped", "", there, true),
		killed,
		// These use no Java. Its version only picks the features.
		pass("goddard-stopped", "5", alone, true),
		pass("goddard-killed", "5", alone, false),
		{Name: "handover/tables", On: suite.OwnCluster, Timeout: 6 * time.Minute, Run: handOverTables},
		{Name: "handover/rolling", On: suite.OwnCluster, Default: suite.OldestJava, Timeout: 13 * time.Minute, Run: rolling},
	}
}

// storeSettings make a little work cross the ends of files, and the broker's rounds quick.
func storeSettings(clean bool) oracle.Settings {
	settings := oracle.Settings{
		"mappedFileSizeCommitLog": strconv.Itoa(1 << 20), "mappedFileSizeConsumeQueue": "400", "mappedFileSizeTimerLog": "1024",
		"maxHashSlotNum": "50", "maxIndexNum": "150",
		"messageDelayLevel": "15s 30s 60s", "recallMessageEnable": "true", "enablePropertyFilter": "true",
		"transactionCheckInterval": "1000", "transactionTimeOut": "1000", "transactionCheckMax": "100000", "transactionOpBatchInterval": "100",
		"flushConsumerOffsetInterval": "500", "reviveQueueNum": "2",
	}
	// Each other layout meets Java once: extension files, and a log on two paths.
	if clean {
		maps.Copy(settings, oracle.Settings{"enableConsumeQueueExt": "true", "enableCalcFilterBitMap": "true", "mappedFileSizeConsumeQueueExt": "65536"})
	} else {
		settings["timerFlushIntervalMs"] = "1000" // the default, on which what a kill repeats depends
		settings["storePathCommitLog"] = "store/log-1,store/log-2"
	}
	return settings
}
