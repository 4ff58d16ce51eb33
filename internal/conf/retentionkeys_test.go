package conf

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDiskPropertiesBeatTheirKeys(t *testing.T) {
	load := func(options string) (*Broker, error) {
		b, _, err := LoadBroker(Sources{
			File: configFile(t, "diskSpaceCleanForciblyRatio=50\ndiskSpaceWarningLevelRatio=60"), Getenv: environment("JAVA_OPT_EXT=" + options),
		})
		return b, err
	}
	for fraction, want := range map[string]int{"0.57": 57, "0.955": 95, "98": 100} {
		b, err := load("-Drocketmq.broker.diskSpaceWarningLevelRatio=" + fraction)
		require.NoError(t, err)
		assert.Equal(t, [2]int{50, want}, [2]int{b.DiskSpaceCleanForciblyRatio, b.DiskSpaceWarningLevelRatio})
	}
	for _, bad := range []string{"85%", "-1", "NaN"} {
		_, err := load("-Drocketmq.broker.diskSpaceCleanForciblyRatio=" + bad)
		assert.ErrorContains(t, err, "expected a fraction")
	}
}

func TestTheLogsDirectories(t *testing.T) {
	for _, c := range []struct {
		paths, option  string
		dirs, readOnly []string
	}{
		{"/a", "", []string{"/a"}, nil},
		{"/a,/b,", "", []string{"/a", "/b"}, []string{"/old"}},
		{"/a,b;/c", "-Drocketmq.broker.multiPathSplitter=;", []string{"/a,b", "/c"}, []string{"/old"}},
	} {
		b, _, err := LoadBroker(Sources{
			Settings: map[string]string{"storePathCommitLog": c.paths, "readOnlyCommitLogStorePaths": "/old"}, Getenv: environment("JAVA_OPT=" + c.option),
		})
		require.NoError(t, err)
		dirs, readOnly := b.CommitLogDirs()
		assert.Equal(t, [][]string{c.dirs, c.readOnly}, [][]string{dirs, readOnly})
	}
}

func TestDeleteWhenListsHours(t *testing.T) {
	r := Retention{DeleteWhen: "04;9"}
	for hour, want := range map[int]bool{4: true, 9: true, 5: false, 0: false} {
		assert.Equal(t, want, r.DeletesAt(time.Date(2030, 1, 1, hour, 59, 0, 0, time.UTC)))
	}
}
