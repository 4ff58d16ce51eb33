//go:build linux && conformance

package faults

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
)

var plant = flag.String("plant", "", "build the brokers with a bug, cut-back or early-ack, and pass only if the checker finds it")

// build compiles the servers, with the bug that -plant names. That is laid over the
// sources by the compiler, so the product has no switch for it.
func build(t *testing.T) oracle.Goddard {
	var env []string
	if *plant != "" {
		bug, known := map[string]struct {
			file  string
			edits []string // pairs of old and new
		}{
			// A replica keeps the tail that its new master never had, and does not look at it.
			"cut-back": {"link.go", []string{"return l.Cut(offset)", "return nil", "if !bytes.Equal(", "if false && !bytes.Equal("}},
			// The master confirms what no slave has.
			"early-ack": {"insync.go", []string{"case alone:", "case true || alone:"}},
		}[*plant]
		require.True(t, known, "there is no bug %q to plant", *plant)
		path, err := filepath.Abs(filepath.Join("..", "..", "..", "broker", "internal", "ha", bug.file))
		require.NoError(t, err)
		source, err := os.ReadFile(path)
		require.NoError(t, err)
		for i := 0; i < len(bug.edits); i += 2 {
			require.Equal(t, 1, strings.Count(string(source), bug.edits[i]), "%s has changed: %q", path, bug.edits[i])
		}
		dir := t.TempDir()
		planted, overlay := filepath.Join(dir, bug.file), filepath.Join(dir, "overlay.json")
		require.NoError(t, os.WriteFile(planted, []byte(strings.NewReplacer(bug.edits...).Replace(string(source))), 0o644))
		text, err := json.Marshal(map[string]any{"Replace": map[string]string{path: planted}})
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(overlay, text, 0o644))
		env = []string{"GOFLAGS=" + os.Getenv("GOFLAGS") + " -overlay=" + overlay}
	}
	ours, err := oracle.BuildGoddard(t.Context(), t.TempDir(), env...)
	require.NoError(t, err)
	return ours
}
