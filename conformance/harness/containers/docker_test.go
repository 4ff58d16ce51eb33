//go:build conformance && linux

package containers

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
)

func open(t *testing.T) *Engine {
	e, err := Open(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, e.Close())
		require.Zero(t, remains(t, e, e.name))
	})
	return e
}

// remains counts the containers, networks and images of a run.
func remains(t require.TestingT, e *Engine, run string) int {
	ctx, ours := context.Background(), client.Filters{}.Add("label", runLabel+"="+run)
	containers, err := e.docker.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: ours})
	require.NoError(t, err)
	networks, err := e.docker.NetworkList(ctx, client.NetworkListOptions{Filters: ours})
	require.NoError(t, err)
	images, err := e.docker.ImageList(ctx, client.ImageListOptions{Filters: ours})
	require.NoError(t, err)
	return len(containers.Items) + len(networks.Items) + len(images.Items)
}

func newAddress(t *testing.T, e *Engine) netip.Addr {
	host, err := e.nextAddress()
	require.NoError(t, err)
	return host
}

func buildEcho(t *testing.T) string {
	program := filepath.Join(t.TempDir(), "echo")
	build := exec.Command("go", "build", "-o", program, "./testdata/echo")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	out, err := build.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return program
}

func echo(program, dir string, host netip.Addr, name string) oracle.Command {
	return oracle.Command{Program: program, Dir: dir, Args: []string{host.String() + ":7000", name}, BootLine: name + " is ready"}
}

func dial(t *testing.T, addr string) net.Conn {
	conn, err := net.DialTimeout("tcp", addr, 30*time.Second)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func hear(conn net.Conn, patience time.Duration) (string, error) {
	_ = conn.SetReadDeadline(time.Now().Add(patience))
	return bufio.NewReader(conn).ReadString('\n')
}

func requireEcho(t *testing.T, conn net.Conn, name string) {
	t.Helper()
	fmt.Fprintln(conn, "hello")
	line, err := hear(conn, 30*time.Second)
	require.NoError(t, err)
	require.Equal(t, name+" hello\n", line)
}

func TestLifeOfAnAddress(t *testing.T) {
	dir, program, e := t.TempDir(), buildEcho(t), open(t)
	ctx, host := t.Context(), newAddress(t, e)
	addr := host.String() + ":7000"
	start := func(name string) (*process, net.Conn) {
		c, err := e.start(ctx, host, echo(program, dir, host, name))
		require.NoError(t, err)
		conn := dial(t, addr)
		requireEcho(t, conn, name)
		return c, conn
	}

	first, conn := start("first")
	require.NoError(t, first.CutOff(ctx))
	fmt.Fprintln(conn, "delayed")
	_, err := hear(conn, time.Second)
	require.ErrorIs(t, err, os.ErrDeadlineExceeded, "a cut is silent")
	require.NoError(t, first.Reconnect(ctx))
	line, err := hear(conn, 30*time.Second)
	require.NoError(t, err)
	require.Equal(t, "first delayed\n", line)
	requireEcho(t, dial(t, addr), "first")
	require.NoError(t, first.Stop(ctx))
	require.NoError(t, first.err)

	second, conn := start("second")
	require.NoError(t, second.Kill())
	require.NoError(t, second.Kill())
	require.EqualError(t, second.err, "exit status 137")
	_, err = hear(conn, 30*time.Second)
	require.ErrorIs(t, err, io.EOF, "a kill closes connections")

	stubborn, _ := start("stubborn")
	soon, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	require.ErrorContains(t, stubborn.Stop(soon), "outlasted SIGTERM")

	last, _ := start("last")
	require.NoError(t, last.CutOff(ctx))
	require.NoError(t, e.Close())
	<-last.done
	require.Error(t, last.err)
	_, err = e.start(ctx, host, echo(program, dir, host, "late"))
	require.ErrorContains(t, err, "closed")

	log, err := os.ReadFile(last.logPath)
	require.NoError(t, err)
	require.Equal(t, "first is ready\nfirst said goodbye\nsecond is ready\n"+
		"stubborn is ready\nstubborn said goodbye\nlast is ready\n", string(log))
}

func TestFailedStartsSayWhyAndFreeTheAddress(t *testing.T) {
	dir, program, e := t.TempDir(), buildEcho(t), open(t)
	ctx, host := t.Context(), newAddress(t, e)

	_, err := e.start(ctx, host, echo(program, dir, newAddress(t, e), "lost"))
	require.ErrorContains(t, err, "exit status 1")
	require.ErrorContains(t, err, "cannot assign requested address")

	silent := echo(program, dir, host, "silent")
	silent.BootLine = "never printed"
	soon, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, err = e.start(soon, host, silent)
	require.ErrorIs(t, err, context.DeadlineExceeded)

	_, err = e.start(ctx, host, oracle.Command{Program: "/bin/sh", Dir: dir})
	require.ErrorContains(t, err, "CGO_ENABLED=0")

	_, err = e.start(ctx, host, oracle.Command{Program: "java", Dir: dir, Args: []string{"-cp", dir + "/absent/*"}})
	require.ErrorContains(t, err, dir+"/absent")

	_, err = e.start(ctx, host, echo(program, dir, host, "fine"))
	require.NoError(t, err)
}

func TestJavaBrokersReachAJavaNameServer(t *testing.T) {
	dir, e := filepath.Join(t.TempDir(), "näme"), open(t)
	for _, version := range oracle.References() {
		release, err := oracle.Resolve(t.Context(), version)
		require.NoError(t, err)
		java := oracle.Java{Release: release, Options: oracle.QuickStart()}
		host := newAddress(t, e)
		names := oracle.Node{Dir: dir + "/names-" + version, Host: host.String(), Port: 9876}
		nameServer, err := e.start(t.Context(), host, java.NameServer(names))
		require.NoError(t, err)

		host = newAddress(t, e)
		node := oracle.Node{Dir: dir + "/broker-" + version, Host: host.String(), Port: 10911, NameServers: []string{names.Addr()}}
		broker, err := e.start(t.Context(), host, java.Broker(node))
		require.NoError(t, err)
		dial(t, node.Addr())
		require.Eventually(t, func() bool {
			log, _ := os.ReadFile(nameServer.logPath)
			return strings.Contains(string(log), node.Addr())
		}, time.Minute, 100*time.Millisecond)
		require.NoError(t, broker.Stop(t.Context()))
		require.FileExists(t, node.Dir+"/store/checkpoint")
		require.NoFileExists(t, node.Dir+"/store/abort", "the stop was clean")
		require.NoError(t, nameServer.Kill())
	}
}

// again runs one test in a process of its own, with more environment.
func again(t *testing.T, env ...string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), env...)
	return cmd
}

