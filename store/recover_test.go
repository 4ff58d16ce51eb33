package store

import (
	"encoding/json"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// scene is a stopped store on the real disk, with 100 records in each of two queues.
type scene struct {
	*testing.T
	cfg    Config
	placed []Placement
	// java says that Java had the store last, and killed that it did not stop cleanly.
	java, killed bool
}

// eachScene copies one store for each way that it may have been left.
func eachScene(t *testing.T, test func(c *scene)) {
	disk := crashfs.New(1)
	s := mustOpen(t, small(disk, "/s"))
	placed := fill(t, s, 20, queueA, queueB)
	require.NoError(t, s.Close())
	s = mustOpen(t, small(disk, "/s"))
	placed = append(placed, fill(t, s, 80, queueA, queueB)...)
	require.NoError(t, s.queues.Write())
	killed := disk.Kill()
	require.NoError(t, s.Close())
	for name, c := range map[string]*scene{"clean": {}, "killed": {killed: true}, "java clean": {java: true}, "java killed": {java: true, killed: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.T, c.placed, c.cfg = t, placed, small(unsynced{vfs.OS()}, t.TempDir())
			from := disk
			if c.killed {
				from = killed
			}
			for name, content := range snapshot(t, from, "/s") {
				if content != "/" {
					c.write(name, content)
				}
			}
			if c.java {
				c.write("lock", "lock")
			}
			test(c)
		})
	}
}

// unsynced is the real disk without its slowest calls.
type unsynced struct{ vfs.FS }

func (unsynced) SyncAll(string) error { return nil }
func (unsynced) SyncDir(string) error { return nil }

func (u unsynced) Edit(path string) (vfs.File, error) { return withoutSync(u.FS.Edit(path)) }
func (u unsynced) Lock(path string) (vfs.File, error) { return withoutSync(u.FS.Lock(path)) }
func (u unsynced) Create(path string, size int64) (vfs.File, error) {
	return withoutSync(u.FS.Create(path, size))
}

type unsyncedFile struct{ vfs.File }

func (unsyncedFile) Sync() error { return nil }

func withoutSync(f vfs.File, err error) (vfs.File, error) {
	if err != nil {
		return nil, err
	}
	return unsyncedFile{f}, nil
}

func (c *scene) path(name string) string { return filepath.Join(c.cfg.Root, name) }

func (c *scene) write(name, content string) {
	require.NoError(c, os.MkdirAll(filepath.Dir(c.path(name)), 0o777))
	require.NoError(c, os.WriteFile(c.path(name), []byte(content), 0o666))
}

func (c *scene) remove(names ...string) {
	for _, name := range names {
		require.NoError(c, os.RemoveAll(c.path(name)))
	}
}

func segmentName(offset int64) string { return "commitlog/" + vfs.OffsetName(offset-offset%4096) }

func (c *scene) patchLog(offset int64, data string) {
	patch(c, c.cfg.FS, c.path(segmentName(offset)), offset%4096, []byte(data))
}

// writeOn opens the store, checks it, appends, and checks it again after a restart.
func (c *scene) writeOn(firstA, firstB, endA, endB int64) {
	c.Helper()
	s := mustOpen(c, c.cfg)
	requireFilled(c, s, queueA, firstA, endA)
	fill(c, s, 15, queueA, queueB)
	require.NoError(c, s.Close())
	log := captureLog(&c.cfg)
	s = mustOpen(c, c.cfg)
	requireFilled(c, s, queueA, firstA, endA+15)
	requireFilled(c, s, queueB, firstB, endB+15)
	assert.Empty(c, log.String())
}

func (c *scene) requireRefused(mention string) error {
	c.Helper()
	before := snapshot(c, c.cfg.FS, c.cfg.Root)
	_, err := Open(c.cfg)
	require.ErrorContains(c, err, mention)
	require.Equal(c, before, snapshot(c, c.cfg.FS, c.cfg.Root))
	return err
}

