//go:build linux && conformance

package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/netns"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/oracle/oracletest"
)

// The README's commands and program run as they stand there, so they need a network of their own.
func TestMakeRunServesTheReadmesSDKWithoutJava(t *testing.T) {
	modules, err := oracle.ResolveNodeSDK(t.Context()) // in place of the README's npm install
	require.NoError(t, err)
	if !netns.Inside() {
		inside, err := netns.Command(t.Context(), "-test.run=^"+t.Name()+"$")
		require.NoError(t, err)
		out, err := inside.CombinedOutput()
		require.NoError(t, err, "%s", out)
		return
	}
	require.NoError(t, netns.SetUp())

	readme, err := os.ReadFile("../../README.md")
	require.NoError(t, err)
	require.Contains(t, string(readme), "```sh\nmake run ")
	require.Contains(t, string(readme), "```sh\nnpm install rocketmq-client-nodejs\nnode hello.mjs\n```")
	program := regexp.MustCompile("(?s)```js\n(.*?)```").FindSubmatch(readme)
	require.NotNil(t, program, "the README has no example")
	home := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(home, "hello.mjs"), program[1], 0o644))
	require.NoError(t, os.Symlink(modules, filepath.Join(home, "node_modules")))

	bin := onlyPrograms(t, "make", "go", "git", "node")
	env := append(goFolders(t), "PATH="+bin, "HOME="+home, "GOPROXY=off", "JAVA_HOME=")
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	oracletest.Start(t, oracle.Command{Program: bin + "/make", Args: []string{"-C", root, "run"}, Dir: home, Env: env, BootLine: "Goddard is up"})

	for range 2 { // the second finds the topic, and the group's progress
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		out, err := oracle.Output(ctx, oracle.Command{Program: bin + "/node", Args: []string{"hello.mjs"}, Dir: home, Env: env})
		cancel()
		require.NoError(t, err, out)
		// The SDK says this on a machine that has only loopback.
		assert.Equal(t, "hello\n", strings.TrimPrefix(out, "[rocketmq-client-nodejs] can't get mac address\n"))
	}

	// Port 8081 is now taken, which must not stop a second cluster that is given its other ports.
	second := oracletest.Start(t, oracle.Command{
		Program: root + "/bin/goddard", Args: strings.Fields("up --dir data --namesrv-port 19876 --broker-port 20911"),
		Dir: t.TempDir(), Env: env, BootLine: "Goddard is up",
	})
	out, err := os.ReadFile(second.LogPath())
	require.NoError(t, err)
	assert.Regexp(t, `gRPC is served on a free port(?s:.*)gRPC +127\.0\.0\.1:\d{5}\n`, string(out))
}

// onlyPrograms returns a folder for PATH that has these programs and no other.
func onlyPrograms(t *testing.T, names ...string) string {
	bin := t.TempDir()
	for _, name := range names {
		path, err := exec.LookPath(name)
		require.NoError(t, err)
		require.NoError(t, os.Symlink(path, filepath.Join(bin, name)))
	}
	return bin
}

// goFolders keeps Go's modules and cache where they are under another HOME.
func goFolders(t *testing.T) (env []string) {
	for _, name := range []string{"GOMODCACHE", "GOCACHE", "GOENV"} {
		out, err := exec.CommandContext(t.Context(), "go", "env", name).Output()
		require.NoError(t, err)
		env = append(env, name+"="+strings.TrimSpace(string(out)))
	}
	return env
}
