package conf

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTakeover(t *testing.T) {
	const java4, java5 = "store/checkpoint", "store/checkpoint store/timerwheel"
	const movedRoot = byteOrderMark + "storePathRootDir=HOME/data"
	for name, c := range map[string]struct{ file, disk, served, want string }{
		"retention shortened":        {"fileReservedTime=48 # two days", java5, "", "broker.conf:1: Goddard reads fileReservedTime=48, but Java ran on 72"},
		"retention lengthened":       {"fileReservedTime=168 # a week", java5, "", ""},
		"early deletion turned on":   {"cleanFileForciblyEnable=true ", java5, "", "cleanFileForciblyEnable=true, but Java ran on false"},
		"identity":                   {byteOrderMark + "brokerClusterName=east", java5, "", "brokerClusterName=east, but Java ran on DefaultCluster"},
		"file size":                  {"mappedFileSizeCommitLog=4096 ", java4, "", "mappedFileSizeCommitLog=4096, but Java ran on 1073741824"},
		"same size once rounded":     {"mappedFileSizeConsumeQueue=5999999 ", java4, "", ""},
		"harmless key":               {"flushDiskType=sync_flush", java5, "", ""},
		"read alike":                 {"brokerName=a\nfileReservedTime=1", java4, "", ""},
		"no store":                   {"fileReservedTime=48 ", "store/lock", "", ""},
		"served already":             {"fileReservedTime=48 ", java5, "store", ""},
		"padding that 4.x kept":      {"brokerName=a ", java4, "", `brokerName=a, but Java ran on "a "`},
		"padding that 5.x trimmed":   {"brokerName=a ", java5, "", ""},
		"Java's store is elsewhere":  {movedRoot, java5, "", "Goddard reads storePathRootDir="},
		"ours is served":             {movedRoot, java5 + " data/checkpoint", "data", ""},
		"the other one is Goddard's": {movedRoot, java5, "store", ""},
		"ours is Java's":             {movedRoot, "data/checkpoint", "", "Goddard reads storePathRootDir="},
	} {
		t.Run(name, func(t *testing.T) {
			home := filepath.ToSlash(t.TempDir())
			for _, file := range strings.Fields(c.disk) {
				writeFile(t, filepath.Join(home, file), "")
			}
			b, report, err := LoadBroker(Sources{
				Getenv: environment("JAVA_OPT=-Duser.home=" + home), File: configFile(t, strings.ReplaceAll(c.file, "HOME", home)),
			})
			require.NoError(t, err)
			err = report.CheckJavaStore(b, func(root string) bool { return filepath.Base(root) == c.served })
			if c.want == "" {
				assert.NoError(t, err)
			} else {
				require.ErrorContains(t, err, c.want)
				assert.Equal(t, 1, strings.Count(err.Error(), "Goddard reads"))
			}
		})
	}
}
