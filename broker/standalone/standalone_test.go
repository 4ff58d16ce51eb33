package standalone_test

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/goddard-mq/goddard/broker/standalone"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestAClusterHasRoutesAtOnceAndLeavesNothing(t *testing.T) {
	cluster, err := standalone.Start(standalone.Options{})
	require.NoError(t, err)
	conn, err := remoting.Dial(t.Context(), cluster.NamesrvAddr(), remoting.Config{}, nil)
	require.NoError(t, err)
	route, err := conn.Call(t.Context(), protocol.NewRequest(protocol.GetRouteInfoByTopic, header.Encode(&header.Route{Topic: "TBW102"}), nil))
	require.NoError(t, err)
	assert.Contains(t, string(route.Body), cluster.BrokerAddr())
	require.NoError(t, cluster.Close())
	assert.NoDirExists(t, cluster.Dir())
	assert.NoError(t, cluster.Close())
}

func TestAFailedStartNamesTheCauseAndWritesNothing(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = taken.Close() }()
	for want, opts := range map[string]standalone.Options{
		"flushDiskType": {Settings: map[string]string{"flushDiskType": "SOMETIMES"}},
		"listenPort":    {BrokerPort: taken.Addr().(*net.TCPAddr).Port},
	} {
		opts.Dir = t.TempDir()
		_, err := standalone.Start(opts)
		assert.ErrorContains(t, err, want)
		entries, err := os.ReadDir(opts.Dir)
		require.NoError(t, err)
		assert.Empty(t, entries)
	}
}

func TestBrokersTakeAFileButNotItsPlaces(t *testing.T) {
	production := t.TempDir()
	file := filepath.Join(production, "both.conf")
	text := "defaultTopicQueueNums=3\nnamesrvAddr=127.0.0.1:1\nlistenPort=1\n" +
		"enableControllerMode=true\ncontrollerAddr=127.0.0.1:2\nenableDLegerCommitLog=true\ndLegerPeers=n0-127.0.0.1:3\n"
	for _, key := range []string{"storePathRootDir", "storePathCommitLog", "kvConfigPath"} {
		text += key + "=" + filepath.ToSlash(filepath.Join(production, key)) + "\n"
	}
	require.NoError(t, os.WriteFile(file, []byte(text), 0o644))
	cluster, err := standalone.Start(standalone.Options{NoBroker: true, ConfigFile: file, NamesrvConfigFile: file})
	require.NoError(t, err)
	defer func() { assert.NoError(t, cluster.Close()) }()
	assert.Empty(t, cluster.BrokerAddr())
	first, err := cluster.AddBroker("left", nil)
	require.NoError(t, err)
	second, err := cluster.AddBroker("right", map[string]string{"defaultTopicQueueNums": "5"})
	require.NoError(t, err)

	conn, err := remoting.Dial(t.Context(), cluster.NamesrvAddr(), remoting.Config{}, nil)
	require.NoError(t, err)
	route, err := conn.Call(t.Context(), protocol.NewRequest(protocol.GetRouteInfoByTopic, header.Encode(&header.Route{Topic: "TBW102"}), nil))
	require.NoError(t, err)
	for _, want := range []string{first, second, `"left","perm":7,"readQueueNums":3`, `"right","perm":7,"readQueueNums":5`} {
		assert.Contains(t, string(route.Body), want)
	}
	update, err := conn.Call(t.Context(), protocol.NewRequest(protocol.UpdateNamesrvConfig, nil, []byte("orderMessageEnable=true")))
	require.NoError(t, err)
	require.NoError(t, update.Err())

	after, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.Equal(t, text, string(after))
	entries, err := os.ReadDir(production)
	require.NoError(t, err)
	assert.Len(t, entries, 1)
}
