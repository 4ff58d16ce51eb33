//go:build unix

package programs_test

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func tagsCapture(t *testing.T) []byte {
	file, err := os.ReadFile("../../../internal/tools/pcap/testdata/tags.pcap.gz")
	require.NoError(t, err)
	return file
}

// pcapIn runs "goddard pcap" in dir, and keeps its two streams apart.
func pcapIn(t *testing.T, dir string, stdin []byte, args string) (code int, stdout, stderr string) {
	t.Helper()
	var out, complaints strings.Builder
	command := exec.CommandContext(t.Context(), ours.Bin+"/goddard", strings.Fields("pcap "+args)...)
	command.Dir, command.Stdin, command.Stdout, command.Stderr = dir, bytes.NewReader(stdin), &out, &complaints
	return exitCode(t, command.Run()), out.String(), complaints.String()
}

func TestDecodeKeepsItsStreamsApart(t *testing.T) {
	code, out, summary := pcapIn(t, t.TempDir(), tagsCapture(t), "decode --json")
	require.Zero(t, code, summary)
	assert.Equal(t, 243, strings.Count(out, "\n"))
	for line := range strings.Lines(out) {
		require.True(t, json.Valid([]byte(line)), line)
	}
	assert.Contains(t, summary, "243 frames on 8 connections")
}

func TestDecodeShowsALiveCaptureAsItComes(t *testing.T) {
	command := exec.CommandContext(t.Context(), ours.Bin+"/goddard", "pcap", "decode", "-")
	in, err := command.StdinPipe()
	require.NoError(t, err)
	out, err := command.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, command.Start())
	file, err := gzip.NewReader(bytes.NewReader(tagsCapture(t)))
	require.NoError(t, err)
	_, err = io.CopyN(in, file, 8000)
	require.NoError(t, err)
	line, err := bufio.NewReader(out).ReadString('\n')
	require.NoError(t, err)
	assert.Contains(t, line, "opened")

	// A reader that leaves, as head does, is no error.
	require.NoError(t, out.Close())
	_, _ = io.Copy(in, file)
	require.NoError(t, in.Close())
	assert.NoError(t, command.Wait())
}

func TestReportAndRefusals(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "tags.pcap.gz"), string(tagsCapture(t)))
	writeFile(t, filepath.Join(dir, "notes.txt"), "my notes")
	for range 2 {
		code, out, complaints := pcapIn(t, dir, nil, "report tags.pcap.gz")
		require.Zero(t, code, complaints)
		assert.Empty(t, out)
		assert.Contains(t, complaints, "Wrote tags.html")
	}
	before := snapshot(t, dir)
	delete(before, dir)
	require.Len(t, before, 3)
	for args, want := range map[string]string{
		"decode notes.txt":                    "notes.txt: not a pcap or pcapng capture: it is text",
		"decode missing.pcap":                 "missing.pcap: no such file",
		"decode tags.pcap.gz --code PUSH":     `"PUSH" is not a code`,
		"report notes.txt -o tags.html":       "not a pcap or pcapng capture",
		"report tags.pcap.gz -o tags.pcap.gz": "exists and is not an HTML page",
		"report tags.pcap.gz -o no/page.html": "cannot write no/page.html",
		"report --replay -":                   "needs files and not a pipe",
		"report tags.pcap.gz --pace":          "no effect without --replay",
	} {
		code, out, complaints := pcapIn(t, dir, nil, args)
		assert.Equal(t, 1, code, args)
		assert.Empty(t, out, args)
		assert.Contains(t, complaints, want, args)
	}
	after := snapshot(t, dir)
	delete(after, dir)
	assert.Equal(t, before, after)
}
