// Package longlock has locks that may be held while their holder waits for another
// server or for time to pass.
//
// testing/synctest's clock stands still while any goroutine waits for a sync.Mutex, so a
// test hangs if the holder needs a timeout or a reply. A goroutine that waits for one of
// these locks waits on a sync.Cond, which lets that clock run.
package longlock

import "sync"

// Mutex is used as sync.Mutex is. The zero value is unlocked.
type Mutex struct {
	mu    sync.Mutex
	freed sync.Cond
	held  bool
}

// Lock waits until the mutex is free, and takes it.
func (m *Mutex) Lock() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for m.held {
		if m.freed.L == nil {
			m.freed.L = &m.mu
		}
		m.freed.Wait()
	}
	m.held = true
}

// TryLock takes the mutex if it is free, and reports whether it did.
func (m *Mutex) TryLock() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	wasFree := !m.held
	m.held = true
	return wasFree
}

// Unlock frees the mutex, which must be held.
func (m *Mutex) Unlock() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.held {
		panic("longlock: unlock of a free mutex")
	}
	m.held = false
	m.freed.Signal()
}

// RWMutex is used as sync.RWMutex is: a writer that waits keeps new readers out.
type RWMutex struct {
	writer  Mutex // a reader holds it only to enter
	readers sync.WaitGroup
}

// Lock waits until there is neither a writer nor a reader.
func (m *RWMutex) Lock() {
	m.writer.Lock()
	m.readers.Wait()
}

// Unlock ends a Lock.
func (m *RWMutex) Unlock() { m.writer.Unlock() }

// RLock waits until there is no writer.
func (m *RWMutex) RLock() {
	m.writer.Lock()
	defer m.writer.Unlock()
	m.readers.Add(1)
}

// RUnlock ends an RLock.
func (m *RWMutex) RUnlock() { m.readers.Done() }
