package main

// The cases in which a DLedger group of three Goddard members is held against one of three Java members.

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/internal/tools/load"
)

const dledgerPart = "dledger"

var (
	groupSends   = &row{name: "ASYNC_FLUSH, sends a second", more: true, ratio: 4}
	groupSynced  = &row{name: "SYNC_FLUSH on Goddard, sends a second", more: true, ratio: 2}
	groupCPU     = &row{name: "CPU of all members for a send, µs"}
	groupMemory  = &row{name: "Anonymous memory of the largest member, MiB"}
	groupIdle    = &row{name: "A send to an idle group, median, µs"}
	groupSlowest = &row{name: "A send to an idle group, p99, µs"}
	groupKilled  = &row{name: "Failover after kill -9, s", limit: 2}
	groupStopped = &row{name: "Longest pause after SIGTERM, s"}
	groupRefill  = &row{name: "Refilling an empty follower, messages a second", more: true}
	pairSends    = &row{name: "SYNC_MASTER and a slave: sends a second", more: true}
	pairIdle     = &row{name: "SYNC_MASTER and a slave: an idle send's median, µs"}
	pairSlowest  = &row{name: "SYNC_MASTER and a slave: an idle send's p99, µs"}

	dledgerRows = []*row{
		groupSends, groupSynced, groupCPU, groupMemory, groupIdle, groupSlowest, groupKilled, groupStopped, groupRefill,
		pairSends, pairIdle, pairSlowest,
	}
)

// dledgerCases take their rounds on one start of the servers, since three JVMs on one
// machine need longer to warm up than to be measured.
func dledgerCases() []caseGroup {
	return []caseGroup{
		{name: "DLedger", start: warmGroup(nil), cases: []step{
			{"dledger-sends", inRounds(groupCase), nil},
			{"dledger-idle", inRounds(idleSends(groupIdle, groupSlowest)), nil},
			{"dledger-kill", killLeaders, onDefaults},
			{"dledger-stop", stopLeaders, batches},
			{"dledger-refill", refill, batches},
		}},
		{name: "DLedger, SYNC_FLUSH", start: warmGroup(oracle.Settings{"flushDiskType": "SYNC_FLUSH"}), needs: isGoddard, cases: []step{
			{"dledger-sync", inRounds(steadyRate(groupSynced)), nil},
		}},
		{name: "SYNC_MASTER", start: warmPair, needs: isGoddard, cases: []step{
			{"dledger-pair-sends", inRounds(steadyRate(pairSends)), nil},
			{"dledger-pair-idle", inRounds(idleSends(pairIdle, pairSlowest)), nil},
		}},
	}
}

// batchPush is a Java whose leader sends several entries in one push.
type batchPush struct{ oracle.Java }

func (j batchPush) Name() string { return j.Java.Name() + ", batch push" }

func (j batchPush) Broker(n oracle.Node) oracle.Command {
	n.Settings["enableBatchPush"] = "true"
	return j.Java.Broker(n)
}

// dledgerServers returns each Java with and without batches, and Goddard.
func dledgerServers(servers []oracle.Server) (all []oracle.Server) {
	for _, server := range servers {
		if java, isJava := server.(oracle.Java); isJava {
			all = append(all, java, batchPush{java})
		} else if isGoddard(server) {
			all = append(all, server)
		}
	}
	return all
}

func isGoddard(server oracle.Server) bool { return server.Name() == ours }

func onDefaults(server oracle.Server) bool {
	_, isChanged := server.(batchPush)
	return !isChanged
}

// batches holds for the servers whose leader sends them. Without them, Java gives a
// follower that is far behind only 20 MiB a second.
func batches(server oracle.Server) bool { return isGoddard(server) || !onDefaults(server) }

func inRounds(measure func(*rig) error) func(*rig) error {
	return func(r *rig) error {
		for range r.rounds {
			if err := measure(r); err != nil {
				return err
			}
		}
		return nil
	}
}

