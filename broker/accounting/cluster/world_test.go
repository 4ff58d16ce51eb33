package cluster

// One seed's settings, its dice, and its trace.

import (
	"fmt"
	"math/rand/v2"
	"strconv"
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

	mode       mode
	settings   map[string]string // the brokers'
	allAck     bool
	syncFlush  bool
	minInSync  int           // the brokers that sends need
	patience   time.Duration // about the longest that a failure goes unnoticed
	preferred  []*machine    // those of preferredLeaderId
	expires    bool          // the seed ends with outstayRetention
	skew       time.Duration // the most by which two clocks differ
	slowPops   bool          // some pops are hidden for so long that their checkpoints go to the timer wheel
	network    *simnet.Network
	dir        string // of the controllers' stores
	brokers    []*machine
	quorum     []*machine
	nameServer *machine
	proxies    []*machine // in cluster mode
	gateways   []*machine // those that serve gRPC: the proxies, the brokers, or none

	operator  *client
	producers []*producer
	groups    []*group
	cue       chan struct{} // closed when the operator's next change has been acknowledged
	history
}

func newWorld(m mode, seed uint64, dir string) *world {
	w := &world{
		mode: m, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), events: map[string]int{}, output: &output{began: time.Now()},
		network: simnet.New(seed), dir: dir, cue: make(chan struct{}), history: newHistory(),
	}
	w.nameServer = newMachine("namesrv", 2, 1, 9876, (*actor).prepareNameServer)
	w.chooseSettings()
	m.choose(w)
	w.chooseProxies()
	return w
}

// chooseSettings picks those that every mode has.
func (w *world) chooseSettings() {
	w.syncFlush, w.slowPops = !w.oneIn(5), w.oneIn(8)
	w.settings = map[string]string{
		"brokerName": brokerName, "storePathRootDir": "/store", "namesrvAddr": w.nameServer.addr,
		"mappedFileSizeCommitLog": strconv.Itoa(segmentSize), "mappedFileSizeConsumeQueue": "2000",
		"maxHashSlotNum": "16", "maxIndexNum": "1000", "mappedFileSizeTimerLog": "4096",
		"recallMessageEnable": "true", "enablePropertyFilter": "true", "messageDelayLevel": delayLevels, "reviveQueueNum": "2",
		"transactionTimeOut": millis(transactionTimeout), "transactionCheckInterval": "4000", "transactionCheckMax": "1000",
	}
	w.set(!w.syncFlush, "flushDiskType", "ASYNC_FLUSH")
	w.set(w.oneIn(2), "accessMessageInMemoryMaxRatio", "0")
	w.set(w.oneIn(3), "timerRollWindowSlot", "5")
	w.set(w.oneIn(8), "enableRetryTopicV2", "true")
}

func (w *world) set(when bool, key, value string) {
	if when {
		w.settings[key] = value
		w.logf("setting %s=%s", key, value)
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
		t.Errorf("\n%s\n\n%s\nrepeat it with: go test ./broker/accounting/cluster -run %s -seed %d -seeds 1 -count 10",
			w.text(), w.failure, t.Name(), w.seed)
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
