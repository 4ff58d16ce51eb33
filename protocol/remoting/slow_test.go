package remoting

// Peers that are slow, or have stalled, beside those that are not.

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
)

func patterned(size int) []byte {
	data := make([]byte, 0, size+4)
	for len(data) < size {
		data = binary.BigEndian.AppendUint32(data, uint32(len(data)))
	}
	return data[:size]
}

func readFrame(t *testing.T, c io.Reader) *protocol.Frame {
	data := make([]byte, 4)
	_, err := io.ReadFull(c, data)
	require.NoError(t, err)
	data = append(data, make([]byte, binary.BigEndian.Uint32(data))...)
	_, err = io.ReadFull(c, data[4:])
	require.NoError(t, err)
	var f protocol.Frame
	require.NoError(t, f.Decode(data))
	return &f
}

// spools are the states of a spool, which must change only how long things take.
var spools = map[string]func(*spool){
	"working": func(*spool) {},
	"filling": func(s *spool) { s.limit = 5 << 20 },
	"broken":  func(s *spool) { s.dir += "/missing" },
}

func TestSlowSendersAllArriveInBoundedMemory(t *testing.T) {
	body := patterned(4 << 20)
	frame := encode(digest, body)
	for name, prepare := range spools {
		t.Run(name, func(t *testing.T) {
			withRig(t, Config{SpoolDir: t.TempDir()}, func(t *testing.T, r *rig) {
				prepare(r.budget.spool)
				var all sync.WaitGroup
				began := time.Now()
				for i := range 30 {
					c := r.raw()
					all.Go(func() {
						for n, piece := range slices.Collect(slices.Chunk(frame, 100_000)) {
							_, err := c.Write(piece)
							assert.NoError(t, err)
							assert.LessOrEqual(t, r.budget.memory(), int64(poolSize))
							if time.Sleep(100 * time.Millisecond); n == 20 && i%3 == 0 {
								time.Sleep(1500 * time.Millisecond)
							}
						}
						assert.Equal(t, digestOf(body), readFrame(t, c).Body)
					})
				}
				all.Wait()
				assert.Empty(t, r.reasons)
				if name == "working" {
					assert.Less(t, time.Since(began), 7*time.Second)
				}
			})
		})
	}
}

// stall sends the start of some frames.
func (r *rig) stall(count, size, sent int) {
	start := encode(measure, make([]byte, size))[:sent]
	for range count {
		c := r.raw()
		go func() { _, _ = c.Write(start) }() // it ends when the server closes
	}
}

func TestStalledSendersHoldUpNobodyAndAreKept(t *testing.T) {
	withRig(t, Config{SpoolDir: t.TempDir()}, func(t *testing.T, r *rig) {
		r.stall(20, 15<<20, 100_000)
		r.stall(300, 200_000, 10_000)
		synctest.Wait()
		c := r.dial(Config{}, nil)
		for _, patience := range []time.Duration{time.Second, 0} {
			began := time.Now()
			for _, size := range []int{3 << 20, 50_000} {
				assert.EqualValues(t, size, binary.BigEndian.Uint32(r.call(c, measure, make([]byte, size)).Body))
			}
			assert.LessOrEqual(t, time.Since(began), patience)
			time.Sleep(time.Minute)
		}
		assert.LessOrEqual(t, r.budget.memory(), int64(poolSize))
		assert.Empty(t, r.reasons)
	})
}

func TestWithoutASpoolOnlyThoseThatStallForLongMakeWay(t *testing.T) {
	withRig(t, Config{SpoolDir: t.TempDir() + "/missing"}, func(t *testing.T, r *rig) {
		slow, frame := r.raw(), encode(measure, make([]byte, 15<<20))
		_, err := slow.Write(frame[:100_000])
		require.NoError(t, err)
		go func() {
			for at := 100_000; at < 100_003; at++ {
				time.Sleep(stallGrace - time.Second)
				_, _ = slow.Write(frame[at : at+1])
			}
			_, _ = slow.Write(frame[100_003:])
		}()
		r.stall(1, 15<<20, 100_000)
		synctest.Wait()
		began := time.Now()
		assert.NoError(t, r.call(r.dial(Config{}, nil), measure, make([]byte, 3<<20)).Err())
		assert.InDelta(t, stallGrace+sweepInterval/2, time.Since(began), float64(sweepInterval))
		assert.ErrorIs(t, <-r.reasons, ErrStalled)
		assert.NoError(t, readFrame(t, slow).Err())
		assert.Empty(t, r.reasons)
	})
}

func TestBusyConnectionsTakeTurnsWithTheirBuffers(t *testing.T) {
	withRig(t, Config{SpoolDir: t.TempDir() + "/missing"}, func(t *testing.T, r *rig) {
		body := patterned(200_000)
		frames := bytes.Repeat(encode(digest, body), 3)
		var all sync.WaitGroup
		for range 2 * poolSize / len(body) {
			c := r.raw()
			go func() { _, _ = c.Write(frames) }()
			all.Go(func() {
				for range 3 {
					assert.Equal(t, digestOf(body), readFrame(t, c).Body)
				}
			})
		}
		all.Wait()
		assert.Empty(t, r.reasons)
	})
}

func TestPeersThatPauseTheirReadingHoldBoundedMemoryAndLoseNothing(t *testing.T) {
	withRig(t, Config{SpoolDir: t.TempDir()}, func(t *testing.T, r *rig) {
		var paused []net.Conn
		for range 20 {
			paused = append(paused, r.raw())
			_, err := paused[len(paused)-1].Write(bytes.Repeat(encode(bulky, nil), 3))
			require.NoError(t, err)
			synctest.Wait()
		}
		assert.Less(t, r.budget.memory(), int64(outputSize+20*copyChunk+1<<20))
		began := time.Now()
		assert.Len(t, r.call(r.dial(Config{}, nil), bulky, nil).Body, 4<<20)
		assert.Zero(t, time.Since(began))
		time.Sleep(stallGrace - time.Second)
		for _, c := range paused {
			for range 3 {
				require.True(t, bytes.Equal(bulkyBody, readFrame(t, c).Body))
			}
		}
		assert.Empty(t, r.reasons)
	})
}

func TestWithoutASpoolLargeRepliesWaitUntilStalledReadersAreClosed(t *testing.T) {
	withRig(t, Config{SpoolDir: t.TempDir() + "/missing"}, func(t *testing.T, r *rig) {
		for range 20 {
			_, err := r.raw().Write(bytes.Repeat(encode(bulky, nil), 3))
			require.NoError(t, err)
			synctest.Wait()
		}
		assert.Less(t, r.budget.memory(), int64(bulkCeiling+5<<20))
		reader, began := r.dial(Config{}, nil), time.Now()
		assert.NoError(t, r.call(reader, echo, nil).Err())
		assert.Zero(t, time.Since(began), "small replies wait for nobody")
		assert.Len(t, r.call(reader, bulky, nil).Body, 4<<20)
		assert.GreaterOrEqual(t, time.Since(began), stallGrace)
		assert.ErrorIs(t, <-r.reasons, ErrStalled)
	})
}
