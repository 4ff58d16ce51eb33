package accounting

// One seed's cast and settings, its dice, and its trace.

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"
)

// world is all that one seed knows. Only the test's own goroutine uses it.
type world struct {
	t      *testing.T
	seed   uint64
	random *rand.Rand
	began  time.Time
	trace  []string
	events map[string]int
	calm   bool // the reckoning has begun, and nobody makes mistakes any more

	machine
	settings    map[string]string
	segmentSize int64
	topicNames  []string
	groups      []*group
	producer    *producer
	publisher   *sdkPeer // nil without a proxy

	// The model.
	messages []*sent
	waits    []*wait
	topics   map[string]*topic
	readings []*reading
	audit
	skips
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{
		t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), began: time.Now(),
		events: map[string]int{}, topics: map[string]*topic{},
	}
	w.machine.init(seed)
	w.audit.init()
	w.chooseSettings()
	w.chooseProxy()
	w.chooseCast()
	w.producer = newProducer(w)
	if w.hasProxy() {
		w.publisher = w.newPublisher()
	}
	return w
}

// chooseSettings keeps the defaults, but for the sizes of files and what the seed varies.
func (w *world) chooseSettings() {
	switch {
	case w.oneIn(150):
		w.segmentSize = 5 << 20 // for the largest body
	case w.oneIn(8):
		w.segmentSize = 80 << 10 // for the most properties
	default:
		w.segmentSize = 8 << 10
	}
	w.settings = map[string]string{
		"brokerName": brokerName, "brokerIP1": "127.0.0.1", "brokerIP2": "127.0.0.1", "bindAddress": "127.0.0.1",
		"storePathRootDir": storeRoot, "metricsExporterType": "PROM", "recallMessageEnable": "true",
		"mappedFileSizeCommitLog": strconv.FormatInt(w.segmentSize, 10), "mappedFileSizeConsumeQueue": "400",
		"maxHashSlotNum": "16", "maxIndexNum": "200", "mappedFileSizeTimerLog": "4096",
	}
	vary := func(odds int, key, value string) {
		if w.oneIn(odds) {
			w.settings[key] = value
			w.logf("setting %s=%s", key, value)
		}
	}
	vary(2, "accessMessageInMemoryMaxRatio", "0")
	vary(3, "brokerClusterName", "eu.west")
	vary(4, "enablePropertyFilter", "true")
	vary(8, "enableRetryTopicV2", "true")
	vary(4, "transactionCheckMax", "2")
}

func (w *world) chooseCast() {
	w.topicNames = []string{"order_paid", "paid"}
	if w.oneIn(4) {
		w.topicNames = append(w.topicNames, longName("topic", 127))
	}
	if w.oneIn(3) { // Java names the retry topic of both %RETRY%shop_order_paid
		w.addGroup("shop", popping, "order_paid")
		w.addGroup("shop_order", popping, "paid")
	}
	names := []string{"billing", "mail", "search"}
	if w.oneIn(4) {
		names[0] = longName("group", pick(w, []int{120, 121, 248, 255}))
	}
	if w.oneIn(8) { // and this one's too
		names[1] = "shop_order_paid"
	}
	for _, name := range names[:1+w.random.IntN(len(names))] {
		runs := pick(w, []style{javaPush, javaPush, goPush, goPush, goPush, orderly, popping, poppingInOrder})
		if w.hasProxy() && w.oneIn(2) {
			runs = pick(w, []style{popping, popping, poppingInOrder})
		}
		if len(name) > 120 && runs == popping { // its pops would be refused, for the retry topic's name
			runs = goPush
		}
		topics := []string{pick(w, w.topicNames)}
		if w.oneIn(2) {
			topics = w.topicNames
		}
		w.addGroup(name, runs, topics...)
	}
}

func longName(start string, length int) string { return start + strings.Repeat("x", length-len(start)) }

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

// slips reports whether a client fails or dawdles now, which none does in the reckoning.
func (w *world) slips(odds int) bool { return !w.calm && w.oneIn(odds) }

func pick[T any](w *world, from []T) T { return from[w.random.IntN(len(from))] }

// pickWhere returns one of those that fit, or nil.
func pickWhere[T any](w *world, from []*T, fits func(*T) bool) *T {
	var fitting []*T
	for _, candidate := range from {
		if fits(candidate) {
			fitting = append(fitting, candidate)
		}
	}
	if len(fitting) == 0 {
		return nil
	}
	return pick(w, fitting)
}

func (w *world) logf(format string, args ...any) {
	w.trace = append(w.trace, fmt.Sprintf("%11.3f  ", time.Since(w.began).Seconds())+fmt.Sprintf(format, args...))
}

// count notes an event for the totals that -v prints, which show what the seeds reach.
func (w *world) count(event string) { w.events[event]++ }

func (w *world) failf(format string, args ...any) {
	w.t.Helper()
	fault := abridge(fmt.Sprintf(format, args...))
	w.t.Fatalf("\n%s\n\nseed %d, at %.3f s: %s\nrepeat it with: go test ./broker/accounting -seed %d -seeds 1 -count 10",
		abridge(strings.Join(w.trace, "\n")), w.seed, time.Since(w.began).Seconds(), fault, w.seed)
}

// abridge shortens the long names.
func abridge(text string) string {
	for strings.Contains(text, "xxxx") {
		text = strings.ReplaceAll(text, "xxxx", "xx")
	}
	return text
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.failf("%v", err)
	}
}

func (w *world) end() {
	if w.server != nil {
		_ = w.server.close() // the seed has its verdict
	}
	for _, p := range w.sdkPeers() {
		p.hangUp()
	}
	if *showTrace && !w.t.Failed() {
		w.t.Log("\n" + abridge(strings.Join(w.trace, "\n")))
	}
}
