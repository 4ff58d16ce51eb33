package inspect_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/inspect"
	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// logDamage returns the records that each kind of damage takes.
func logDamage() map[string]func(*rig) []int {
	one := func(at int64, data ...byte) func(*rig) []int {
		return func(r *rig) []int { r.harm(40, at, data...); return []int{40} }
	}
	return map[string]func(*rig) []int{
		"a body": one(90, '?'), "a size": one(1, 0x7F), "a magic": one(4, 0),
		"a queue id": one(15, 9), "a higher queue offset": one(24, 1), "a lower queue offset": one(27, 2),
		"a topic": one(88+int64(len(bodyOf(40)))+1, 'u'), "a transaction flag": one(39, 4),
		"the first record": func(r *rig) []int { r.harm(0, 90, '?'); return []int{0} },
		"two places":       func(r *rig) []int { r.harm(7, 90, '?'); r.harm(77, 90, '?'); return []int{7, 77} },
		"a segment's end": func(r *rig) []int {
			last := slices.Max(r.inSegment(0))
			r.harm(last, 0, make([]byte, segmentSize-r.placed[last].LogOffset)...)
			return []int{last}
		},
		"a missing segment": func(r *rig) []int {
			require.NoError(r, os.Remove(r.segment(segmentSize)))
			return r.inSegment(segmentSize)
		},
		"a shortened segment": func(r *rig) []int {
			lost := r.inSegment(segmentSize)[5:]
			require.NoError(r, os.Truncate(r.segment(segmentSize), r.placed[lost[0]].LogOffset%segmentSize+50))
			return lost
		},
	}
}

func TestAPatchLosesOnlyTheDamagedRecords(t *testing.T) {
	for name, damage := range logDamage() {
		t.Run(name, func(t *testing.T) {
			for _, java := range []bool{false, true} {
				r := newRig(t)
				if java {
					r.asJavaLeftIt()
				}
				lost := damage(r)
				before, report := r.files(), r.verify()
				assert.Equal(t, []inspect.Remedy{inspect.Patch}, report.Remedies, report.Problems)
				assert.EqualValues(t, len(lost), report.LostMessages)
				assert.Equal(t, r.placed[lost[0]].LogOffset, report.Gaps[0].From)
				_, err := inspect.Repair(t.Context(), r.cfg, inspect.Rebuild, nil)
				require.ErrorIs(t, err, inspect.ErrWrongRemedy)
				require.Equal(t, before, r.files())

				r.repair(inspect.Patch)
				whole, marked := r.served()
				assert.Equal(t, lost, marked)
				assert.Len(t, whole, records-len(lost))
			}
		})
	}
}

func TestACutKeepsWhatItCuts(t *testing.T) {
	for name, damage := range logDamage() {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			lost := damage(r)
			outcome := r.repair(inspect.Cut)
			whole, marked := r.served()
			assert.Empty(t, marked)
			assert.Len(t, whole, lost[0])
			kept := r.kept(outcome.Kept)
			files, err := filepath.Glob(filepath.Join(outcome.Kept, "0*"))
			require.NoError(t, err)
			assert.Equal(t, files, outcome.CutFiles)
			for i := lost[0]; i < records; i++ {
				assert.True(t, slices.Contains(lost, i) || slices.Contains(kept, bodyOf(i)), "record %d is gone", i)
			}
		})
	}
}

func TestARefusedStoreIsServedAfterARepair(t *testing.T) {
	for _, remedy := range []inspect.Remedy{inspect.Patch, inspect.Cut} {
		eachOrigin(t, func(r *rig) {
			require.NoError(r, os.Remove(r.segment(2*segmentSize)))
			_, err := store.Open(r.cfg)
			require.ErrorContains(r, err, "goddard store repair")
			r.repair(remedy)
			whole, _ := r.served()
			if lost := r.inSegment(2 * segmentSize); remedy == inspect.Cut {
				assert.Len(r, whole, lost[0])
			} else {
				assert.Len(r, whole, records-len(lost))
			}
		})
	}
}

func TestAPatchKeepsTheDamagedBytes(t *testing.T) {
	r := newRig(t)
	r.harm(40, 90, '?')
	p := r.placed[40]
	segment, err := os.ReadFile(r.segment(p.LogOffset))
	require.NoError(t, err)
	kept, err := os.ReadFile(filepath.Join(r.repair(inspect.Patch).Kept, vfs.OffsetName(p.LogOffset)))
	require.NoError(t, err)
	assert.Equal(t, segment[p.LogOffset%segmentSize:][:p.Size], kept)
}

func TestALostEndIsAcceptedAndReadersGoBack(t *testing.T) {
	for _, java := range []bool{false, true} {
		r := newRig(t)
		if java {
			r.asJavaLeftIt()
		}
		offsets := r.path("config/consumerOffset.json")
		require.NoError(t, os.WriteFile(offsets, []byte(`{"offsetTable":{"t@g":{0:40,1:2}},"extra":1}`), 0o600))
		last := r.placed[records-1].LogOffset
		require.NoError(t, os.Remove(r.segment(last)))
		lost := r.inSegment(last - last%segmentSize)
		report := r.verify()
		assert.Equal(t, []inspect.Remedy{inspect.Cut}, report.Remedies)
		assert.EqualValues(t, len(lost), report.LostMessages)

		outcome := r.repair(inspect.Cut)
		text, err := os.ReadFile(offsets)
		require.NoError(t, err)
		assert.Regexp(t, fmt.Sprintf(`(?s)"extra":1.*0:%d,\s*1:2\b`, (lost[0]+2)/3), string(text))
		assert.FileExists(t, filepath.Join(outcome.Kept, "consumerOffset.json"))
	}
}

