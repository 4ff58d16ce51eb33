package convert

import (
	"bytes"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/clock"
	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/inspect"
	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

var crashSeeds = flag.Int("crashes", 6, "seeds for each of 16 kinds of store, each of three crashes")

var host = netip.MustParseAddrPort("10.0.0.1:10911")

// A rig is the stopped store of n0, which led term 3 of a group of three.
type rig struct {
	*testing.T
	Options
	disk   *crashfs.FS
	serial int
	// want is what the original served.
	want served
}

// A shape is a kind of store.
type shape struct{ mixed, expired, elsewhere, java bool }

func shapes() (all []shape) {
	for n := range 16 {
		all = append(all, shape{n&1 != 0, n&2 != 0, n&4 != 0, n&8 != 0})
	}
	return all
}

func newRig(t *testing.T, sh shape) *rig {
	r := &rig{T: t, Options: Options{Members: []string{"n0", "n1", "n2"}, Host: host, Store: store.Config{
		Root: "/s", SegmentSize: 2048, QueueFileSize: 200, Index: true, IndexSlots: 7, IndexEntries: 50,
	}}}
	r.use(crashfs.New(1))
	member := &store.LedgerConfig{Member: "n0"}
	if sh.elsewhere {
		r.Store.CommitLogDir, r.Store.MoreLogDirs, member.DataDirs = "/one/log", []string{"/two/log"}, []string{"/one/data", "/two/data"}
	}
	if sh.mixed {
		s := r.open(r.Store)
		r.send(s, 30, "old", "t")
		require.NoError(t, s.Close())
	}
	r.Store.Ledger = member
	s := r.open(r.Store)
	require.NoError(t, s.Ledger().SaveBallot(dledger.Ballot{Term: 3, Vote: "n0"}))
	r.send(s, 5, "old", "again")
	_, err := s.Ledger().Mark(3)
	require.NoError(t, err)
	r.send(s, 10, "t", "again", "gone")
	require.NoError(t, s.DeleteTopic("again"))
	require.NoError(t, s.DeleteTopic("gone"))
	r.send(s, 15, "t", "again")
	if sh.expired {
		require.NoError(t, s.Expire(s.SegmentStart(s.End())-3*r.Store.SegmentSize))
	}
	r.want = r.serve(s)
	require.NoError(t, s.Close())
	r.write("config/topics.json", `{"topicConfigTable":{"t":{},"old":{},"again":{}}}`)
	r.write("config/consumerOffset.json", `{"offsetTable":{"t@g":{0:7}}}`)
	if sh.java {
		r.write("lock", "lock")
		require.NoError(t, r.disk.Remove("/s/goddard"))
	}
	require.NoError(t, r.disk.SyncAll("/"))
	return r
}

// journaled is a disk on which no power loss splits a rename between directories, as on any
// file system that a store may lie on.
type journaled struct {
	*crashfs.FS
	renaming *sync.Mutex
}

func (d journaled) Rename(from, to string) error {
	if filepath.Dir(from) == filepath.Dir(to) {
		return d.FS.Rename(from, to)
	}
	d.renaming.Lock()
	defer d.renaming.Unlock()
	if err := d.FS.Rename(from, to); err != nil {
		return err
	}
	if err := d.SyncDir(filepath.Dir(to)); err != nil {
		return err
	}
	return d.SyncDir(filepath.Dir(from))
}

func (r *rig) use(disk *crashfs.FS) { r.disk, r.Store.FS = disk, journaled{disk, new(sync.Mutex)} }

func (r *rig) write(name, text string) {
	require.NoError(r, vfs.MkdirAll(r.disk, filepath.Dir("/s/"+name)))
	require.NoError(r, vfs.WriteFile(r.disk, "/s/"+name, []byte(text)))
}

func (r *rig) read(name string) string {
	data, err := vfs.ReadFile(r.disk, "/s/"+name)
	require.NoError(r, err)
	return string(data)
}

func (r *rig) open(cfg store.Config) *store.Store {
	r.Helper()
	s, err := store.Open(cfg)
	require.NoError(r, err)
	r.Cleanup(func() { _ = s.Close() })
	s.Cap(false)
	return s
}

func (r *rig) put(s *store.Store, record message.Record) store.Placement {
	var b store.Batch
	record.BornHost, record.StoreHost = host, host
	b.Add(&record)
	require.NoError(r, s.Append(&b))
	return b.Placed(0)
}

func (r *rig) send(s *store.Store, count int, topics ...string) {
	for range count {
		for _, topic := range topics {
			r.serial++
			r.put(s, message.Record{
				Topic: topic, Queue: int32(r.serial % 3 % 2), Body: bytes.Repeat([]byte("x"), r.serial%50),
				Properties: message.Properties{}.With(message.PropKeys, fmt.Sprint("k", r.serial)).With(message.PropTags, "red"),
			})
		}
	}
}

// served is each queue's bounds and records, without their log offsets.
type served map[store.QueueID]struct {
	first, end int64
	records    []message.Record
}

func (r *rig) serve(s *store.Store) served {
	all := served{}
	for _, id := range s.Queues() {
		q := all[id.QueueID]
		q.first, q.end = s.Bounds(id.QueueID)
		for offset := q.first; offset < q.end; offset++ {
			data, _, err := s.Read(nil, store.ReadRequest{QueueID: id.QueueID, Offset: offset, MaxCount: 1, MaxBytes: 1 << 20})
			require.NoError(r, err)
			record, _, err := message.Decode(data)
			require.NoError(r, err)
			found, err := s.Query(r.Context(), store.QueryRequest{
				Topic: id.Topic, Key: string(record.Properties.Get(message.PropKeys)), End: math.MaxInt64, MaxCount: 9, MaxBytes: 1 << 20,
			})
			require.NoError(r, err)
			byKey, err := found.Records.Bytes()
			require.NoError(r, err)
			require.Equal(r, data, byKey)
			record.LogOffset = 0
			q.records = append(q.records, record)
		}
		all[id.QueueID] = q
	}
	return all
}

func (r *rig) convert() *Outcome {
	r.Helper()
	outcome, err := Run(r.Context(), r.Options)
	require.NoError(r, err)
	require.True(r, outcome.Converted)
	return outcome
}

// requireServed opens a copy of the disk.
func (r *rig) requireServed(cfg store.Config) {
	r.Helper()
	cfg.FS = r.disk.Kill()
	view, err := inspect.Open(r.Context(), cfg, nil)
	require.NoError(r, err)
	report, err := view.Verify()
	require.NoError(r, err)
	require.False(r, report.Damaged(), "%v", report.Problems)
	s := r.open(cfg)
	require.Equal(r, r.want, r.serve(s))
	require.NoError(r, s.Close())
}

// requireBothStores checks the converted store, and that the member could go back to the original.
func (r *rig) requireBothStores() {
	r.Helper()
	r.requireServed(*ordinary(r.Store))
	require.Contains(r, r.read("config/consumerOffset.json"), "t@g")
	original := r.Store
	original.Root = "/s/before-convert"
	if original.CommitLogDir != "" {
		original.CommitLogDir, original.MoreLogDirs = "/one/log.before-convert", []string{"/two/log.before-convert"}
	}
	r.requireServed(original)
	for path := range r.files("") {
		require.NotContains(r, path, "/converting")
	}
}

func (r *rig) files(dir string) map[string]string {
	files := map[string]string{}
	entries, err := r.disk.List(dir + "/")
	require.NoError(r, err)
	for _, e := range entries {
		path := dir + "/" + e.Name
		files[path] = fmt.Sprint(e.Size)
		if e.Dir {
			for inner, content := range r.files(path) {
				files[inner] = content
			}
		} else if e.Size < 1<<20 {
			data, err := vfs.ReadFile(r.disk, path)
			require.NoError(r, err)
			files[path] = string(data)
		}
	}
	return files
}

func TestEveryShapeOfStoreIsConverted(t *testing.T) {
	for _, sh := range shapes() {
		t.Run(fmt.Sprintf("%+v", sh), func(t *testing.T) {
			r := newRig(t, sh)
			token := r.read("lock")
			plan := r.convert().Plan
			r.requireBothStores()
			assert.Equal(t, token, r.read("lock"))
			assert.Greater(t, plan.NewLogStart, plan.LogEnd)
			assert.True(t, r.convert().Earlier)
			_, err := store.Open(r.Store)
			assert.ErrorContains(t, err, "set enableDLegerCommitLog=false")

			s := r.open(*ordinary(r.Store))
			assert.Equal(t, plan.NewLogStart, s.Marks().Start)
			_, err = RemoveOriginal(r.Store)
			require.NoError(t, err)
			require.NoError(t, s.Close())
			for path := range r.files("") {
				assert.NotRegexp(t, "convert|dledger|data/", path)
			}
			r.requireServed(*ordinary(r.Store))
		})
	}
}

// Each seed crashes up to three runs, or fails their disk, and the last run must finish.
func TestAConversionIsFinishedAfterCrashes(t *testing.T) {
	steps := map[step]bool{}
	for n, sh := range shapes() {
		r := newRig(t, sh)
		pristine := r.disk
		for seed := range uint64(*crashSeeds) {
			r.use(pristine.Kill())
			random := rand.New(rand.NewPCG(uint64(n), seed))
			for range 3 {
				r.crashARun(random)
				j, err := (&converter{Options: r.Options, fs: r.disk}).readJournal()
				require.NoError(t, err)
				if j == nil {
					r.requireServed(r.Store)
					continue
				}
				steps[j.Step] = true
				for _, cfg := range []store.Config{r.Store, *ordinary(r.Store)} {
					if j.Step != finished {
						_, err = store.Open(cfg)
						require.ErrorContains(t, err, "run goddard store convert --from dledger again")
					}
				}
			}
			r.convert()
			r.use(r.disk.Crash())
			r.requireBothStores()
		}
	}
	assert.Len(t, steps, 3)
}

// crashARun stops the disk at a seeded operation, half of the time one of the last.
func (r *rig) crashARun(random *rand.Rand) {
	start := r.disk
	run := func(at func(count int) error) (count int) {
		r.use(start.Kill())
		var mu sync.Mutex
		renaming := r.Store.FS.(journaled).renaming
		r.disk.Inject(func(op crashfs.Op, _ string) error {
			mu.Lock()
			defer mu.Unlock()
			if op == crashfs.OpRead || !renaming.TryLock() {
				return nil
			}
			renaming.Unlock()
			count++
			return at(count)
		})
		_, _ = Run(r.Context(), r.Options) // it may be made to fail
		r.disk.Inject(nil)
		return count
	}
	total := run(func(int) error { return nil })
	stop, how := total-random.IntN([]int{total, min(total, 45)}[random.IntN(2)]), random.IntN(4)
	var image *crashfs.FS
	run(func(count int) error {
		switch {
		case count != stop:
		case how == 0:
			return syscall.ENOSPC
		case how == 1:
			image = r.disk.Kill()
		default:
			image = r.disk.Crash()
		}
		return nil
	})
	if image == nil {
		image = r.disk.Crash()
	}
	r.use(image)
}

func TestEveryLogOffsetMovesWithItsRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, shape{})
		var ahead time.Duration
		cfg := r.Store
		cfg.Clock = clock.New(func() time.Time { return time.Now().Add(ahead) })
		s := r.open(cfg)
		half := r.put(s, message.Record{Topic: message.HalfTopic})
		timer := r.put(s, message.Record{Topic: message.TimerTopic})
		require.NoError(t, s.DeleteTopic("t"))
		synctest.Wait()
		ahead = time.Hour
		named := message.Properties{}.With("GODDARD_CARRIED_FROM", fmt.Sprint(timer.LogOffset)).With("GODDARD_POPPED_AT", fmt.Sprint(half.LogOffset))
		r.put(s, message.Record{Topic: message.TimerTopic, Properties: named})
		r.put(s, message.Record{Topic: "t", SysFlag: message.Committed, PreparedOffset: half.LogOffset, Properties: named})
		r.write("goddard/tablemark.json", fmt.Sprintf(`{"Version":1,"Offset":%d}`, s.End()))
		require.NoError(t, s.Close())
		time.Sleep(48 * time.Hour)

		start := r.convert().Plan.NewLogStart
		s = r.open(*ordinary(r.Store))
		at := func(topic string, offset int64) message.Record {
			data, _, err := s.Read(nil, store.ReadRequest{QueueID: store.QueueID{Topic: topic}, Offset: offset, MaxCount: 1})
			require.NoError(t, err)
			return message.View(data).Record()
		}
		newHalf, newTimer, copied, committed := at(message.HalfTopic, 0), at(message.TimerTopic, 0), at(message.TimerTopic, 1), at("t", 0)
		assert.Equal(t, newHalf.LogOffset, committed.PreparedOffset)
		assert.Equal(t, named, committed.Properties, "a user's properties are the user's")
		assert.Equal(t, fmt.Sprint(newTimer.LogOffset), string(copied.Properties.Get("GODDARD_CARRIED_FROM")))
		assert.Equal(t, fmt.Sprint(newHalf.LogOffset), string(copied.Properties.Get("GODDARD_POPPED_AT")))
		assert.Equal(t, copied.LogOffset, s.DeletedAt("t"))
		_, steps := s.Steps()
		assert.Equal(t, []store.Step{{At: copied.LogOffset, Millis: time.Hour.Milliseconds()}}, steps)
		assert.JSONEq(t, fmt.Sprintf(`{"Version":1,"Offset":%d}`, s.End()), r.read("goddard/tablemark.json"))
		_, err := s.RecordAt(nil, half.LogOffset)
		assert.ErrorIs(t, err, store.ErrNotFound, "an old offset id finds nothing")
		written, err := r.disk.Modified("/s/commitlog/" + vfs.OffsetName(start))
		require.NoError(t, err)
		assert.Equal(t, 48*time.Hour, time.Since(written), "retention goes on where it was")
	})
}

