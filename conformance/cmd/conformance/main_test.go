package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
)

func invoke(t *testing.T, args ...string) (status int, output string) {
	t.Chdir(".") // restores the folder that the command leaves
	var out strings.Builder
	return run(t.Context(), args, &out, &out), out.String()
}

func TestBadOptionsAreNamed(t *testing.T) {
	for want, args := range map[string][]string{
		"not defined: -jaba":       {"-jaba"},
		"select scenarios with":    {"send/sync"},
		`not "yes"`:                {"-containers=yes"},
		"-java chooses versions":   {"-servers=5.5.0"},
		"cannot be negative":       {"-parallel=-1"},
		"-run: error parsing":      {"-run=("},
		"-list prints their names": {"-list", "-java=none", "-run=nothing-has-this-name"},
		"is not a ROCKETMQ_HOME":   {"-list", "-home", t.TempDir()},
	} {
		status, output := invoke(t, args...)
		assert.Equal(t, 2, status, args)
		assert.Contains(t, output, want)
	}
}

func TestEveryMissingToolIsNamed(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	t.Setenv("JAVA_HOME", "")
	t.Setenv(oracle.CacheEnv, t.TempDir())
	status, output := invoke(t)
	assert.Equal(t, 2, status)
	for _, tool := range []string{"go", "java", "javac", "mvn"} {
		assert.Contains(t, output, tool+" is not on PATH: install")
	}
}

func TestAHomeReplacesTheReferences(t *testing.T) {
	home := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(home, "lib"), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(home, "lib", "rocketmq-broker-5.1.4.jar"), nil, 0o644))
	status, output := invoke(t, "-home", home, "-list", "-run", "^send/sync/.*/go$")
	assert.Zero(t, status)
	assert.Equal(t, "send/sync/java-5.1.4/go\nsend/sync/goddard/go\n", output)
}

func TestTheRepeatedCommandKeepsTheOptions(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	o, err := parse([]string{"-java", "5.3.3", "-run", "x", "-update", "-home", "it's $here"}, io.Discard)
	require.NoError(t, err)
	assert.Equal(t, command+` '-home=`+dir+`/it'\''s $here' -java=5.3.3`, o.repeat)
}