func warmGroup(settings oracle.Settings) func(*rig) error {
	return func(r *rig) error {
		if err := r.startGroup(settings); err != nil {
			return err
		}
		o := r.options()
		o.Duration, o.Count = 10*r.period, r.warmup // Java reaches the time first
		result, err := load.Run(r.ctx, o)
		if err != nil {
			return err
		}
		fmt.Printf("    warmed up with %d messages in %.0f s\n", result.Acknowledged, result.Seconds)
		if err := r.awaitEven(o.Topic, o.Queues); err != nil {
			return err
		}
		return r.await(r.findLeader)
	}
}

func warmPair(r *rig) error {
	if err := pair(r); err != nil {
		return err
	}
	return r.warm(r.warmup)
}

// steadyLoad is the base case on servers that are warm. It also returns the CPU time of a
// group's members, which includes that of a follower which was left behind.
func (r *rig) steadyLoad() (result *load.Result, cpu time.Duration, err error) {
	o := r.options()
	o.Count = r.count / 2
	cpu, err = r.costTo(r.members, func() (err error) {
		result, err = load.Run(r.ctx, o)
		return err
	})
	if err == nil && r.members != nil {
		err = r.checkLeader()
	}
	if err != nil {
		return nil, 0, err
	}
	for _, refused := range result.Refusals {
		fmt.Printf("    %d sends do not count: %s\n", refused.Count, refused)
	}
	return result, cpu, result.ReadBack(r.ctx)
}

func steadyRate(figure *row) func(*rig) error {
	return func(r *rig) error {
		result, _, err := r.steadyLoad()
		if err == nil {
			r.record(figure, result.Rate)
		}
		return err
	}
}

func groupCase(r *rig) error {
	var peaks []func() int64
	for _, member := range r.members {
		peaks = append(peaks, watchMemory(member.PID()))
	}
	result, cpu, err := r.steadyLoad()
	var most int64
	for _, peak := range peaks {
		most = max(most, peak())
	}
	if err != nil {
		return err
	}
	r.record(groupSends, result.Rate)
	if !isGoddard(r.server) { // Java's members ignore flushDiskType
		r.record(groupSynced, result.Rate)
	}
	r.record(groupCPU, microseconds(cpu, result.Acknowledged))
	r.record(groupMemory, mebibytes(most))
	return nil
}

// idleSends leaves 5 ms between sends, in which every thread of the servers goes to sleep.
// A slow reply does not hold up the next send, or one delay would count many times.
func idleSends(middle, tail *row) func(*rig) error {
	return func(r *rig) error {
		o := r.options()
		o.Connections, o.Rate, o.Duration = 1, 200, r.period/3
		result, err := load.Run(r.ctx, o)
		if err != nil {
			return err
		}
		r.record(middle, float64(result.Latency.P50))
		r.record(tail, float64(result.Latency.P99))
		return result.ReadBack(r.ctx)
	}
}

// refill has a member start without its store. The time runs from when it shows its first
// messages until it shows them all, but for three periods at most.
func refill(r *rig) error {
	o, empty := r.options(), r.expendable()
	want, err := r.stored(r.broker, o.Topic, o.Queues)
	if err != nil {
		return err
	}
	empty.Kill()
	if err := os.RemoveAll(filepath.Join(empty.Dir, "store")); err != nil {
		return err
	}
	if err := r.boot(empty); err != nil {
		return err
	}
	if err := r.warm(1); err != nil { // a Java leader notices the loss only when it has a new entry
		return err
	}
	first, err := r.awaitStored(empty, o.Topic, o.Queues, 1)
	if err != nil {
		return err
	} else if first >= want {
		return errors.New("the follower was refilled too soon to be timed: give a higher -warmup")
	}
	began, has := time.Now(), first
	for has < want && time.Since(began) < 3*r.period {
		time.Sleep(20 * time.Millisecond)
		if has, err = r.stored(empty, o.Topic, o.Queues); err != nil {
			return err
		}
	}
	r.record(groupRefill, float64(has-first)/time.Since(began).Seconds())
	return nil
}
