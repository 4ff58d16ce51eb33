package cluster

// One seed's settings, its dice, and its trace.

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/goddard-mq/goddard/internal/simnet"
)

const (
	clusterName = "DefaultCluster"
	brokerName  = "broker-a"
	segmentSize = 32 << 10
	// These are short, so that a seed needs only minutes of virtual time.
	delayLevels        = "1s 2s 3s 4s 6s 12s"
	transactionTimeout = 2 * time.Second
)

// world is all that one seed knows. It belongs to the actor that holds turn.
type world struct {
	turn    sync.Mutex
	seed    uint64
	random  *rand.Rand
	events  map[string]int
	failure string
	abort   func()
	running sync.WaitGroup
	calm    bool // the reckoning has begun, and nobody makes mistakes any more
	*output

	settings   map[string]string // the brokers'
	allAck     bool
	syncFlush  bool
	minInSync  int
	patience   time.Duration // controllerHeartBeatTimeoutMills
	skew       time.Duration // the most by which two clocks differ
	slowPops   bool          // some pops are hidden for so long that their checkpoints go to the timer wheel
	network    *simnet.Network
	dir        string // of the controllers' stores
	brokers    []*machine
	quorum     []*machine
	nameServer *machine

	operator  *client
	producers []*producer
	groups    []*group
	cue       chan struct{} // closed when the operator's next change has been acknowledged
	history
}

func newWorld(seed uint64, dir string) *world {
	w := &world{
		seed: seed, random: rand.New(rand.NewPCG(seed, 0)), events: map[string]int{}, output: &output{began: time.Now()},
		network: simnet.New(seed), dir: dir, cue: make(chan struct{}), history: newHistory(),
	}
	w.chooseMachines()
	w.chooseSettings()
	return w
}

func (w *world) chooseSettings() {
	w.allAck, w.syncFlush, w.minInSync, w.patience = !w.oneIn(3), !w.oneIn(5), 1, 10*time.Second
	if w.oneIn(6) || len(w.brokers) == 3 && w.oneIn(3) {
		w.minInSync = 2
	}
	w.slowPops = w.oneIn(8)
	w.settings = map[string]string{
		"brokerName": brokerName, "storePathRootDir": "/store", "namesrvAddr": w.nameServer.addr,
		"enableControllerMode": "true", "controllerAddr": strings.Join(addrsOf(w.quorum), ";"),
		"mappedFileSizeCommitLog": strconv.Itoa(segmentSize), "mappedFileSizeConsumeQueue": "2000",
		"maxHashSlotNum": "16", "maxIndexNum": "1000", "mappedFileSizeTimerLog": "4096",
		"recallMessageEnable": "true", "enablePropertyFilter": "true", "messageDelayLevel": delayLevels, "reviveQueueNum": "2",
		"transactionTimeOut": millis(transactionTimeout), "transactionCheckInterval": "4000", "transactionCheckMax": "1000",
	}
	set := func(when bool, key, value string) {
		if when {
			w.settings[key] = value
			w.logf("setting %s=%s", key, value)
		}
	}
	set(!w.allAck, "allAckInSyncStateSet", "false")
	set(!w.syncFlush, "flushDiskType", "ASYNC_FLUSH")
	set(w.minInSync > 1, "minInSyncReplicas", strconv.Itoa(w.minInSync))
	set(w.oneIn(2), "accessMessageInMemoryMaxRatio", "0")
	set(w.oneIn(3), "timerRollWindowSlot", "5")
	set(w.oneIn(8), "enableRetryTopicV2", "true")
	if w.oneIn(6) {
		set(true, "lockInStrictMode", "true")
		set(true, "totalReplicas", strconv.Itoa(len(w.brokers)))
	}
	if !w.oneIn(4) {
		w.patience = 4 * time.Second
		set(true, "controllerHeartBeatTimeoutMills", millis(w.patience))
		set(true, "haMaxTimeSlaveNotCatchup", "6000")
		set(true, "haSendHeartbeatInterval", "2000")
		set(true, "haHousekeepingInterval", "8000")
	}
}

func millis(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

// slips reports whether a client fails or dawdles now, which none does in the reckoning.
func (w *world) slips(odds int) bool { return !w.calm && w.oneIn(odds) }

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.random.Int64N(int64(d))) }

func pick[T any](w *world, from ...T) T { return from[w.random.IntN(len(from))] }

// A choice is one row of a table of things that may happen.
type choice[T any] struct {
	weight int
	value  T
}

func choose[T any](w *world, table []choice[T]) T {
	var urn []T
	for _, row := range table {
		for range row.weight {
			urn = append(urn, row.value)
		}
	}
	return pick(w, urn...)
}

// count notes an event for the totals that -v prints, which show what the seeds reach.
func (w *world) count(event string) { w.events[event]++ }

func (w *world) report(t *testing.T) {
	if w.failure != "" {
		t.Errorf("\n%s\n\n%s\nrepeat it with: go test ./broker/accounting/cluster -seed %d -seeds 1 -count 10", w.text(), w.failure, w.seed)
	} else if *showTrace {
		t.Log("\n" + w.text())
	}
}

func (w *world) fail(format string, args ...any) {
	if w.failure == "" {
		w.failure = fmt.Sprintf("seed %d, at %s s: ", w.seed, w.stamp(time.Now())) + fmt.Sprintf(format, args...)
		w.silence()
	}
	w.abort()
}
