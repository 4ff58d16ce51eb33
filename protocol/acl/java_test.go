//go:build conformance

package acl_test

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
)

var update = flag.Bool("update", false, "write testdata/VERSION.txt again")

func TestTheRunningJava(t *testing.T) {
	source, err := filepath.Abs("testdata/Sign.java")
	require.NoError(t, err)
	for _, version := range oracle.References() {
		release, err := oracle.Resolve(t.Context(), version)
		require.NoError(t, err)
		java := oracle.Java{Release: release, Options: oracle.QuickStart()}
		output, err := oracle.Output(t.Context(), java.Main(oracle.Node{Dir: t.TempDir()}, source))
		require.NoError(t, err)
		signsAsJava(t, output)
		if *update {
			require.NoError(t, os.WriteFile(filepath.Join("testdata", version+".txt"), []byte(output), 0o644))
		}
	}
}