func TestDamagedQueuesAreDerivedAgain(t *testing.T) {
	r := newRig(t, shape{java: true, expired: true})
	require.NoError(t, r.disk.Remove("/s/consumequeue/t/1"))
	assert.Contains(t, strings.Join(r.convert().Plan.Warnings, "\n"), "derived from the log")
	s := r.open(*ordinary(r.Store))
	for id, q := range r.serve(s) {
		if id.Topic == "t" {
			assert.Equal(t, r.want[id], q)
		}
	}
	assert.Len(t, s.QueuesOf("t"), 2)
}

func TestAMemberThatMayBeBehindIsRefused(t *testing.T) {
	follower := func(r *rig) { r.write("dledger-n0/currterm", "currTerm=3\nvoteLeader=n1\n") }
	withPeers := func(spoil func(*rig), members int, peers ...Position) func(*rig) {
		return func(r *rig) {
			spoil(r)
			r.Members, r.Peers = []string{"n0", "n1", "n2", "n3", "n4"}[:members], peers
		}
	}
	const last = 70
	for name, c := range map[string]struct {
		spoil            func(*rig)
		refusal, grounds string
	}{
		"the leader":                  {spoil: func(*rig) {}, grounds: "it led term 3"},
		"a follower":                  {spoil: follower, refusal: "did not vote for itself"},
		"a former leader":             {spoil: func(r *rig) { r.write("dledger-n0/currterm", "currTerm=4\nvoteLeader=n0\n") }, refusal: "has seen term 4"},
		"a candidate":                 {spoil: func(r *rig) { r.Host = netip.MustParseAddrPort("10.0.0.2:10911") }, refusal: "stored by the broker at 10.0.0.1:10911"},
		"a killed leader":             {spoil: func(r *rig) { r.write("abort", "") }, refusal: "not stopped cleanly"},
		"one that is refilled":        {spoil: func(r *rig) { r.write("dledger-n0/currterm", "currTerm=3\nvoteLeader=n0\nrefilling=true\n") }, refusal: "may lack"},
		"a leader that was succeeded": {spoil: withPeers(func(*rig) {}, 3, Position{"n1", 4, last - 9}), refusal: "member n1 has entry 61 of term 4"},
		"a follower that trails":      {spoil: withPeers(follower, 3, Position{"n1", 3, last + 1}), refusal: "convert that member"},
		"a follower that has it all":  {spoil: withPeers(follower, 3, Position{"n1", 3, last}), grounds: "among 2 of the 3"},
		"too few of five":             {spoil: withPeers(follower, 5, Position{"n1", 3, last}), refusal: "with --peer"},
		"enough of five":              {spoil: withPeers(follower, 5, Position{"n1", 3, last}, Position{"n4", 2, last + 9}), grounds: "among 3 of the 5"},
		"a group of one":              {spoil: withPeers(follower, 1), grounds: "only member"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, shape{})
			c.spoil(r)
			if c.refusal != "" {
				before := r.files("")
				_, err := Run(t.Context(), r.Options)
				require.ErrorIs(t, err, ErrRefused)
				assert.ErrorContains(t, err, c.refusal)
				assert.Equal(t, before, r.files(""))
				r.Force, c.grounds = true, "forced"
			}
			assert.Contains(t, r.convert().Plan.Grounds, c.grounds)
			r.requireServed(*ordinary(r.Store))
		})
	}
}