func TestDerivedFilesAreRebuilt(t *testing.T) {
	firstOfA := "consumequeue/A/0/" + vfs.OffsetName(0)
	for name, damage := range map[string]func(c *scene){
		"nothing":            func(*scene) {},
		"all queues":         func(c *scene) { c.remove("consumequeue") },
		"first queue file":   func(c *scene) { c.remove(firstOfA) },
		"middle queue file":  func(c *scene) { c.remove("consumequeue/A/0/" + vfs.OffsetName(600)) },
		"empty queue file":   func(c *scene) { c.write(firstOfA, "") },
		"index":              func(c *scene) { c.remove("index") },
		"checkpoint":         func(c *scene) { c.write("checkpoint", "short") },
		"our state":          func(c *scene) { c.write("goddard/store.json", `{"CRC":1,"State":{"Version":1,"Derived":7}}`) },
		"all but the log":    func(c *scene) { c.remove("consumequeue", "index", "goddard", "checkpoint", "lock", "abort") },
		"garbage at the end": func(c *scene) { c.patchLog(c.placed[199].end(), "\x00\x00\x01\x00\xDA\xA3\x20\xA7 torn") },
		"segment made ahead": func(c *scene) { c.write(segmentName(c.placed[199].LogOffset+4096), strings.Repeat("\x00", 4096)) },
		"unsized segment":    func(c *scene) { c.write(segmentName(c.placed[199].LogOffset+4096), "") },
		// Only our own state can show the next two after a clean stop.
		"one queue": func(c *scene) {
			if !c.java || c.killed {
				c.remove("consumequeue/A")
			}
		},
		"short queue file": func(c *scene) {
			if !c.java {
				c.write(firstOfA, "short")
			}
		},
		"first index file": func(c *scene) {
			files, _ := filepath.Glob(c.path("index/*"))
			require.NoError(c, os.Remove(files[0]))
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachScene(t, func(c *scene) {
				damage(c)
				c.writeOn(0, 0, 100, 100)
			})
		})
	}
}

func TestADamagedLastRecordIsCutAndErased(t *testing.T) {
	eachScene(t, func(c *scene) {
		last := c.placed[199]
		c.patchLog(last.LogOffset+100, "flipped")
		log := captureLog(&c.cfg)
		require.NoError(c, mustOpen(c, c.cfg).Close())
		if !c.java {
			assert.Contains(c, log.String(), "its last records are lost")
		}
		files := snapshot(c, c.cfg.FS, c.cfg.Root)
		assert.Empty(c, strings.Trim(files[segmentName(last.LogOffset)][last.LogOffset%4096:], "\x00"))
		assert.Empty(c, strings.Trim(files["consumequeue/B/3/"+vfs.OffsetName(90*20)][9*20:], "\x00"))
		c.writeOn(0, 0, 100, 99)
	})
}

func TestDamageInMidLogNeverCostsLaterRecords(t *testing.T) {
	for name, at := range map[string]int64{"size": 1, "magic": 5, "log offset": 33, "body": 100} {
		t.Run(name, func(t *testing.T) {
			eachScene(t, func(c *scene) {
				bad := c.placed[196]
				c.patchLog(bad.LogOffset+at, "\xFF")
				switch {
				case !c.killed && !c.java: // the start reads no record before the last
					s := mustOpen(c, c.cfg)
					_, result, err := s.Read(nil, ReadRequest{QueueID: queueA, Offset: 90, MaxCount: 32, MaxBytes: 1e6})
					require.NoError(c, err)
					require.EqualValues(c, 98, result.Next)
					_, _, err = s.Read(nil, ReadRequest{QueueID: queueA, Offset: 98})
					require.ErrorIs(c, err, ErrDamaged)
					require.ErrorContains(c, err, c.path(segmentName(bad.LogOffset)))
					requireFilled(c, s, queueB, 0, 100)
					require.NoError(c, s.Close())

					c.remove("index")
					s = mustOpen(c, c.cfg)
					requireFilled(c, s, queueB, 0, 100)
					require.NoError(c, s.Close())
					c.remove("consumequeue")
				case c.killed && c.java: // its checkpoint is too old to tell this from a power loss
					log := captureLog(&c.cfg)
					c.writeOn(0, 0, 98, 98)
					name := "goddard/cut-" + vfs.OffsetName(bad.LogOffset) + "-1"
					assert.Contains(c, log.String(), c.path(name))
					assert.Len(c, decode(c, []byte(snapshot(c, c.cfg.FS, c.cfg.Root)[name])), 3)
					return
				}
				require.ErrorIs(c, c.requireRefused(c.path(segmentName(bad.LogOffset))), ErrDamaged)
			})
		})
	}
}

