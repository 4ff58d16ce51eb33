package statefile

import (
	"bytes"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

const path = "/config/topics.json"

func loadText(disk vfs.FS, log *slog.Logger) (text string, found bool, err error) {
	found, err = Load(disk, log, path, func(data []byte) error {
		if bytes.Contains(data, []byte("bad")) {
			return errors.New("refused")
		}
		text = string(data)
		return nil
	})
	return text, found, err
}

func TestAPowerLossLeavesTheOldContentOrTheNew(t *testing.T) {
	disk := crashfs.New(1)
	old := ""
	for _, value := range []string{"a", "b", "c"} {
		next := `{"v":"` + strings.Repeat(value, 2000) + `"}`
		check := func(allowed ...string) {
			for range 20 {
				text, _, err := loadText(disk.Crash(), nil)
				require.NoError(t, err)
				require.Contains(t, allowed, text)
			}
		}
		disk.Inject(func(crashfs.Op, string) error { check(old, next); return nil })
		require.NoError(t, Save(disk, path, []byte(next)))
		check(next)
		old = next
	}
}

func TestADamagedFileFallsBackOnTheBackup(t *testing.T) {
	for _, damaged := range []string{"", " \n", "\x00\x00", `{"a":{0:1},"b":"}`, `{"bad":1}`} {
		disk := crashfs.New(1)
		require.NoError(t, Save(disk, path, []byte(`{0:1}`)))
		require.NoError(t, Save(disk, path, []byte(`{0:2}`)))
		require.NoError(t, vfs.WriteFile(disk, path, []byte(damaged)))
		var log strings.Builder
		text, found, err := loadText(disk, slog.New(slog.NewTextHandler(&log, nil)))
		require.NoError(t, err)
		assert.True(t, found)
		assert.Equal(t, `{0:1}`, text)
		assert.Contains(t, log.String(), path+".bak")

		// A crash at any point of the next save still finds a good copy.
		disk.Inject(func(crashfs.Op, string) error {
			_, _, err := loadText(disk.Crash(), nil)
			require.NoError(t, err, "after %q", damaged)
			return nil
		})
		require.NoError(t, Save(disk, path, []byte(`{0:3}`)))
	}
}

func TestNoFilesIsEmptyButNoGoodFileIsAnError(t *testing.T) {
	disk := crashfs.New(1)
	_, found, err := loadText(disk, nil)
	require.NoError(t, err)
	assert.False(t, found)
	require.NoError(t, Save(disk, path, []byte("bad")))
	_, _, err = loadText(disk, nil)
	assert.ErrorContains(t, err, "no good copy of "+path)
}

func TestDiskErrorsChangeNothing(t *testing.T) {
	disk := crashfs.New(1)
	require.NoError(t, Save(disk, path, []byte("{1}")))
	require.NoError(t, Save(disk, path, []byte("{2}")))
	failOn := func(failing crashfs.Op, name string, err error) {
		disk.Inject(func(op crashfs.Op, p string) error {
			if op == failing && p == name {
				return err
			}
			return nil
		})
	}
	failOn(crashfs.OpRead, path, syscall.EIO)
	_, _, err := loadText(disk, nil)
	require.ErrorIs(t, err, syscall.EIO, "an older backup must not stand in for a file that may be good")

	failOn(crashfs.OpWrite, path+".tmp", syscall.ENOSPC)
	require.ErrorIs(t, Save(disk, path, []byte("{3}")), syscall.ENOSPC)
	text, _, err := loadText(disk, nil)
	require.NoError(t, err)
	assert.Equal(t, "{2}", text)
	entries, err := disk.List("/config")
	require.NoError(t, err)
	assert.Len(t, entries, 2)
}

func FuzzCutOff(f *testing.F) {
	f.Add([]byte(`{"a":"}\"{\\","b":[{},{"c":1}]}`), 9)
	f.Fuzz(func(t *testing.T, data []byte, at int) {
		data = bytes.TrimSpace(data)
		if cut := cutOff(data); json.Valid(data) {
			require.False(t, cut)
			if data[0] == '{' && at > 0 && at < len(data) {
				require.True(t, cutOff(data[:at]))
			}
		}
	})
}
