package conf

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestUpdateKeepsTheRestOfTheFile(t *testing.T) {
	path := configFile(t, "# mine\r\norderMessageEnable = false\r\nlistenPort=1")
	before, _, err := LoadNamesrv(Sources{File: path})
	require.NoError(t, err)
	after, err := before.Update([]byte("orderMessageEnable=TRUE\nenableTopicList=false # the peer's words"))
	require.NoError(t, err)
	assert.True(t, after.OrderMessageEnable)
	assert.False(t, before.OrderMessageEnable)

	saved, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, "# mine\r\norderMessageEnable=true\r\nlistenPort=1\r\nenableTopicList=false\r\n", string(saved))
	again, _, err := LoadNamesrv(Sources{File: path})
	require.NoError(t, err)
	assert.Equal(t, after, again)
}

func TestRefusedUpdateChangesNothing(t *testing.T) {
	dir := t.TempDir()
	n, err := NewNamesrv(map[string]string{"configStorePath": filepath.Join(dir, "n.properties"), "configBlackList": "enableTopicList"})
	require.NoError(t, err)
	for line, want := range map[string]string{
		"kvConfigPath=/tmp/x":                      "kvConfigPath cannot be changed remotely",
		"configStorePath=/tmp/x":                   "configStorePath cannot be changed remotely",
		"enableTopicList=false":                    "enableTopicList cannot be changed remotely",
		"nonsense=1":                               "nonsense cannot be changed remotely",
		"waitSecondsForService=soon":               "expected a whole number",
		`supportActingMaster=true#\nkvConfigPath=`: "expected true or false",
	} {
		_, err := n.Update([]byte("orderMessageEnable=true\n" + line))
		assert.ErrorContains(t, err, want)
	}
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, files)
}

// Whatever is accepted is what the next start reads, and nothing else has changed.
func FuzzASavedChangeReadsBack(f *testing.F) {
	for _, text := range []string{
		"regionId=a\\\\", "regionId=\\ #é", "brokerIP1=[::1]\nlistenPort=3", "namesrvAddr=::1:9876;;a:1", "brokerPermission 4\nbrokerPermission:2",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		src := Sources{File: configFile(t, "storePathRootDir=/store\nhaListenPort=1\nregionId=old\\")}
		before, _, err := LoadBroker(src)
		require.NoError(t, err)
		after, change, err := before.Changed([]byte(text))
		if err != nil {
			return
		}
		require.NoError(t, change.Save(before.ConfigFile))
		again, _, err := LoadBroker(src)
		require.NoError(t, err)
		assert.Equal(t, after.Text(), again.Text())
	})
}

func TestAReadOnlyFileIsLeftAlone(t *testing.T) {
	path := configFile(t, "orderMessageEnable=false\n")
	require.NoError(t, os.Chmod(path, 0o444))
	before, _, err := LoadNamesrv(Sources{File: path})
	require.NoError(t, err)
	after, err := before.Update([]byte("orderMessageEnable=true"))
	require.ErrorIs(t, err, ErrReadOnly)
	assert.True(t, after.OrderMessageEnable)
	saved, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, "orderMessageEnable=false\n", string(saved))
}