func TestAPatchNeedsTheQueues(t *testing.T) {
	r := newRig(t)
	r.harm(40, 90, '?')
	r.write(r.path("consumequeue/t/1/"+vfs.OffsetName(0)), 13*20, make([]byte, 20)...)
	_, err := inspect.Repair(t.Context(), r.cfg, inspect.Patch, nil)
	require.ErrorIs(t, err, inspect.ErrWrongRemedy)
	r.repair(inspect.Cut)
}

func TestARebuildMendsQueuesAndIndex(t *testing.T) {
	queue := "consumequeue/t/1/" + vfs.OffsetName(0)
	index := func(r *rig) string {
		names, err := filepath.Glob(r.path("index/*"))
		require.NoError(r, err)
		return names[0]
	}
	for name, damage := range map[string]func(*rig){
		"a wrong entry":   func(r *rig) { r.write(r.path(queue), 5*20+7, 0xEE) },
		"a wrong tag":     func(r *rig) { r.write(r.path(queue), 5*20+19, 0xEE) },
		"blank entries":   func(r *rig) { r.write(r.path(queue), 40, make([]byte, 100)...) },
		"a short file":    func(r *rig) { require.NoError(r, os.Truncate(r.path(queue), 30)) },
		"a missing file":  func(r *rig) { require.NoError(r, os.Remove(r.path(queue))) },
		"a missing queue": func(r *rig) { require.NoError(r, os.RemoveAll(r.path("consumequeue/t/1"))) },
		"an index slot":   func(r *rig) { r.write(index(r), 40, 0x7F) },
		"an index chain":  func(r *rig) { r.write(index(r), 40+4*16+20*50+16, 0x7F) },
		"a short index":   func(r *rig) { require.NoError(r, os.Truncate(index(r), 100)) },
	} {
		t.Run(name, func(t *testing.T) {
			for _, java := range []bool{false, true} {
				r := newRig(t)
				if java {
					r.asJavaLeftIt()
				}
				damage(r)
				assert.Equal(t, []inspect.Remedy{inspect.Rebuild}, r.repair(inspect.Rebuild).Found.Remedies)
				whole, _ := r.served()
				assert.Len(t, whole, records)
			}
		})
	}
}

// Whatever is overwritten, a record is served whole, stood in for, or kept.
func TestRandomDamageIsRepaired(t *testing.T) {
	for seed := range uint64(16) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r, random := newRig(t), rand.New(rand.NewPCG(seed, 0))
			if seed%2 == 0 {
				r.asJavaLeftIt()
			}
			touched := map[int]bool{}
			for range 1 + random.IntN(3) {
				from := random.Int64N(r.placed[records-10].LogOffset)
				junk := make([]byte, min(100+random.Int64N(600), segmentSize-from%segmentSize))
				for i := range junk {
					junk[i] = byte(random.Uint32() * uint32(seed/2%2))
				}
				r.write(r.segment(from), from%segmentSize, junk...)
				for i, p := range r.placed {
					touched[i] = touched[i] || (p.LogOffset < from+int64(len(junk)) && from < p.LogOffset+int64(p.Size))
				}
			}
			r.repair(inspect.Patch)
			whole, marked := r.served()
			assert.Len(t, append(whole, marked...), records)
			for _, i := range marked {
				assert.True(t, touched[i], "record %d was whole", i)
			}
		})
	}
}

func TestARepairSurvivesAPowerLoss(t *testing.T) {
	for _, remedy := range []inspect.Remedy{inspect.Patch, inspect.Cut} {
		disk := crashfs.New(1)
		r := rigOn(t, disk, "/store")
		r.harm(40, 90, '?')
		var mu sync.Mutex
		var images []*crashfs.FS
		disk.Inject(func(op crashfs.Op, _ string) error {
			mu.Lock()
			defer mu.Unlock()
			if op != crashfs.OpRead {
				images = append(images, disk.Crash())
			}
			return nil
		})
		r.repair(remedy)
		require.Greater(t, len(images), 20)
		for _, image := range images {
			r.cfg.FS = image
			_, err := inspect.Repair(t.Context(), r.cfg, remedy, nil)
			require.NoError(t, err)
			whole, _ := r.served()
			require.Empty(t, r.verify().Problems)
			if remedy == inspect.Patch {
				require.Len(t, whole, records-1)
				continue
			}
			require.Len(t, whole, 40)
			var kept []string
			dirs, err := image.List(r.path("goddard"))
			require.NoError(t, err)
			for _, e := range dirs {
				if e.Dir {
					kept = append(kept, r.kept(r.path("goddard/"+e.Name))...)
				}
			}
			require.Len(t, slices.Compact(slices.Sorted(slices.Values(kept))), records-41)
		}
	}
}
