package vfs_test

import (
	"bytes"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// both holds the fake to the behaviour of the real disk.
func both(t *testing.T, test func(t *testing.T, fsys vfs.FS, dir string)) {
	t.Run("os", func(t *testing.T) { test(t, vfs.OS(), t.TempDir()) })
	t.Run("crashfs", func(t *testing.T) { test(t, crashfs.New(1), "/") })
}

func errOf[T any](_ T, err error) error { return err }

func TestNames(t *testing.T) {
	both(t, func(t *testing.T, fsys vfs.FS, root string) {
		dir := filepath.Join(root, "a", "b")
		file := filepath.Join(dir, "f")
		for _, err := range []error{
			errOf(fsys.Open(file)), errOf(fsys.Edit(file)), errOf(fsys.Create(file, 9)), errOf(fsys.Lock(file)),
			errOf(fsys.List(dir)), fsys.Mkdir(dir), fsys.Rename(file, file+"2"),
		} {
			assert.ErrorIs(t, err, fs.ErrNotExist)
		}
		require.NoError(t, fsys.Remove(file))
		require.NoError(t, vfs.MkdirAll(fsys, filepath.Join(dir, "sub")))
		require.NoError(t, vfs.MkdirAll(fsys, dir))
		require.NoError(t, vfs.WriteFile(fsys, file, []byte("longer")))
		require.NoError(t, vfs.WriteFile(fsys, file, []byte("new")))
		assert.ErrorIs(t, errOf(fsys.Create(file, 9)), fs.ErrExist)
		assert.ErrorIs(t, fsys.Mkdir(dir), fs.ErrExist)
		assert.Error(t, errOf(fsys.Lock(dir)))
		assert.Error(t, errOf(fsys.List(file)))
		entries, err := fsys.List(dir)
		require.NoError(t, err)
		assert.Equal(t, []vfs.Entry{{Name: "f", Size: 3}, {Name: "sub", Dir: true}}, entries)
		require.NoError(t, vfs.SyncFile(fsys, file))
		require.NoError(t, vfs.SyncDirAndName(fsys, dir))
		require.NoError(t, fsys.Remove(filepath.Join(root, "a")))
		assert.ErrorIs(t, errOf(vfs.ReadFile(fsys, file)), fs.ErrNotExist)
	})
}

func TestAMapFollowsWritesAndZeroErasesOnlyItsRange(t *testing.T) {
	both(t, func(t *testing.T, fsys vfs.FS, dir string) {
		const size = 1 << 20
		f, err := fsys.Create(filepath.Join(dir, "f"), size)
		require.NoError(t, err)
		m, err := f.Map()
		require.NoError(t, err)
		want := make([]byte, size)
		for _, at := range []int{0, 4090, 300_000, size - 20} {
			require.NoError(t, errOf(f.WriteAt(bytes.Repeat([]byte{1}, 20), int64(at))))
			copy(want[at:], bytes.Repeat([]byte{1}, 20))
		}
		assert.True(t, m.Resident(4090, 20))
		got := make([]byte, 20)
		require.NoError(t, f.ReadCached(got, 300_000))
		assert.Equal(t, want[300_000:][:20], got)
		start, end, err := f.Extent(200_000)
		require.NoError(t, err)
		assert.True(t, start >= 200_000 && start <= 300_000 && end >= 300_020, "extent %d to %d", start, end)

		require.NoError(t, vfs.Zero(f, 10, size-10))
		clear(want[10 : size-10])
		assert.True(t, bytes.Equal(want, m.Bytes()))
		require.NoError(t, f.Close())
		require.NoError(t, m.Close())
	})
}

func TestZeroWritesNothingToABlankFile(t *testing.T) {
	disk := crashfs.New(1)
	f, err := disk.Create("/f", 1<<16)
	require.NoError(t, err)
	disk.Inject(func(op crashfs.Op, _ string) error {
		if op == crashfs.OpWrite {
			return syscall.ENOSPC
		}
		return nil
	})
	assert.NoError(t, vfs.Zero(f, 0, 1<<16))
	assert.True(t, vfs.IsFull(errOf(f.WriteAt([]byte{1}, 0))))
}

func TestALockOutlivesOtherDescriptors(t *testing.T) {
	both(t, func(t *testing.T, fsys vfs.FS, dir string) {
		path := filepath.Join(dir, "lock")
		held, err := fsys.Lock(path)
		require.NoError(t, err)
		for range 2 { // the first refusal closes a descriptor of the file
			require.ErrorIs(t, errOf(fsys.Lock(path)), vfs.ErrLocked)
		}
		require.NoError(t, held.Close())
		held, err = fsys.Lock(path)
		require.NoError(t, err)
		require.NoError(t, held.Close())
	})
}

func TestABrokenLinkIsNotAnEmptyDirectory(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("making a link needs a privilege")
	}
	dir := t.TempDir()
	require.NoError(t, os.Symlink(filepath.Join(dir, "unmounted"), filepath.Join(dir, "commitlog")))
	err := errOf(vfs.OS().List(dir))
	require.ErrorContains(t, err, "commitlog")
	assert.NotErrorIs(t, err, fs.ErrNotExist)
}

func TestAListingPassesOverAFileThatVanishes(t *testing.T) {
	dir := t.TempDir()
	saved := make(chan struct{})
	go func() {
		defer close(saved)
		for range 500 {
			assert.NoError(t, os.WriteFile(filepath.Join(dir, "state.tmp"), nil, 0o600))
			assert.NoError(t, os.Rename(filepath.Join(dir, "state.tmp"), filepath.Join(dir, "state")))
		}
	}()
	for {
		select {
		case <-saved:
			return
		default:
			assert.NoError(t, errOf(vfs.OS().List(dir)))
		}
	}
}

func TestSyncErrors(t *testing.T) {
	assert.NoError(t, vfs.SyncError(nil))
	assert.ErrorIs(t, vfs.SyncError(syscall.EIO), vfs.ErrSync)
	assert.NotErrorIs(t, vfs.SyncError(&fs.PathError{Op: "open", Err: syscall.EMFILE}), vfs.ErrSync)
}

func FuzzOffsetName(f *testing.F) {
	for _, name := range []string{"00000000001073741824", "1073741824", "+0000000001073741824", "09223372036854775807"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if offset, ok := vfs.ParseOffsetName(name); ok {
			require.Equal(t, name, vfs.OffsetName(offset))
			require.LessOrEqual(t, offset, int64(math.MaxInt64/2))
		}
	})
}
