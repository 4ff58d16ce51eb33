//go:build unix

package programs_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	// With these imports, a change to the servers or their start-up ends a cached pass.
	_ "github.com/goddard-mq/goddard/broker/standalone"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/oracle/oracletest"
	_ "github.com/goddard-mq/goddard/internal/launch"
	"github.com/goddard-mq/goddard/internal/tools/load"
)

// patience only keeps a hung program from hanging the test.
const patience = 2 * time.Minute

// ours is set once, before any test.
var ours oracle.Goddard

func TestMain(m *testing.M) {
	oracletest.Main(m, func(ctx context.Context, bin string) error {
		ours.Bin = bin
		out, err := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags=-w", "-o", bin, "github.com/goddard-mq/goddard/cmd/...").CombinedOutput()
		if err != nil {
			return fmt.Errorf("build the programs: %w\n%s", err, out)
		}
		return nil
	})
}

// nowhere is an address of ours at which nothing listens. A 4.x broker needs some name server.
func nowhere(t *testing.T) string { return oracletest.NewNode(t).Addr() }

func output(t *testing.T, p *oracle.Process) string {
	t.Helper()
	text, err := os.ReadFile(p.LogPath())
	require.NoError(t, err)
	return string(text)
}

// finish runs c, which must end by itself.
func finish(t *testing.T, c oracle.Command) (code int, out string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	out, err := oracle.Output(ctx, c)
	require.NoError(t, ctx.Err(), out)
	return exitCode(t, err), out
}

func exitCode(t *testing.T, err error) int {
	t.Helper()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	require.NoError(t, err)
	return 0
}

// snapshot describes everything under dir, well enough to show any write.
func snapshot(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			files[path] = fmt.Sprint(info.Mode(), info.Size(), info.ModTime())
		}
		return err
	})
	if !errors.Is(err, fs.ErrNotExist) {
		require.NoError(t, err)
	}
	return files
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
}

func loadOn(n oracle.Node, count int64) load.Options {
	o := load.BaseCase()
	o.Broker, o.Duration, o.Count = n.Addr(), 0, count
	return o
}
