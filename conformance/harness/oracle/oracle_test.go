//go:build unix

package oracle

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

func shell(dir, script string) Command {
	return Command{Program: "/bin/sh", Args: []string{"-c", script}, Dir: dir, BootLine: "ready"}
}

func TestSettingsStayText(t *testing.T) {
	assert.Equal(t, `a\=b=\ x\u000aevil=\\\u00e9\ud83d\ude80`+"\n", Settings{"a=b": " x\nevil=\\é🚀"}.String())
}

func TestJavaStaysOnLoopback(t *testing.T) {
	c := Java{}.Broker(Node{Dir: "/n", Port: 20003, NameServers: []string{"127.0.0.1:20008"}})
	for _, key := range []string{"brokerIP1", "brokerIP2", "bindAddress"} {
		assert.Contains(t, c.Files["conf/broker.conf"], key+"=127.0.0.1\n")
	}
	assert.Contains(t, c.Env, "NAMESRV_ADDR=127.0.0.1:20008")
	assert.Subset(t, c.Args, []string{"-Duser.home=/n", "-Djdk.net.hosts.file=/n/conf/hosts"})
	assert.Contains(t, Java{}.Admin(Node{Dir: "/n"}).Args, "-Drocketmq.namesrv.domain=127.0.0.1:0")
}

func TestResolveRunsMavenOnceAndThenNeedsNone(t *testing.T) {
	bin := t.TempDir()
	script := "#!/bin/sh\necho run >>\"$0.runs\"; /bin/mkdir -p home/lib; : >home/lib/rocketmq-broker-9.8.7.jar\n"
	require.NoError(t, os.WriteFile(filepath.Join(bin, "mvn"), []byte(script), 0o755))
	t.Setenv(CacheEnv, t.TempDir())
	t.Setenv("PATH", bin)
	var g errgroup.Group
	for range 4 {
		g.Go(func() error { _, err := Resolve(t.Context(), "9.8.7"); return err })
	}
	require.NoError(t, g.Wait())
	runs, err := os.ReadFile(filepath.Join(bin, "mvn.runs"))
	require.NoError(t, err)
	assert.Equal(t, "run\n", string(runs))

	t.Setenv("PATH", "")
	release, err := Resolve(t.Context(), "9.8.7")
	require.NoError(t, err)
	assert.Equal(t, "9.8.7", release.Version)
	_, err = Resolve(t.Context(), "9.8.6")
	assert.ErrorContains(t, err, "install Maven")
	_, err = Resolve(t.Context(), "../9.8.7")
	assert.ErrorContains(t, err, "not a RocketMQ version")
	_, err = FromHome(bin)
	assert.ErrorContains(t, err, "not a ROCKETMQ_HOME")
}

func TestARestartWaitsForItsOwnBootLine(t *testing.T) {
	dir := t.TempDir()
	p, err := Start(t.Context(), shell(dir, "echo ready; exec sleep 60"))
	require.NoError(t, err)
	require.NoError(t, p.Stop(t.Context()))
	assert.ErrorContains(t, p.Wait(), "terminated")

	_, err = Start(t.Context(), shell(dir, "echo port in use; exit 3"))
	assert.ErrorContains(t, err, "exit status 3\nport in use")
}

func TestStopKillsWhatIgnoresIt(t *testing.T) {
	p, err := Start(t.Context(), shell(t.TempDir(), "trap '' TERM; echo ready; exec sleep 60"))
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	assert.ErrorContains(t, p.Stop(ctx), "was killed")
	assert.ErrorContains(t, p.Wait(), "killed")
}

func TestAProcessDiesWithItsParent(t *testing.T) {
	if dir := os.Getenv("ORACLE_TEST_PARENT"); dir != "" {
		_, err := Start(t.Context(), shell(dir, "exec 3>fifo; mkfifo never; echo ready; read -r _ <never"))
		require.NoError(t, err)
		require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGKILL))
	}
	dir := t.TempDir()
	require.NoError(t, syscall.Mkfifo(filepath.Join(dir, "fifo"), 0o600))
	parent := exec.Command(os.Args[0], fmt.Sprintf("-test.run=^%s$", t.Name()))
	parent.Env = append(os.Environ(), "ORACLE_TEST_PARENT="+dir)
	require.NoError(t, parent.Start())
	fifo, err := os.Open(filepath.Join(dir, "fifo"))
	require.NoError(t, err)
	defer func() { _ = fifo.Close() }()
	said, err := io.ReadAll(fifo) // It ends when the child, the only writer, is gone.
	require.NoError(t, err)
	assert.Empty(t, string(said))
	assert.ErrorContains(t, parent.Wait(), "killed")
}

func TestReservedPortsNeverOverlap(t *testing.T) {
	taken := map[int]bool{}
	for range 150 {
		p, err := ReservePort()
		require.NoError(t, err)
		t.Cleanup(p.Release)
		for _, port := range []int{p.Number - 2, p.Number, p.Number + 1} {
			require.False(t, taken[port])
			taken[port] = true
		}
	}
}

func TestAStartThatAnInterfaceSpoiledIsTriedAgain(t *testing.T) {
	once := func(complaint string) Command {
		script := `[ -e tried ] && exec echo ready; : >tried; echo "$0"; exit 255`
		return Command{Program: "sh", Args: []string{"-c", script, complaint}, Dir: t.TempDir(), BootLine: "ready"}
	}
	for _, complaint := range []string{
		"java.net.SocketException: No such device (getFlags() failed)",
		"\tat org.apache.rocketmq.common.utils.NetworkUtil.normalizeHostAddress(NetworkUtil.java:178)",
	} {
		out, err := Output(t.Context(), once(complaint))
		require.NoError(t, err)
		assert.Equal(t, "ready\n", out)
		p, err := Start(t.Context(), once(complaint))
		require.NoError(t, err)
		require.NoError(t, p.Wait())
	}

	_, err := Output(t.Context(), once("another cause"))
	require.Error(t, err)
	_, err = Start(t.Context(), once("another cause"))
	require.ErrorContains(t, err, "another cause")
}
