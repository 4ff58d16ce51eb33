package broker

import (
	"bytes"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/memnet"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// failing returns a fault of every write to the paths that hold some text.
func failing(within string, err error) func(*testing.T, *crashfs.FS) (mend func()) {
	return func(_ *testing.T, disk *crashfs.FS) func() {
		disk.Inject(func(op crashfs.Op, path string) error {
			if op == crashfs.OpRead || !strings.Contains(path, within) {
				return nil
			}
			return err
		})
		return func() { disk.Inject(nil) }
	}
}

// failingOp returns a fault of one kind of operation.
func failingOp(failed crashfs.Op, err error) func(*testing.T, *crashfs.FS) (mend func()) {
	return func(_ *testing.T, disk *crashfs.FS) func() {
		disk.Inject(func(op crashfs.Op, _ string) error {
			if op != failed {
				return nil
			}
			return err
		})
		return func() { disk.Inject(nil) }
	}
}

// hanging returns a fault that stalls every operation on the paths that hold some text.
func hanging(within string) func(*testing.T, *crashfs.FS) (mend func()) {
	return func(t *testing.T, disk *crashfs.FS) func() {
		mended := make(chan struct{})
		disk.Inject(func(_ crashfs.Op, path string) error {
			if strings.Contains(path, within) {
				<-mended
			}
			return nil
		})
		mend := sync.OnceFunc(func() { close(mended) })
		t.Cleanup(mend)
		return mend
	}
}

func nearlyFull(_ *testing.T, disk *crashfs.FS) (mend func()) {
	disk.SetSpace(func(string) vfs.Space { return vfs.Space{Used: 99 << 20, Free: 1 << 20} })
	return func() { disk.SetSpace(func(string) vfs.Space { return vfs.Space{Used: 1 << 20, Free: 99 << 30} }) }
}

func TestMasterWithAFailingDiskStepsDown(t *testing.T) {
	trySend := func(r *replica) { r.do(sending("T", "unsure")) }
	for name, c := range map[string]struct {
		fault   func(*testing.T, *crashfs.FS) func()
		use     func(*replica) // or nil for an idle broker
		restart bool           // after a failed sync the store takes no more writes
	}{
		"read-only":       {fault: failingOp(crashfs.OpWrite, syscall.EROFS), use: trySend},
		"read-only, idle": {fault: failingOp(crashfs.OpCreate, syscall.EROFS)},
		"I/O errors":      {fault: failing("/", syscall.EIO), use: trySend, restart: true},
		"only the log":    {fault: failing("/commitlog/", syscall.EIO), use: trySend, restart: true},
		"failed sync":     {fault: failingOp(crashfs.OpSync, syscall.EIO), use: trySend, restart: true},
		"no space":        {fault: failingOp(crashfs.OpWrite, syscall.ENOSPC), use: trySend},
		"nearly full":     {fault: nearlyFull},
		"hung":            {fault: hanging(".probe")},
		"only metadata":   {fault: failing("/config/", syscall.EACCES), use: func(r *replica) { r.createTopic("U") }},
	} {
		t.Run(name, func(t *testing.T) {
			withControllers(t, 1, nil, func(t *testing.T, s *site) {
				one, two := s.pair()
				s.send(one, 5)
				time.Sleep(time.Minute) // until the disk is being measured
				mend := c.fault(t, one.disk)
				s.await(15*time.Second, "the slave takes over", func() bool {
					if c.use != nil && one.role.IsMaster() {
						c.use(one)
					}
					return two.role.IsMaster()
				})
				s.send(two, 1)
				time.Sleep(time.Minute)
				if name != "only the log" { // of which an idle slave learns nothing
					assert.Error(t, s.electMaster(1))
				}
				assert.EqualValues(t, 2, s.epoch())

				mend()
				if c.restart {
					one.kill()
					one.boot()
				}
				time.Sleep(20 * time.Second)
				s.requireWhole(two, one)
				require.NoError(t, s.electMaster(1))
				s.requireWhole(one, two)
			})
		})
	}
}

// This one is on the real clock, since the fake one stands still while a goroutine waits for a mutex.
func TestMasterThatHangsInAnAppendIsReplaced(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for a hang to be noticed")
	}
	t.Parallel()
	base := &rig{network: new(memnet.Network)}
	withRig(t, nil, func(_ *testing.T, r *rig) { base.settings = r.settings })
	s := newSite(t, base, 1, nil)
	one, two := s.pair()
	s.send(one, 5)
	mend := hanging("/")(t, one.disk)
	require.NoError(t, one.conn.Notify(sending("T", "unsure")))
	s.awaitMaster(two, time.Minute)
	s.send(two, 1)
	mend()
	s.awaitInSync(2)
	s.await(time.Minute, "the logs are equal", func() bool { return bytes.Equal(one.wholeLog(), two.wholeLog()) })
}