func TestNothingOutlivesAKilledRun(t *testing.T) {
	if program := os.Getenv("ECHO_PROGRAM"); program != "" {
		e := open(t)
		host := newAddress(t, e)
		_, err := e.start(t.Context(), host, echo(program, filepath.Dir(program), host, "orphan"))
		require.NoError(t, err)
		fmt.Println(e.name)
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	run, e := again(t, "ECHO_PROGRAM="+buildEcho(t)), open(t)
	_, err := run.StdinPipe()
	require.NoError(t, err)
	out, err := run.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, run.Start())
	var name string
	_, err = fmt.Fscanln(out, &name)
	require.NoError(t, err)
	require.Equal(t, 3, remains(t, e, name))

	require.NoError(t, run.Process.Signal(syscall.SIGKILL))
	require.Error(t, run.Wait())
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Zero(t, remains(t, e, name)) }, time.Minute, 100*time.Millisecond)
	require.Equal(t, 1, remains(t, e, e.name), "another run's network stays")
}

// From another network namespace, the engine looks as Docker Desktop does.
func TestAnEngineWithItsBridgeElsewhereIsUnavailable(t *testing.T) {
	if os.Getenv("ELSEWHERE") != "" {
		_, err := Open(t.Context())
		require.ErrorIs(t, err, ErrUnavailable)
		require.ErrorContains(t, err, "cannot reach the addresses of containers")
		return
	}
	run := again(t, "ELSEWHERE=yes")
	run.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if os.Getuid() != 0 {
		run.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
	}
	out, err := run.CombinedOutput()
	require.NoError(t, err, "%s", out)
}