// mounted has another file system at a directory.
type mounted struct {
	*crashfs.FS
	dir string
}

func (d mounted) Rename(from, to string) error {
	if strings.HasPrefix(from, d.dir) != strings.HasPrefix(to, d.dir) {
		return syscall.EXDEV
	}
	return d.FS.Rename(from, to)
}

func TestWhatNoForceConverts(t *testing.T) {
	for want, spoil := range map[string]func(*rig){
		"the store is damaged": func(r *rig) {
			f, err := r.disk.Edit("/s/dledger-n0/data/" + vfs.OffsetName(2048))
			require.NoError(r, err)
			_, err = f.WriteAt([]byte("????"), 48+8)
			require.NoError(r, err)
		},
		"MB free":                func(r *rig) { r.disk.SetSpace(func(string) vfs.Space { return vfs.Space{Used: 1e9, Free: 1000} }) },
		"is in the way":          func(r *rig) { r.write("before-convert/mine", "") },
		"ledger of member":       func(r *rig) { r.Store.Ledger = &store.LedgerConfig{Member: "n1"} },
		"not a DLedger member's": func(r *rig) { r.Store.Ledger = nil },
		"another member":         func(r *rig) { r.Peers = []Position{{"n7", 1, 1}} },
		"locked": func(r *rig) {
			_, err := r.disk.Lock("/s/lock")
			require.NoError(r, err)
		},
		"/s/consumequeue cannot be moved": func(r *rig) { r.Store.FS = mounted{r.disk, "/s/consumequeue/"} },
		"converting.json is damaged":      func(r *rig) { r.write("converting.json", "{") },
	} {
		t.Run(want, func(t *testing.T) {
			r := newRig(t, shape{})
			spoil(r)
			r.Force = true
			before := r.files("")
			_, err := Run(t.Context(), r.Options)
			assert.ErrorContains(t, err, want)
			_, err = RemoveOriginal(r.Store)
			assert.Error(t, err)
			assert.Equal(t, before, r.files(""))
		})
	}
}

