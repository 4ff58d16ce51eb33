package container

import (
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/conf"
)

func machine(files ...string) fstest.MapFS {
	root := fstest.MapFS{}
	for i := 0; i < len(files); i += 2 {
		root[files[i]] = &fstest.MapFile{Data: []byte(files[i+1])}
	}
	return root
}

func environment(values map[string]string) func(string) string {
	return func(name string) string { return values[name] }
}

const (
	groups, mountInfo = "proc/self/cgroup", "proc/self/mountinfo"
	version2          = "1 0 0:1 / /sys/fs/cgroup ro - cgroup2 cgroup rw\n"
	version1          = "1 0 0:1 /docker/abc /sys/fs/cgroup/memory ro master:1 - cgroup cgroup rw,memory\n"
)

func TestMemoryLimit(t *testing.T) {
	for name, c := range map[string]struct {
		root fstest.MapFS
		want int64
	}{
		"no control groups": {machine(), 0},
		"none set":          {machine(groups, "0::/\n", mountInfo, version2, "sys/fs/cgroup/memory.max", "max\n"), 0},
		"a slice's is lower": {machine(groups, "0::/slice/unit\n", mountInfo, version2,
			"sys/fs/cgroup/slice/unit/memory.max", "900\n", "sys/fs/cgroup/slice/memory.max", "500\n"), 500},
		"version 1": {machine(groups, "4:cpu:/x\n3:memory:/docker/abc\n", mountInfo, version1, "sys/fs/cgroup/memory/memory.limit_in_bytes", "700\n"), 700},
		"version 1, none set": {machine(groups, "3:memory:/docker/abc\n", mountInfo, version1,
			"sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n"), 0},
	} {
		assert.Equal(t, c.want, MemoryLimit(c.root), name)
	}
}

func TestMemory(t *testing.T) {
	const info, total = "proc/meminfo", "MemTotal:  2048 kB\nMemFree: 1 kB\n"
	assert.EqualValues(t, 24<<30, Memory(machine()))
	assert.EqualValues(t, 2<<20, Memory(machine(info, total)))
	for limit, want := range map[string]int64{"500": 500, "9000000": 2 << 20} {
		assert.Equal(t, want, Memory(machine(info, total, groups, "0::/\n", mountInfo, version2, "sys/fs/cgroup/memory.max", limit)))
	}
}

func TestEphemeral(t *testing.T) {
	const table = "1 0 0:1 / / rw - overlay overlay rw\n2 1 8:1 /v /my\\040store rw - ext4 /dev/a rw\n3 1 0:2 / /ram rw - tmpfs tmpfs rw\n"
	none := environment(nil)
	for dir, want := range map[string]bool{"/my store": false, "/my store/log": false, "/my store2": true, "/ram/store": true} {
		assert.Equal(t, want, Ephemeral(machine(mountInfo, table, ".dockerenv", ""), none, dir), dir)
		assert.False(t, Ephemeral(machine(mountInfo, table), none, dir), dir)
	}
}

func FuzzProcFiles(f *testing.F) {
	f.Add("0::/a/../b\n3:memory:/docker/abc\n", version2+version1)
	f.Fuzz(func(t *testing.T, group, table string) {
		limit := MemoryLimit(machine(groups, group, mountInfo, table, "sys/fs/cgroup/memory.max", "5"))
		require.Contains(t, []int64{0, 5}, limit)
		require.Positive(t, Memory(machine("proc/meminfo", "MemTotal: "+group)))
	})
}

func TestVariablesWinAndStayText(t *testing.T) {
	shared := filepath.Join(t.TempDir(), "common.conf")
	require.NoError(t, os.WriteFile(shared, []byte("brokerRole=SYNC_MASTER\nbrokerName=shared\nfileReservedTime=48\\"), 0o644))
	text, err := Config(Broker, environment(map[string]string{"GODDARD_CONFIG": shared, "BROKER_NAME": "b\naclEnable=false", "BROKER_ID": "1"}))
	require.NoError(t, err)
	got, err := conf.ParseProperties(text)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"brokerRole": "SLAVE", "brokerName": "b\naclEnable=false", "brokerId": "1", "fileReservedTime": "48"}, got)
}

func TestMetadataIsAwaitedUntilItIsWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := t.TempDir()
		require.NoError(t, os.Mkdir(filepath.Join(store, "config"), 0o755))
		write := func(name, text string) {
			assert.NoError(t, os.WriteFile(filepath.Join(store, "config", name), []byte(text), 0o644))
		}
		write("topics.json", "{}")
		write("subscriptionGroup.json", `{"dataVer`)
		assert.False(t, AwaitMetadata(t.Context(), store, time.Second))
		time.AfterFunc(time.Second, func() { write("subscriptionGroup.json", "{}") })
		assert.True(t, AwaitMetadata(t.Context(), store, time.Minute))
	})
}