func TestRefusalsLeaveTheDiskAsItWas(t *testing.T) {
	for mention, change := range map[string]func(c *scene){
		"mappedFileSizeCommitLog":    func(c *scene) { c.cfg.SegmentSize *= 2; c.remove("lock") },
		"mappedFileSizeConsumeQueue": func(c *scene) { c.cfg.QueueFileSize *= 2 },
		"maxIndexNum":                func(c *scene) { c.cfg.IndexEntries++ },
		"storePathCommitLog":         func(c *scene) { c.cfg.CommitLogDir = c.path("elsewhere") },
		vfs.OffsetName(4096):         func(c *scene) { c.remove(segmentName(4096)) },
		"DLedger":                    func(c *scene) { c.write("dledger-n0/currterm", "x") },
		"RocksDB":                    func(c *scene) { c.write("consumequeue/CURRENT", "x") },
		"use a newer one": func(c *scene) {
			inner := []byte(`{"Version":2}`)
			data, err := json.Marshal(sealedState{crc32.ChecksumIEEE(inner), inner})
			require.NoError(c, err)
			c.write("goddard/store.json", string(data))
		},
	} {
		t.Run(mention, func(t *testing.T) {
			eachScene(t, func(c *scene) {
				change(c)
				_ = c.requireRefused(mention)
			})
		})
	}
}

func TestExpiredSegments(t *testing.T) {
	eachScene(t, func(c *scene) {
		first := 0
		for c.placed[first].LogOffset < 4*4096 {
			first++
		}
		c.remove(segmentName(0), segmentName(4096), segmentName(2*4096), segmentName(3*4096))
		c.remove("consumequeue/A/0/" + vfs.OffsetName(0))
		c.writeOn(int64(first+1)/2, int64(first)/2, 100, 100)
	})
}

func TestAQueueThatWhollyExpiredKeepsItsEnd(t *testing.T) {
	disk := crashfs.New(1)
	cfg := small(disk, "/s")
	s := mustOpen(t, cfg)
	fill(t, s, 30, queueA)
	fill(t, s, 5, QueueID{"A", 1})
	fill(t, s, 40, queueB)
	require.NoError(t, s.Close())
	for _, name := range []string{segmentName(0), segmentName(4096), "consumequeue/B", "goddard"} {
		require.NoError(t, disk.Remove("/s/"+name))
	}
	s = mustOpen(t, cfg)
	fill(t, s, 1, queueA, QueueID{"A", 1})
	requireFilled(t, s, queueA, 30, 31)
	requireFilled(t, s, QueueID{"A", 1}, 5, 6)
	_, end := s.Bounds(queueB)
	assert.EqualValues(t, 40, end)
}

func TestTheIndexCatchesUpWithTheTimeThatItWasOff(t *testing.T) {
	eachScene(t, func(c *scene) {
		c.cfg.Index = false
		s := mustOpen(c, c.cfg)
		fill(c, s, 10, queueA, queueB)
		assert.Empty(c, query(c, s, "A", nameOf(queueA, 1)))
		require.NoError(c, s.Close())
		c.cfg.Index = true
		c.writeOn(0, 0, 110, 110)
	})
}
