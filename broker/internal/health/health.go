// Package health owns the verdict on whether a broker can write to its disk.
package health

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/goddard-mq/goddard/store/vfs"
)

// Times are counted in ticks, so that a pause of the process is not taken for one of the disk.
const (
	tick       = time.Second
	probeTicks = 2
	// hangTicks is how long one write may take.
	hangTicks = 8
	// failTicks is how long a write must keep failing.
	failTicks = 2
	// A fault that is not tried again is believed for minMemory ticks. That doubles with
	// each relapse, until the disk has worked for maxMemory.
	minMemory, maxMemory = 15, 600

	maxFaults = 64
)

// A Disk watches every write that goes through its FS, and makes one of its own every
// two seconds, so that an idle broker finds out too.
//
// The disk is failing while a write hangs, or while one kind of write to one file has kept
// failing, or reading it has. A single error is not enough, since a change of master costs more than a retry.
// A fault ends when the same write succeeds. A broker that has stepped down may never make
// that write again, so a fault is also forgotten after a time. Until then, a file that is
// replaced as a whole is tried under a name beside its own.
type Disk struct {
	fs  vfs.FS
	dir string // of the probe

	writing atomic.Pointer[cohort] // of the writes that begin now
	faulty  atomic.Bool            // faults is not empty
	verdict atomic.Pointer[error]

	mu     sync.Mutex
	now    int
	faults map[access]*fault

	// These belong to Run.
	unfinished []*cohort // oldest first
	memory     int
	lastFailed int // the last tick with a verdict, or 0
}

// A cohort counts the writes that began in one tick, and have not ended.
type cohort struct {
	atomic.Int32
	began int
}

// An access is one kind of use of one file.
type access struct{ op, path string }

type fault struct {
	first, last int
	err         error
}

// Watch returns a Disk that gives no verdict until Run. Its probes go in dir.
func Watch(fsys vfs.FS, dir string) *Disk {
	d := &Disk{fs: fsys, dir: dir, faults: map[access]*fault{}}
	d.writing.Store(new(cohort))
	return d
}

// Err says why the disk is failing, or returns nil. It is one atomic load.
func (d *Disk) Err() error {
	if err := d.verdict.Load(); err != nil {
		return *err
	}
	return nil
}

// begin comes before a write, and end after it. Neither allocates while the disk works.
func (d *Disk) begin() *cohort {
	c := d.writing.Load()
	c.Add(1)
	return c
}

func (d *Disk) end(c *cohort, w access, err error) error {
	c.Add(-1)
	return d.note(w, err)
}

// note records the outcome of a write, and returns it.
func (d *Disk) note(w access, err error) error {
	if err == nil && !d.faulty.Load() || err != nil && !blamesDisk(err) {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	switch f := d.faults[w]; {
	case err == nil:
		delete(d.faults, w)
	case f != nil:
		f.last, f.err = d.now, err
	case len(d.faults) < maxFaults || w.op == "probe":
		d.faults[w] = &fault{d.now, d.now, err}
	}
	d.faulty.Store(len(d.faults) > 0)
	return err
}

// blamesDisk leaves out the errors that callers expect, and those that a client can cause.
func blamesDisk(err error) bool {
	harmless := []error{io.EOF, fs.ErrNotExist, fs.ErrExist, fs.ErrClosed, errors.ErrUnsupported, syscall.EMFILE, syscall.ENFILE, syscall.ENAMETOOLONG}
	return !slices.ContainsFunc(harmless, func(target error) bool { return errors.Is(err, target) })
}

// Run probes and judges until ctx ends.
func (d *Disk) Run(ctx context.Context) {
	every := func(period time.Duration, work func()) {
		for ticks := time.Tick(period); ; work() {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
		}
	}
	var probing sync.WaitGroup
	defer probing.Wait()
	probing.Go(func() { every(probeTicks*tick, d.probe) })
	every(tick, d.judge)
}

func (d *Disk) probe() {
	c := d.begin()
	defer c.Add(-1)
	err := vfs.MkdirAll(d.fs, d.dir)
	if err == nil {
		err = d.try(filepath.Join(d.dir, "disk"))
	}
	_ = d.note(access{"probe", d.dir}, err)

	d.mu.Lock()
	failed := slices.Collect(maps.Keys(d.faults))
	d.mu.Unlock()
	for _, w := range failed {
		name, replaced := strings.CutSuffix(filepath.Base(w.path), ".tmp")
		if _, segment := vfs.ParseOffsetName(name); !replaced || segment { // Java allows nothing beside segments
			continue
		}
		if err := d.try(w.path); err != nil {
			_ = d.note(w, err)
		}
	}
}

// try writes a file beside a path, and removes it.
func (d *Disk) try(path string) error {
	path += ".probe"
	if err := d.fs.Remove(path); err != nil {
		return err
	}
	f, err := d.fs.Create(path, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteAt([]byte{'\n'}, 0)
	if err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close(), d.fs.Remove(path))
}

func (d *Disk) judge() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.now++
	d.unfinished = append(d.unfinished, d.writing.Swap(&cohort{began: d.now}))
	d.unfinished = slices.DeleteFunc(d.unfinished, func(c *cohort) bool { return c.Load() == 0 })

	var verdict error
	if len(d.unfinished) > 0 && d.now-d.unfinished[0].began > hangTicks {
		verdict = fmt.Errorf("a write has taken more than %v", hangTicks*tick)
	}
	for w, f := range d.faults {
		if d.now-f.last > max(d.memory, minMemory) {
			delete(d.faults, w)
		} else if f.last-f.first >= failTicks {
			verdict = fmt.Errorf("%s %q: %w", w.op, w.path, f.err)
		}
	}
	d.faulty.Store(len(d.faults) > 0)
	if verdict == nil {
		d.verdict.Store(nil)
		return
	}
	switch began := d.verdict.Swap(&verdict) == nil; {
	case !began:
	case d.lastFailed == 0 || d.now-d.lastFailed > maxMemory:
		d.memory = minMemory
	default:
		d.memory = min(2*d.memory, maxMemory)
	}
	d.lastFailed = d.now
}
