package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/launch"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

func TestDumpReadsWhatWasCutFromALog(t *testing.T) {
	root := t.TempDir()
	s, err := store.Open(store.Config{Root: root, SegmentSize: 512, QueueFileSize: 200})
	require.NoError(t, err)
	host := netip.MustParseAddrPort("127.0.0.1:10911")
	var offsets []int64
	for i := range 10 {
		var batch store.Batch
		batch.Add(&message.Record{
			Topic: fmt.Sprint("t", i%2), BornHost: host, StoreHost: host, Body: fmt.Append(nil, "m", i),
			Properties: message.AppendProperty(nil, message.PropKeys, fmt.Sprint("k", i)),
		})
		require.NoError(t, s.Append(&batch))
		offsets = append(offsets, batch.Placed(0).LogOffset)
	}
	require.NoError(t, s.Truncate(offsets[7]))
	require.NoError(t, s.Truncate(offsets[2]))
	require.NoError(t, s.Close())
	files, err := filepath.Glob(filepath.Join(root, "goddard", "cut-*"))
	require.NoError(t, err)
	require.Len(t, files, 2)

	dump := func(args ...string) *bytes.Buffer {
		var out bytes.Buffer
		command := dumpCommand(launch.Process{Stdout: &out, Stderr: &out})
		command.SetArgs(args)
		require.NoError(t, command.Execute())
		return &out
	}
	assert.Regexp(t, `^(.* body="m[789]"\n){3}$`, dump(strings.Fields(store.DumpCommand(files[1]))[3:]...).String())
	for flags, want := range map[string]string{
		"":                              "m7 m8 m9 m2 m3 m4 m5 m6",
		"--topic t1":                    "m7 m9 m3 m5",
		"--key k4":                      "m4",
		"--limit 4":                     "m7 m8 m9 m2",
		fmt.Sprint("--to ", offsets[4]): "m2 m3",
	} {
		var bodies []string
		for lines := json.NewDecoder(dump(append(strings.Fields(flags), "--json", files[1], files[0])...)); lines.More(); {
			var record struct{ Body string }
			require.NoError(t, lines.Decode(&record))
			bodies = append(bodies, record.Body)
		}
		assert.Equal(t, want, strings.Join(bodies, " "), flags)
	}
}
