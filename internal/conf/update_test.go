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