func TestThePlanComesBeforeAnyWrite(t *testing.T) {
	r := newRig(t, shape{})
	before, told := r.files(""), 0
	r.Planned = func(p *Plan) {
		told++
		assert.Equal(t, before, r.files(""))
		assert.Greater(t, p.Needs[0].Bytes, p.LogEnd)
	}
	r.DryRun = true
	outcome, err := Run(t.Context(), r.Options)
	require.NoError(t, err)
	assert.False(t, outcome.Converted)
	r.DryRun = false
	r.convert()
	assert.Equal(t, 2, told)
}

func TestPositionsAreFoundInFilesAndInMemory(t *testing.T) {
	p := &positions{fs: vfs.OS(), dir: filepath.Join(t.TempDir(), "positions"), runLength: 7, oldStart: 1000}
	for i := range int64(50) {
		require.NoError(t, p.add(1048+i*148, 9000+i*100, 100))
		for k := range i + 1 {
			moved, size := p.find(1048 + k*148)
			require.Equal(t, [2]int64{9000 + k*100, 100}, [2]int64{moved, int64(size)})
			require.Equal(t, 9100+k*100, p.moved(1148+k*148), "the boundary after it")
		}
	}
	assert.EqualValues(t, 999, p.moved(999))
	require.NoError(t, p.close())
	assert.NoDirExists(t, p.dir)
}

func TestJavasChecksumOfAWholeRecordIsRenewed(t *testing.T) {
	sealed := func(offset int64) message.View {
		r := message.Record{Topic: "t", LogOffset: offset, BornHost: host, StoreHost: host, Properties: message.Properties{}.With("__CRC32#", "0123456789")}
		v := r.AppendTo(nil)
		digits := fmt.Appendf(nil, "%010d", message.CRC(v[:len(v)-20]))
		slices.Reverse(digits)
		copy(v[len(v)-11:], digits)
		return v
	}
	moved := sealed(5)
	moved.SetStoreFields(0, 4096, 0)
	renewChecksum(moved, sealed(5))
	assert.Equal(t, sealed(4096), moved)
}

func FuzzParsePosition(f *testing.F) {
	f.Add("n1=7:1234")
	f.Add("n0=-1:-1")
	f.Fuzz(func(t *testing.T, text string) {
		if p, err := ParsePosition(text); err == nil {
			again, err := ParsePosition(p.String())
			require.NoError(t, err)
			require.Equal(t, p, again)
		}
	})
}
