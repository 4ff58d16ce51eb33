// Package oracletest runs the servers of package oracle for the length of a Go test.
package oracletest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
)

// Main is the body of a TestMain. It has build compile programs into a temporary folder,
// runs the tests, removes the folder and exits.
func Main(m *testing.M, build func(ctx context.Context, bin string) error) {
	code := 0
	bin, err := os.MkdirTemp("", "goddard-bin-")
	if err == nil {
		err = build(context.Background(), bin)
		if err == nil {
			code = m.Run()
		}
		err = errors.Join(err, os.RemoveAll(bin))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// Port returns a port on loopback that is reserved until the test ends.
func Port(t testing.TB) int {
	t.Helper()
	port, err := oracle.ReservePort()
	require.NoError(t, err)
	t.Cleanup(port.Release)
	return port.Number
}

// NewNode returns a folder and a port for a server.
func NewNode(t testing.TB, nameServers ...string) oracle.Node {
	t.Helper()
	port := Port(t)
	return oracle.Node{Dir: t.TempDir(), Port: port, NameServers: nameServers, Settings: oracle.Settings{}}
}

// Start starts a command, and kills its process when the test ends.
func Start(t testing.TB, command oracle.Command) *oracle.Process {
	t.Helper()
	process, err := oracle.Start(t.Context(), command)
	require.NoError(t, err)
	t.Cleanup(process.Kill)
	return process
}

// Launch gives node a new folder, and a port if it has none, and starts a server there.
func Launch(t testing.TB, server func(oracle.Node) oracle.Command, node oracle.Node) (oracle.Node, *oracle.Process) {
	t.Helper()
	if node.Port == 0 {
		node.Port = Port(t)
	}
	node.Dir = t.TempDir()
	return node, Start(t, server(node))
}
