package catalog

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// Before every operation on the disk, the file as kill -9 or a power cut would leave it is
// standard JSON, and holds the last acknowledged table or one that was attempted since. Now
// and then an operation fails, or the run goes on from such a crash.
func TestTheFileIsWholeAtEveryInstant(t *testing.T) {
	for seed := range uint64(10) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random, disk := rand.New(rand.NewPCG(seed, 0)), crashfs.New(seed)
			tb, acknowledged := open(t, disk), model{"first": "entry"}
			require.NoError(t, apply(tb, setting("first", "entry")))
			allowed := []model{acknowledged}
			check := func(image *crashfs.FS) {
				found := onDisk(t, image, path).entries()
				require.True(t, slices.ContainsFunc(allowed, func(m model) bool { return maps.Equal(m, found) }), "the file has %v", slices.Sorted(maps.Keys(found)))
			}
			var resumeFrom *crashfs.FS
			watch := func(crashfs.Op, string) error {
				check(disk.Kill())
				check(disk.Crash())
				switch random.IntN(120) {
				case 0:
					return syscall.EIO
				case 1:
					resumeFrom = disk.Kill()
				case 2:
					resumeFrom = disk.Crash()
				}
				return nil
			}
			for range 30 {
				disk.Inject(watch)
				e := randomEdit(random)
				next := after(acknowledged, e)
				allowed = append(allowed, next)
				err := apply(tb, e)
				switch {
				case resumeFrom != nil:
					disk, resumeFrom = resumeFrom, nil
					tb = open(t, disk)
					acknowledged = onDisk(t, disk, path).entries()
				case err == nil:
					acknowledged, allowed = next, []model{next}
					require.Equal(t, tb.Version(), onDisk(t, disk.Crash(), path).Version)
				}
				require.Equal(t, acknowledged, held(tb))
				if random.IntN(15) == 0 {
					disk.Inject(watch)
					tb.Close()
					resumeFrom = nil
				}
			}
		})
	}
}

func TestPatchesKeepTheFileEqualToTheTable(t *testing.T) {
	random, disk, want := rand.New(rand.NewPCG(1, 0)), crashfs.New(1), model{}
	tb := open(t, disk)
	for range 1000 {
		e := &edit{Entries: map[string]*string{}}
		for range 1 + random.IntN(3) { // small entries, so that rows have room and often run out of it
			name := fmt.Sprintf("%d-%d", random.IntN(3), random.IntN(15))
			e.Entries[name] = []*string{nil, new("plain"), new(strings.Repeat("*", 1+random.IntN(9)))}[min(random.IntN(5), 2)]
		}
		require.NoError(t, apply(tb, e))
		want = after(want, e)
		require.Equal(t, want, onDisk(t, disk, path).entries())
	}
}

func TestTheBytesForAChangeDoNotGrowWithTheTable(t *testing.T) {
	entry := strings.Repeat("x", 100)
	// Each kind of change is made as often as the table has entries, which takes in whole rewrites.
	costs := func(size int) (each []int) {
		disk := &meteredFS{FS: crashfs.New(1)}
		tb := open(t, disk)
		for _, change := range []func(name string) *edit{
			func(name string) *edit { return setting(name, entry) },
			func(name string) *edit { return setting(name, entry+"longer") },
			func(name string) *edit { return setting(name, "*"+entry) },
			removing,
		} {
			disk.bytes = 0
			for i := range size {
				require.NoError(t, apply(tb, change(fmt.Sprintf("%05d", i))))
			}
			each = append(each, disk.bytes/size)
		}
		text, err := vfs.ReadFile(disk, path)
		require.NoError(t, err)
		assert.LessOrEqual(t, len(text), 2*maxBloat*minRoom, "the emptied file has shrunk")
		return each
	}
	small, large := costs(200), costs(2000)
	for kind := range small {
		assert.Less(t, large[kind], 2*small[kind], "kind %d of %v and %v", kind, small, large)
	}
}

func TestTheBackupIsOneChangeBehind(t *testing.T) {
	disk, want := crashfs.New(1), model{}
	tb := open(t, disk)
	require.NoError(t, apply(tb, &edit{}))
	for i := range 5 {
		e := setting(fmt.Sprint(i), "entry")
		require.NoError(t, apply(tb, e))
		assert.Equal(t, want, onDisk(t, disk.Crash(), path+".bak").entries())
		want = after(want, e)
	}
}