func TestMasterWithNoFitSuccessorStays(t *testing.T) {
	for name, fault := range map[string]func(*testing.T, *crashfs.FS) func(){
		"read-only": failingOp(crashfs.OpCreate, syscall.EROFS), "nearly full": nearlyFull,
	} {
		t.Run(name, func(t *testing.T) {
			withControllers(t, 1, nil, func(t *testing.T, s *site) {
				one, two := s.pair()
				s.send(one, 2)
				require.Equal(t, s.sent, one.read("T")) // which makes the group
				time.Sleep(time.Minute)
				mend := fault(t, two.disk)
				time.Sleep(15 * time.Second)
				fault(t, one.disk)
				time.Sleep(3 * time.Minute)
				assert.EqualValues(t, 1, s.epoch())
				assert.Equal(t, s.sent, one.read("T"))
				mend()
				s.awaitMaster(two, 15*time.Second)
				s.send(two, 1)
			})
		})
	}
}

func TestBrokerThatCannotBeginItsTermDeclinesIt(t *testing.T) {
	for name, fault := range map[string]func(*testing.T, *crashfs.FS) func(){
		"epoch file": failing("epochFileCheckpoint", syscall.EIO), "topic table": failing("/config/", syscall.EIO), "hung": hanging("epochFileCheckpoint"),
	} {
		t.Run(name, func(t *testing.T) {
			withControllers(t, 1, nil, func(t *testing.T, s *site) {
				one, two := s.pair()
				s.send(one, 5)
				mend := fault(t, two.disk)
				require.NoError(t, s.electMaster(2))
				time.Sleep(time.Second)
				s.awaitMaster(one, 14*time.Second)
				epoch := s.epoch()
				time.Sleep(time.Minute)
				s.send(one, 1)
				assert.Equal(t, epoch, s.epoch())
				mend()
				s.requireWhole(one, two)
			})
		})
	}
}

func TestBrokerThatHangsBeforeItHearsOfItsElectionDeclinesIt(t *testing.T) {
	withControllers(t, 1, nil, func(t *testing.T, s *site) {
		one, two := s.pair()
		s.send(one, 5)
		mend := hanging("roster")(t, two.disk)
		three := s.add(3)
		s.awaitInSync(3)
		time.Sleep(5 * time.Second) // until broker 2 hears of broker 3
		three.stop()
		s.awaitInSync(2)
		require.NoError(t, s.electMaster(2))
		time.Sleep(time.Second)
		s.awaitMaster(one, 14*time.Second)
		mend()
		s.requireWhole(one, two)
	})
}

func TestLoneBrokerThatCannotBeginServesConsumersUntilItCan(t *testing.T) {
	withControllers(t, 1, nil, func(t *testing.T, s *site) {
		one := s.add(1)
		require.NoError(t, one.createTopic("T").Err())
		s.send(one, 3)
		one.stop()
		mend := failing("epochFileCheckpoint", syscall.ENOSPC)(t, one.disk)
		one.boot()
		time.Sleep(15 * time.Second)
		epoch := s.epoch()
		time.Sleep(time.Minute)
		assert.Equal(t, epoch, s.epoch())
		assert.Equal(t, s.sent, one.read("T"))
		assert.Equal(t, protocol.ServiceNotAvailable, one.do(sending("T", "refused")).Code)
		mend()
		time.Sleep(15 * time.Second)
		s.requireWhole(one)
	})
}
