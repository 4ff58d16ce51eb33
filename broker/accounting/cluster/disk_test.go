package cluster

// A broker's disk: crashes in the middle of its work, and failures.

import (
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// diskState is the part of a run that the server's own goroutines use.
type diskState struct {
	disk    *crashfs.FS    // nil unless the server is a broker
	failure atomic.Uintptr // the errno with which changes to the disk fail, or 0
	crowded atomic.Bool    // the disk says that it is nearly full

	fuse     atomic.Int64 // the changes to the disk that are left before a crash
	powerCut atomic.Bool
	struck   chan struct{}
	once     sync.Once
	image    *crashfs.FS // the disk as the process left it
}

func (r *run) mount(disk *crashfs.FS) {
	r.disk, r.struck = disk, make(chan struct{})
	disk.Inject(func(op crashfs.Op, _ string) error {
		if op == crashfs.OpRead {
			return nil
		}
		if r.fuse.Add(-1) == 0 {
			r.strike(r.powerCut.Load())
		}
		switch errno := syscall.Errno(r.failure.Load()); {
		case errno == syscall.EROFS,
			errno == syscall.ENOSPC && (op == crashfs.OpWrite || op == crashfs.OpCreate),
			errno == syscall.EIO && op == crashfs.OpSync:
			return errno
		}
		return nil
	})
	disk.SetSpace(func(string) vfs.Space {
		if r.crowded.Load() {
			return vfs.Space{Used: 99 << 30, Free: 1 << 30}
		}
		return vfs.Space{Used: 1 << 30, Free: 99 << 30}
	})
}

// strike ends the process, unless it has ended. Whatever peers have heard from it, it had
// done before the image was taken.
func (r *run) strike(powerCut bool) {
	r.once.Do(func() {
		if powerCut {
			r.process.PowerOff()
		} else {
			r.process.Kill()
		}
		switch {
		case r.disk == nil:
		case powerCut:
			r.image = r.disk.Crash()
		default:
			r.image = r.disk.Kill()
		}
		r.dead.Store(true)
		if r.disk != nil {
			close(r.struck)
		}
	})
}

// crash kills a process or cuts its power, now or before one of its next changes to the
// disk. With ASYNC_FLUSH nothing is promised of a power cut, so there is none.
func (a *actor) crash(m *machine, powerCut bool) {
	r := m.run
	powerCut = powerCut && (a.syncFlush || r.disk == nil)
	if r.disk != nil && a.oneIn(2) {
		r.powerCut.Store(powerCut)
		r.fuse.Store(1 + a.random.Int64N(12))
		a.sleepUntil(r.struck, time.Second)
	}
	r.strike(powerCut)
	a.bury(m)
	if powerCut {
		m.forgot = time.Now()
		a.logf("%v has a POWER CUT", m)
		a.count("power cuts")
	} else {
		a.logf("%v is KILLED", m)
		a.count("kills")
	}
}

// halt ends a process in any of the three ways.
func (a *actor) halt(m *machine) {
	if a.oneIn(3) {
		a.stop(m)
	} else {
		a.crash(m, a.oneIn(2))
	}
}

// breakDisk makes every change to a broker's disk fail, until its process ends.
func (a *actor) breakDisk(m *machine) {
	a.logf("the DISK of %v FAILS", m)
	a.count("dead disks")
	m.run.failure.Store(uintptr(syscall.EROFS))
}

// failSyncs lets a broker write, and makes nothing durable, until its process ends.
func (a *actor) failSyncs(m *machine) {
	a.logf("the SYNCS of %v FAIL", m)
	a.count("disks that fail to sync")
	m.run.failure.Store(uintptr(syscall.EIO))
}

// fillDisk leaves a broker's disk nearly full, or with no room at all. The broker must recover
// without a restart. A request to clean up has it measure the disk at once.
func (a *actor) fillDisk(m *machine) func() {
	r, errno := m.run, pick(a.world, syscall.ENOSPC, syscall.ENOSPC, 0)
	measure := func(a *actor) { a.ask(a.operator, m.addr, protocol.DeleteExpiredCommitLog, nil, nil) }
	a.logf("the DISK of %v is FULL (writes fail: %v)", m, errno != 0)
	a.count("full disks")
	r.crowded.Store(true)
	r.failure.Store(uintptr(errno))
	a.spawn(measure)
	return func() {
		a.logf("the disk of %v has ROOM again", m)
		r.crowded.Store(false)
		r.failure.Store(0)
		a.spawn(measure)
	}
}

// replaceDisk gives a stopped broker a copy of another disk.
func (a *actor) replaceDisk(m *machine, with *crashfs.FS, what string) {
	m.disk, m.forgot = with.Kill(), time.Now()
	a.logf("%v gets %s", m, what)
}

// wipe discards the broker's backups too. They hold the id that it is about to lose, and
// the controller cannot tell a broker that returns with an earlier id from another broker.
func (a *actor) wipe(m *machine) {
	m.backups = nil
	a.replaceDisk(m, crashfs.New(a.random.Uint64()), "an EMPTY DISK")
	a.count("wiped brokers")
}

func (a *actor) restore(m *machine) {
	a.replaceDisk(m, pick(a.world, m.backups...), "a BACKUP")
	a.count("restored backups")
}

// takeBackups takes a snapshot of each running broker's disk.
func (a *actor) takeBackups() {
	for _, m := range a.brokers {
		m.backups = append(m.backups, m.disk.Kill())
	}
}
