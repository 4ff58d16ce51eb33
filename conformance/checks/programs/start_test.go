//go:build unix

package programs_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/oracle/oracletest"
	"github.com/goddard-mq/goddard/store/vfs"
)

// An exit is a way for a program to end without serving.
type exit struct {
	name     string
	namesrv  bool
	args     string
	settings oracle.Settings
	prepare  func(*testing.T, oracle.Node, *oracle.Command)
	code     int
	says     string
	// since is the first major version of Java that exits so, or never.
	since int
}

const never = 99

func exits() []exit {
	occupy := func(offset int) func(*testing.T, oracle.Node, *oracle.Command) {
		return func(t *testing.T, n oracle.Node, _ *oracle.Command) {
			l, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(n.Port+offset))
			require.NoError(t, err)
			t.Cleanup(func() { _ = l.Close() })
		}
	}
	put := func(path, text string) func(*testing.T, oracle.Node, *oracle.Command) {
		return func(t *testing.T, n oracle.Node, _ *oracle.Command) { writeFile(t, filepath.Join(n.Dir, path), text) }
	}
	lock := func(t *testing.T, n oracle.Node, _ *oracle.Command) {
		path := filepath.Join(n.Dir, "store", "lock")
		writeFile(t, path, "lock")
		f, err := vfs.OS().Lock(path)
		require.NoError(t, err)
		t.Cleanup(func() { _ = f.Close() })
	}
	cutSegment := func(t *testing.T, n oracle.Node, _ *oracle.Command) {
		writeFile(t, filepath.Join(n.Dir, "store", "lock"), "lock")
		writeFile(t, filepath.Join(n.Dir, "store", "commitlog", "00000000000000000000"), "short")
	}
	loseFile := func(_ *testing.T, _ oracle.Node, c *oracle.Command) { c.Args[len(c.Args)-1] += ".missing" }
	member := func(peers string) oracle.Settings {
		return oracle.Settings{"enableDLegerCommitLog": "true", "dLegerGroup": "broker-a", "dLegerSelfId": "n0", "dLegerPeers": peers}
	}
	return []exit{
		{name: "help", args: "-h", says: "usage: mqbroker"},
		{name: "print", args: "--printConfigItem", says: "\nbrokerName=broker-a\n"},
		{name: "print the important", args: "-m", says: "\nbrokerName=broker-a\n"},
		{name: "joined flags", args: "-pn127.0.0.1:1", says: "\nnamesrvAddr=127.0.0.1:1\n"},
		{name: "short names", args: "-printC --names=127.0.0.1:1", says: "\nnamesrvAddr=127.0.0.1:1\n", since: 5},
		{name: "stray argument", args: "-p autoCreateTopicEnable=false", says: "an argument has no effect"},
		{name: "bad flag", args: "-x", code: 1, says: `unknown option "-x"`},
		{name: "flag without its value", args: "-n", code: 1, says: "-n must be followed by"},
		{name: "no file", prepare: loseFile, code: 255, says: "broker.conf.missing: no such file"},
		{name: "bad name server", args: "-n 127.0.0.1", code: 253, says: "-n: bad name server address"},
		{name: "slave with id 0", settings: oracle.Settings{"brokerRole": "SLAVE"}, code: 253, says: "brokerId must be above 0"},
		{name: "two modes", settings: oracle.Settings{"enableControllerMode": "true", "enableDLegerCommitLog": "true"},
			code: 252, says: "cannot both be true", since: 5},
		{name: "port in use", prepare: occupy(0), code: 255, says: "address already in use"},
		{name: "fast port in use", prepare: occupy(-2), code: 255, says: "address already in use"},
		{name: "locked store", prepare: lock, code: 255, says: "locked by another process"},
		{name: "segment of another size", prepare: cutSegment, code: 253, says: "00000000000000000000"},
		{name: "bad value", settings: oracle.Settings{"fileReservedTime": "7d"}, code: 255, since: never,
			says: "broker.conf:6: fileReservedTime=7d: expected a whole number of hours"},
		{name: "safety that is not given", settings: oracle.Settings{"authenticationProvider": "my.Own"}, code: 255, says: "asks for access control", since: never},
		{name: "takeover on another reading", settings: oracle.Settings{"fileReservedTime": "48 "}, prepare: put("store/checkpoint", ""),
			code: 255, says: "Goddard reads fileReservedTime=48, but Java ran on 72", since: never},
		{name: "print before a takeover", args: "-p", settings: oracle.Settings{"fileReservedTime": "48 "}, prepare: put("store/checkpoint", ""),
			says: "\nfileReservedTime=48\n", since: never},
		{name: "no peers", settings: member(""), code: 255, says: "enableDLegerCommitLog needs dLegerPeers", since: never},
		{name: "peer without an id", settings: member("127.0.0.1:1"), code: 255, says: "is not id-host:port", since: never},
		{name: "peer without a port", settings: member("n0-127.0.0.1"), code: 255, says: "is not id-host:port", since: never},
		{name: "peers joined by commas", settings: member("n0-127.0.0.1:1,n1-127.0.0.1:2"), code: 255, says: "with ';' between members", since: never},
		{name: "peer with a bad id", settings: member("n0-127.0.0.1:1;second-127.0.0.1:2"), code: 255, says: "is not one character and a number", since: never},
		{name: "peer twice", settings: member("n0-127.0.0.1:1;n1-127.0.0.1:1"), code: 255, says: "repeats the number or the address of n0", since: never},
		{name: "peers without this member", settings: member("n1-127.0.0.1:1;n2-127.0.0.1:2"), code: 255, says: "dLegerSelfId=n0 is not in dLegerPeers", since: never},

		{name: "namesrv help", namesrv: true, args: "--help", says: "usage: mqnamesrv"},
		{name: "namesrv print", namesrv: true, args: "-p -n 127.0.0.1:1", says: "\norderMessageEnable=false\n"},
		{name: "namesrv has no -m", namesrv: true, args: "-m", code: 1, says: "unknown option"},
		{name: "namesrv no file", namesrv: true, prepare: loseFile, code: 255, says: "no such file"},
		{name: "namesrv port in use", namesrv: true, prepare: occupy(0), code: 255, says: "address already in use"},
		{name: "namesrv damaged KV config", namesrv: true, prepare: put("namesrv/kvConfig.json", `{"configTable":{"a`), code: 255, says: "kvConfig.json"},
	}
}