func TestFilesThatSomeoneElseChangedAreNeverPatched(t *testing.T) {
	for name, meddle := range map[string]func(disk vfs.FS, path string, older []byte) error{
		"removed": func(disk vfs.FS, path string, _ []byte) error { return disk.Remove(path) },
		"replaced": func(disk vfs.FS, path string, _ []byte) error {
			return vfs.WriteFile(disk, path, []byte(`{"plain":{}}`))
		},
		"taken back": vfs.WriteFile, // to a copy of the same size
	} {
		for _, file := range []string{path, path + ".bak"} {
			t.Run(name+file, func(t *testing.T) {
				disk := crashfs.New(1)
				tb := open(t, disk)
				var older []byte
				for i := range 8 {
					require.NoError(t, apply(tb, setting(fmt.Sprint(i), "entry")))
					require.Equal(t, held(tb), onDisk(t, disk, path).entries())
					switch i {
					case 0:
						older, _ = vfs.ReadFile(disk, path)
					case 4:
						require.NoError(t, meddle(disk, file, older))
					}
				}
			})
		}
	}
}

type linklessFS struct{ vfs.FS }

func (linklessFS) Link(_, _ string) error { return syscall.EPERM }

func TestAFileSystemWithoutHardLinksGetsWholeFiles(t *testing.T) {
	disk := crashfs.New(1)
	tb := open(t, linklessFS{disk})
	for i := range 3 {
		require.NoError(t, apply(tb, setting(fmt.Sprint(i), "entry")))
		assert.Len(t, onDisk(t, disk.Crash(), path).Plain, i+1)
	}
}

func TestUnknownMembersStayAndCloseLeavesJavasForm(t *testing.T) {
	disk, original := crashfs.New(1), []byte(`{"later":{0:1},'plain':{"a":"x",},"starred":{"b":{"":"*"}}}`)
	require.NoError(t, vfs.MkdirAll(disk, "/config"))
	require.NoError(t, vfs.WriteFile(disk, path, original))
	read := func() []byte {
		text, err := vfs.ReadFile(disk, path)
		require.NoError(t, err)
		return text
	}
	open(t, disk).Close()
	assert.Equal(t, original, read(), "a table that has not changed is left alone")

	tb := open(t, disk)
	require.NoError(t, apply(tb, setting("$ref", "$.plain")))
	require.NoError(t, apply(tb, removing("a")))
	assert.Contains(t, string(read()), `"later":{0:1}`)
	assert.Equal(t, model{"$ref": "$.plain", "b": "*"}, held(open(t, disk)))
	tb.Close()
	d, _ := tb.Snapshot()
	assert.Equal(t, string(fastjson.Pretty.Marshal(d)), string(read()))
}

// FuzzEdits reads its input as lines of name=entry, or of a name to remove.
func FuzzEdits(f *testing.F) {
	f.Add("a=1\nb=2\na\nb=*longer\nb\nc=\na=1")
	f.Add("\"=}\n,=\\\n\"\n$ref=$\n=\n,")
	f.Add("r1=*\nr2=*\nr3=*\nr4=*\nr5=*\nr1\nr6=*\nr2=*longer\ns=*\ns\nr3=")
	f.Add("a=1\nb=" + strings.Repeat("x", 2*minRoom) + "\nb\nc=3\na")
	f.Fuzz(func(t *testing.T, script string) {
		disk, want := crashfs.New(1), model{}
		tb := open(t, disk)
		for step := range strings.SplitSeq(strings.ToValidUTF8(script, "?"), "\n") {
			e := removing(step)
			if name, entry, sets := strings.Cut(step, "="); sets {
				e = setting(name, entry)
			}
			require.NoError(t, apply(tb, e))
			want = after(want, e)
			require.Equal(t, want, onDisk(t, disk, path).entries())
			text, _ := vfs.ReadFile(disk, path)
			tree, err := fastjson.Parse(text)
			require.NoError(t, err)
			plain, _ := tree.Get("plain")
			starred, _ := tree.Get("starred")
			count := len(plain.Members)
			for _, row := range starred.Members {
				require.NotEmpty(t, row.Value.Members)
				count += len(row.Value.Members)
			}
			require.Equal(t, len(want), count, "no name is there twice")
		}
		require.Equal(t, want, held(open(t, disk)))
	})
}
