package health

import (
	"context"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// withDisk gives a test a function that writes to a log once, and meets an error if it is not nil.
func withDisk(t *testing.T, test func(t *testing.T, d *Disk, write func(error))) {
	synctest.Test(t, func(t *testing.T) {
		bare := crashfs.New(1)
		d := Watch(bare, "/goddard")
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { d.Run(ctx) })
		defer running.Wait()
		defer stop()
		log, err := d.FS().Create("/log", 512)
		require.NoError(t, err)
		time.Sleep(tick / 2)
		test(t, d, func(fault error) {
			bare.Inject(func(crashfs.Op, string) error { return fault })
			_, _ = log.WriteAt([]byte("x"), 0)
			bare.Inject(nil)
		})
	})
}

func keepFailing(write func(error), fault error) {
	for range failTicks + 1 {
		write(fault)
		time.Sleep(tick)
	}
}

func TestOnlyALastingFaultCounts(t *testing.T) {
	withDisk(t, func(t *testing.T, d *Disk, write func(error)) {
		write(syscall.EIO)
		for range 2 * minMemory {
			time.Sleep(tick)
			require.NoError(t, d.Err())
		}
		keepFailing(write, syscall.EMFILE)
		assert.NoError(t, d.Err())
		keepFailing(write, syscall.EIO)
		assert.ErrorIs(t, d.Err(), syscall.EIO)
		write(nil)
		time.Sleep(tick)
		assert.NoError(t, d.Err())
	})
}

func TestEachRelapseIsRememberedForLonger(t *testing.T) {
	withDisk(t, func(t *testing.T, d *Disk, write func(error)) {
		spell := func() time.Duration {
			keepFailing(write, syscall.EROFS)
			began := time.Now()
			for d.Err() != nil {
				time.Sleep(tick)
			}
			return time.Since(began)
		}
		for _, want := range []time.Duration{15, 30, 60, 120, 240, 480, 600, 600} {
			assert.Equal(t, want*tick, spell())
		}
		time.Sleep(2 * maxMemory * tick)
		assert.Equal(t, minMemory*tick, spell())
	})
}

func TestWatchedWriteAllocatesNothing(t *testing.T) {
	d := Watch(vfs.OS(), t.TempDir())
	f, err := d.FS().Create(d.dir+"/log", 512)
	require.NoError(t, err)
	defer f.Close() //nolint:errcheck // nothing reads it
	data := []byte("x")
	assert.Zero(t, testing.AllocsPerRun(100, func() { _, _ = f.WriteAt(data, 0) }))
	assert.Implements(t, (*vfs.StatFS)(nil), d.FS())
}