func (e exit) command(t *testing.T, server oracle.Server) oracle.Command {
	n := oracletest.NewNode(t, nowhere(t))
	n.Settings = e.settings
	c := server.Broker(n)
	if e.namesrv {
		c = server.NameServer(n)
	}
	if e.prepare != nil {
		e.prepare(t, n, &c)
	}
	c.Args = append(c.Args, strings.Fields(e.args)...)
	return c
}

func TestExitsNameTheCauseAndLeaveTheDiskAlone(t *testing.T) {
	snapshot(t, ".") // The test cache sees the files that a test looks at, not those that `go build` reads.
	for _, e := range exits() {
		t.Run(e.name, func(t *testing.T) {
			c := e.command(t, ours)
			require.NoError(t, c.WriteFiles(c.Dir))
			c.Files = nil
			before := snapshot(t, c.Dir)
			code, out := finish(t, c)
			assert.Equal(t, e.code, code, out)
			assert.Contains(t, out, e.says)
			assert.Equal(t, before, snapshot(t, c.Dir))
		})
	}
}

func TestPrintKeepsStdoutForSettings(t *testing.T) {
	file := filepath.Join(t.TempDir(), "broker.conf")
	writeFile(t, file, "brokerIp1=127.0.0.1\nlistenPort=20911 # mine")
	command := exec.Command(ours.Bin+"/mqbroker", "-pc", file)
	command.Env = []string{"JAVA_OPT_EXT=-Duser.home=/srv/mq -Dtls.server.mode=disabled", "NAMESRV_ADDR=127.0.0.1:1"}
	var stderr strings.Builder
	command.Stderr = &stderr
	stdout, err := command.Output()
	require.NoError(t, err)
	assert.Regexp(t, `^(\w+=.*\n)+$`, string(stdout))
	assert.Subset(t, strings.Split(string(stdout), "\n"),
		[]string{"listenPort=20911", "haListenPort=20912", "storePathRootDir=/srv/mq/store", "namesrvAddr=127.0.0.1:1"})
	assert.Contains(t, stderr.String(), "did you mean brokerIP1?")
}

// checkBootAndStop holds for Java 5.x as for Goddard.
func checkBootAndStop(t *testing.T, server oracle.Server) {
	n := oracletest.NewNode(t)
	nameServer := oracletest.Start(t, server.NameServer(n))
	b := oracletest.NewNode(t, n.Addr())
	c := server.Broker(b)
	c.Env = append(c.Env, "ROCKETMQ_SERIALIZE_TYPE=ROCKETMQ")
	broker := oracletest.Start(t, c)
	assert.FileExists(t, filepath.Join(b.Dir, "store", "abort"))
	for _, p := range []*oracle.Process{broker, nameServer} {
		require.NoError(t, p.Stop(t.Context()))
		assert.Equal(t, 143, exitCode(t, p.Wait()))
	}
	assert.NoFileExists(t, filepath.Join(b.Dir, "store", "abort"))
	assert.Contains(t, strings.Split(output(t, nameServer), "\n"), "The Name Server boot success. serializeType=JSON, address "+n.Addr())
	assert.Contains(t, strings.Split(output(t, broker), "\n"),
		fmt.Sprintf("The broker[broker-a, %s] boot success. serializeType=ROCKETMQ and name server is %s", b.Addr(), n.Addr()))
}

func TestBootAndStop(t *testing.T) { checkBootAndStop(t, ours) }

func TestOnlyANewStoreIsAnnounced(t *testing.T) {
	n := oracletest.NewNode(t)
	for _, isNew := range []bool{true, false} {
		p := oracletest.Start(t, ours.Broker(n))
		require.NoError(t, p.Stop(t.Context()))
		if isNew {
			assert.Regexp(t, "level=WARN .*new.*store.*"+filepath.Join(n.Dir, "store"), output(t, p))
		} else {
			assert.NotRegexp(t, `msg="[^"]*new[^"]*store`, output(t, p))
		}
		require.NoError(t, os.Remove(p.LogPath()))
		// Nor does a line that Java reads otherwise stop a store that Goddard has served.
		n.Settings["fileReservedTime"] = "48 "
	}
}
