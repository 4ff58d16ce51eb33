//go:build conformance

package broker

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/store"
)

// onSmallDisk runs the test again in a mount namespace of its own. There it
// returns a tmpfs of 4 MiB, and in the first process "".
func onSmallDisk(t *testing.T) string {
	const variable = "GODDARD_TEST_MOUNT"
	if dir := os.Getenv(variable); dir != "" {
		require.NoError(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=4m"))
		return dir
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), variable+"="+t.TempDir())
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS} // which also makes its mounts private
	if os.Getuid() != 0 {
		cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	}
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Contains(t, string(output), "--- PASS: "+t.Name())
	return ""
}

// Field report 2398, on a file system that really fills up.
func TestARealDiskFillsUpAndEmpties(t *testing.T) {
	dir := onSmallDisk(t)
	if dir == "" {
		return
	}
	synctest.Test(t, func(t *testing.T) {
		r := onRealDisk(t, filepath.Join(dir, "store"), keys{"mappedFileSizeCommitLog": "262144", "diskFreeBytesFloor": "0"})
		require.NoError(t, r.startWith(Options{}))
		ballast := filepath.Join(dir, "ballast")
		require.NoError(t, os.WriteFile(ballast, make([]byte, 2<<20), 0o600))
		var taken []string
		fillUp := func() {
			for {
				text := fmt.Sprint(len(taken), strings.Repeat(".", 10_000))
				if err := r.do(sending("t", text)).Err(); err != nil {
					require.ErrorContains(t, err, "no space left")
					return
				}
				if taken = append(taken, text); len(taken) == 100 {
					time.Sleep(6 * time.Second) // for a checkpoint
				}
			}
		}
		r.send("t", "first")
		taken = append(taken, "first")
		r.read("t")
		r.sendAfter("timer", 10*time.Minute)
		fillUp()
		assert.Error(t, os.WriteFile(filepath.Join(dir, "crumbs"), make([]byte, 1<<20), 0o600))
		r.commit(7)
		assert.NoError(t, r.createTopic("fits").Err(), "the table's file has room to spare")
		time.Sleep(11 * time.Second)
		require.NotEmpty(t, r.read("t"))
		require.Equal(t, taken, texts(r.stored("t")))

		// A stop cannot save everything, and a start serves what is there.
		_ = r.Close()
		require.NoError(t, r.startWith(Options{}))
		require.Equal(t, taken, texts(r.stored("t")))
		require.Equal(t, protocol.ServiceNotAvailable, r.do(sending("t", taken[1])).Code)
		_, kept := r.topics.Get("fits")
		assert.True(t, kept)
		assert.ErrorContains(t, r.createTopic("new").Err(), "no space left")

		require.NoError(t, os.Remove(ballast))
		r.send("t", "resumed")
		taken = append(taken, "resumed")
		require.NoError(t, r.createTopic("new").Err())

		// Now the log itself fills the disk, and stays while it is unread.
		time.Sleep(time.Minute)
		fillUp()
		time.Sleep(2 * time.Minute)
		require.ErrorContains(t, r.do(sending("t", "m")).Err(), "group g has not read")
		require.Equal(t, taken, texts(r.stored("t")))

		// Once it is read, retention makes room, though the oldest segment has a timer.
		r.commit(int64(len(taken)))
		time.Sleep(2 * time.Minute)
		usage, err := r.store.Usage()
		require.NoError(t, err)
		assert.LessOrEqual(t, usage.Log.Percent(), 85)
		assert.Greater(t, usage.Log.Percent(), 70)
		r.send("t", "last")
		time.Sleep(10 * time.Minute)
		require.NoError(t, r.Close())
		require.NoError(t, r.startWith(Options{}))
		first, end := r.store.Bounds(store.QueueID{Topic: "t"})
		taken = append(taken, "last", "timer")
		require.EqualValues(t, len(taken), end)
		left := r.left("t")
		assert.Equal(t, taken[first:][:len(left)], left)
		assert.NoError(t, r.Close())
	})
}
