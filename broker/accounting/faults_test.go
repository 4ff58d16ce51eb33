package accounting

// What befalls the machine: time, clock steps, a failing disk, restarts and crashes.

import (
	"errors"
	"fmt"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/store/vfs"
)

const maxSkew = 8 * time.Hour

func (w *world) passTime() {
	length := pick(w, []time.Duration{50, 400, 1000, 1000, 3000, 6000, 6000, 12_000, 35_000, 70_000}) * time.Millisecond
	w.logf("%v pass", length)
	w.sleep(length)
}

// stepClock sets the wall clock wrong, or right again. A proxy would not follow it, as a real one does.
func (w *world) stepClock() {
	if w.hasProxy() {
		return
	}
	old, skew := time.Duration(w.skew.Load()), time.Duration(0)
	if old == 0 {
		skew = pick(w, []time.Duration{maxSkew, maxSkew, -maxSkew, 40 * time.Second, -40 * time.Second})
	}
	w.logf("the clock is stepped by %v", skew-old)
	w.count("steps of the clock")
	w.skew.Store(int64(skew))
	w.rescheduleAfterStep(skew - old)
}

func (w *world) fillDisk() {
	w.diskUsed.Store(pick(w, []int64{10, 10, 80, 87, 87, 87, 95}))
	w.fullest = max(w.fullest, w.diskUsed.Load())
	w.logf("the disk is %d%% full", w.diskUsed.Load())
	if w.oneIn(2) {
		w.cleanBy(protocol.DeleteExpiredCommitLog) // which has retention look at once
	}
}

func (w *world) diskMayRefuse() bool { return w.fullest > refusingAbove || w.server.failing.Load() }

func (w *world) dropPageCache() {
	w.cold = !w.cold
	w.disk.SetCold(w.cold)
	w.logf("the page cache is cold: %v", w.cold)
}

// failWrites has the commit log refuse all writes through one client's step.
func (w *world) failWrites() {
	w.logf("writes to the log fail")
	w.server.disarm() // a crash could keep a checkpoint of a pop that the ghost then refuses
	w.server.failing.Store(true)
	pick(w, []func(){w.consume, w.consume, w.sendPlain, w.publishPlain, w.endTransaction})()
	w.observe()
	w.server.failing.Store(false)
	w.logf("writes to the log work again")
	w.allowUntil(time.Now())
}

func (w *world) restartCleanly() { w.restart(pick(w, []time.Duration{0, 0, time.Minute}), nil) }

// stayDownForDays is how messages grow old enough to expire.
func (w *world) stayDownForDays() {
	w.restart(reservedTime+time.Hour, nil)
	if w.oneIn(2) && !w.server.crashed() {
		w.cleanBy(protocol.DeleteExpiredCommitLog)
	} else {
		w.diskUsed.Store(max(w.diskUsed.Load(), 80))
	}
}

func (w *world) crashNow() {
	w.server.arm(1, w.oneIn(2))
	w.server.burnFuse("the next step")
}

// crashSoon strikes in the middle of whatever writes to the disk next.
func (w *world) crashSoon() {
	w.server.arm(1+w.random.IntN(12), w.oneIn(2))
	if w.oneIn(2) {
		pick(w, []func(){w.deleteTopic, w.resetOffsets, w.resizeTopic, w.consume, w.restartCleanly})()
	}
}

// inflateSavedOffset leaves what a store has after its log was restored from a backup.
func (w *world) inflateSavedOffset() {
	r := pickWhere(w, w.readings, func(r *reading) bool { return r.joined })
	if r == nil {
		return
	}
	c := r.cursors[w.random.Int32N(r.topic.read)]
	r.group.stopConsumer()
	w.restart(0, func() {
		const path = storeRoot + "/config/consumerOffset.json"
		var table body.OffsetTable
		data, err := vfs.ReadFile(w.disk, path)
		if err != nil || fastjson.Unmarshal(data, &table) != nil {
			return // nothing has been saved yet
		}
		offsets := table.Offsets[r.topic.name+"@"+r.group.name]
		if _, found := offsets[c.queue.id]; !found {
			return
		}
		offsets[c.queue.id] = c.queue.end() + 1 + w.random.Int64N(5)
		w.must(vfs.WriteFile(w.disk, path, fastjson.Marshal(&table)))
		c.markBelow(c.queue.end(), waived)
		w.logf("the saved offset of %v is made %d", c, offsets[c.queue.id])
		w.count("saved offsets beyond the end")
	})
}

// damageWaitingRecord flips a bit in a body. A start verifies the log's last record,
// so that one is left alone.
func (w *world) damageWaitingRecord() {
	x := pickWhere(w, w.waits, func(x *wait) bool {
		return x.pending() && (x.cause == byDelay || x.cause == byTimer) && x.parkedAt < w.last
	})
	if x == nil {
		return
	}
	w.restart(0, func() {
		if !x.pending() || x.parkedAt >= w.last {
			return
		}
		const bodyStart = 88
		within := x.parkedAt % w.segmentSize
		f, err := w.disk.Edit(fmt.Sprintf("%s/%020d", logDir, x.parkedAt-within))
		w.must(err)
		_, err = f.WriteAt([]byte{'m' ^ 1}, within+bodyStart)
		w.must(errors.Join(err, f.Sync(), f.Close()))
		x.owed, x.lost, x.mustCount = false, damaged, true
		w.logf("the record of %v is damaged", x)
		w.count("damaged records")
	})
}
