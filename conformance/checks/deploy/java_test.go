//go:build linux && conformance

package deploy

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
)

// bridges is held for reading while a JVM runs on this machine, and for writing while
// a network is removed. [oracle.IPv4Only] gives the reason.
var bridges sync.RWMutex

func localJava(release oracle.Release) oracle.Java {
	return oracle.Java{Release: release, Options: append(oracle.QuickStart(), oracle.IPv4Only)}
}

// compile returns the command that runs a program of testdata on this machine.
func (s dockerNetwork) compile(release oracle.Release, source string, args ...string) oracle.Command {
	path, err := filepath.Abs(filepath.Join("testdata", source))
	require.NoError(s, err)
	java, classes := localJava(release), s.TempDir()
	_, err = run("javac", "-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp", release.ClassPath(), "-d", classes, path)
	require.NoError(s, err)
	java.Classes = []string{classes}
	return java.Main(oracle.Node{Dir: s.TempDir()}, "example."+strings.TrimSuffix(source, ".java"), args...)
}

// prints runs a JVM to its end, and returns an error unless it printed a text.
func (s dockerNetwork) prints(java oracle.Command, want string) error {
	bridges.RLock()
	defer bridges.RUnlock()
	ctx, cancel := context.WithTimeout(s.Context(), 2*patience)
	defer cancel()
	out, err := oracle.Output(ctx, java)
	return holds(out, err, want)
}

// receives runs a client of testdata, which must get its own message back.
func (s dockerNetwork) receives(release oracle.Release, source string, args ...string) {
	require.NoError(s, s.prints(s.compile(release, source, args...), "received hello"))
}

// servesGRPC sends and receives with the official Java SDK, on the topic TestTopic.
func (s dockerNetwork) servesGRPC(proxy string) {
	grpc, err := oracle.ResolveGRPC(s.Context())
	require.NoError(s, err)
	s.receives(grpc.Client, "Grpc.java", proxy)
}

func TestNoInterfaceVanishesUnderAJVM(t *testing.T) {
	s := newDockerNetwork(t)
	other := s.network + "-other"
	s.docker("network", "create", "--internal", other)
	remove := sync.OnceFunc(func() { s.removeNetwork(other) })
	t.Cleanup(remove)
	neighbour := s.start("neighbour", "--network "+other, bareBase, "sleep", "1000")

	signals := t.TempDir()
	listed, ended := filepath.Join(signals, "listed"), filepath.Join(signals, "ended")
	java := s.compile(tools, "Interfaces.java", listed, ended)
	var jvm sync.WaitGroup
	defer jvm.Wait()
	jvm.Go(func() { assert.NoError(t, s.prints(java, "all are there")) })
	s.eventually("the list of interfaces", func() error {
		_, err := os.Stat(listed)
		return err
	})
	s.docker("rm", "--force", neighbour.id)
	require.NoError(t, os.WriteFile(ended, nil, 0o644))
	remove()
}
