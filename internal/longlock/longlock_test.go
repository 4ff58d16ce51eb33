package longlock

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// timeToHold runs goroutines that each hold a lock for a second, and returns how long that takes.
func timeToHold(count int, lock, unlock func()) time.Duration {
	began := time.Now()
	var all sync.WaitGroup
	for range count {
		all.Go(func() {
			lock()
			defer unlock()
			time.Sleep(time.Second)
		})
	}
	all.Wait()
	return time.Since(began)
}

func TestHoldersTakeTurnsWhileVirtualTimeRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Mutex
		assert.Equal(t, 5*time.Second, timeToHold(5, m.Lock, m.Unlock))
		assert.Panics(t, m.Unlock)
		assert.True(t, m.TryLock())
		assert.False(t, m.TryLock())
	})
}

func TestReadersShareAndAWriterWaitsForThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m RWMutex
		assert.Equal(t, time.Second, timeToHold(5, m.RLock, m.RUnlock))

		m.RLock()
		time.AfterFunc(time.Minute, m.RUnlock)
		assert.Equal(t, time.Minute+2*time.Second, timeToHold(2, m.Lock, m.Unlock))

		m.Lock()
		time.AfterFunc(time.Minute, m.Unlock)
		assert.Equal(t, time.Minute+time.Second, timeToHold(2, m.RLock, m.RUnlock))
	})
}
