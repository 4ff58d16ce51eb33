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

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/standalone"
)

func TestTheReadmeExampleRuns(t *testing.T) {
	readme, err := os.ReadFile("../../README.md")
	require.NoError(t, err)
	source, err := os.ReadFile("main.go")
	require.NoError(t, err)
	block := regexp.MustCompile("(?s)```go\n(servers .*?)```").FindSubmatch(readme)
	require.NotNil(t, block, "the README has no example")
	require.Contains(t, strings.ReplaceAll(string(source), "\n\t", "\n"), string(block[1]))

	cluster, err := standalone.Start(standalone.Options{Dir: t.TempDir()})
	require.NoError(t, err)
	defer func() { require.NoError(t, cluster.Close()) }()
	dir := t.TempDir()
	moved, program := filepath.Join(dir, "main.go"), filepath.Join(dir, "example.exe")
	require.NoError(t, os.WriteFile(moved, []byte(strings.Replace(string(source), "127.0.0.1:9876", cluster.NamesrvAddr(), 1)), 0o644))
	output, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, moved).CombinedOutput()
	require.NoError(t, err, "%s", output)

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	run := exec.CommandContext(ctx, program)
	run.Env = append(os.Environ(), "HOME="+dir) // where the client keeps files
	output, err = run.CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Equal(t, "hello\n", string(output))
}
