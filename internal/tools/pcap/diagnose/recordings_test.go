package diagnose_test

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/tools/cause"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
)

const folder = "../../../../pcaps/"

func nameOf(file string) string { return strings.TrimSuffix(filepath.Base(file), ".pcap.gz") }

func TestEachIncidentsCauseComesFirst(t *testing.T) {
	incidents := map[string]struct {
		kind  cause.Kind
		shows string // a pattern for the title and the evidence
	}{
		"unreachable-address":     {cause.UnreachableAddress, `route to broker-a names 172\.17\.0\.2:10911.* met a refusal`},
		"silent-address":          {cause.UnreachableAddress, `route to broker-a names 172\.17\.0\.3:10911.* got no answer`},
		"broker-killed":           {cause.ServerDown, `broker-a at \S+ was down for \d+\.\d+s: .*\d PULL_MESSAGE`},
		"hung-consumer":           {cause.HungConsumer, `group billing .* queue \d of topic orders: \S*@billing-1 .* order-7 .* [45]\d\.\ds later`},
		"dead-letter":             {cause.DeadLetters, `group billing .*@billing-1 .* order-7 .* of topic orders after 3 failures`},
		"open-transactions":       {cause.OpenTransactions, `group checkout .* "unknown".* 3 open transactions: order-3 .* order-4 .* order-5`},
		"read-only-topic":         {cause.NoWritableQueue, `^No writable queue in topic orders.*R--`},
		"refused-access":          {cause.AccessRefused, `@checkout .* @returns`},
		"refused-size":            {cause.TooLarge, `@checkout .* @returns`},
		"refused-load":            {cause.Overloaded, `@checkout .* @returns|@returns .* @checkout`},
		"skipped-offsets":         {cause.SkippedOffsets, `Group billing skipped messages of topic orders`},
		"endless-rebalance":       {cause.EndlessRebalance, `group billing .*@billing-2`},
		"slow-broker":             {cause.SlowServer, `broker-a .* took \d\.\d+s`},
		"slow-consumer":           {cause.NotReading, `@billing-1 .* closed for 1\d\.\ds`},
		"different-subscriptions": {cause.DifferentSubscriptions, `group billing .*orders:paid.*orders:shipped`},
		"duplicate-client-id":     {cause.DuplicateClientID, `@billing-1`},
		"no-route":                {cause.NoRoute, `topic orders`},
		"disk-full":               {cause.DiskFull, `@shop`},
		"no-slave":                {cause.NotReplicated, `(SLAVE_NOT_AVAILABLE|FLUSH_SLAVE_TIMEOUT) .*@shop`},
	}
	files, err := filepath.Glob(folder + "incidents/*/*.pcap.gz")
	require.NoError(t, err)
	assert.Len(t, files, 3*len(incidents), "each is recorded from Goddard and from both Java versions")
	for _, file := range files {
		t.Run(strings.TrimPrefix(filepath.ToSlash(file), folder), func(t *testing.T) {
			r, err := capture.Open(nil, file)
			causes, _ := diagnosed(t, r, err)
			require.NotEmpty(t, causes)
			want, first := incidents[nameOf(file)], causes[0]
			assert.Equal(t, want.kind, first.Kind)
			assert.Regexp(t, want.shows, first.Title+": "+first.Evidence)
			assert.NotEmpty(t, first.Frames)
			assert.Empty(t, causes[1:], "its effects are no causes of their own")
		})
	}
}

func TestHealthyRecordingsNameNoCause(t *testing.T) {
	// These two record how servers handle a fault, and so have one.
	faults := map[string][]cause.Kind{"redelivery": {cause.DeadLetters}, "java-client-binary": {cause.NoRoute}}
	files, err := filepath.Glob(folder + "*/*.pcap.gz")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		r, err := capture.Open(nil, file)
		causes, notes := diagnosed(t, r, err)
		var kinds []cause.Kind
		for _, c := range causes {
			kinds = append(kinds, c.Kind)
		}
		assert.Equal(t, faults[nameOf(file)], slices.Compact(kinds), "%s: %+v", file, causes)
		if nameOf(file) == "graceful-restart" {
			assert.Regexp(t, `^broker broker-a at \S+ stopped cleanly .* answered again`, strings.Join(notes, "\n"), file)
		}
	}
}

// A real capture begins and ends at any moment, and loses packets.
func TestAPartOfAHealthyRecordingShowsNoIncident(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 9))
	for _, name := range []string{"clean-shutdown", "transactions", "go-client", "java-client", "consumers", "two-brokers", "pop-and-timers"} {
		files, err := filepath.Glob(folder + "*/" + name + ".pcap.gz")
		require.NoError(t, err)
		require.NotEmpty(t, files)
		for _, file := range files {
			header, packets := packetsOf(t, file)
			for range 12 {
				from := random.IntN(len(packets) / 2)
				to := from + len(packets)/4 + random.IntN(len(packets)/4)
				lost := from + random.IntN(to-from)
				r, err := capture.Open(bytes.NewReader(slices.Concat(slices.Concat([][]byte{header}, packets[from:lost], packets[lost+1:to])...)), "-")
				causes, _ := diagnosed(t, r, err)
				for _, c := range causes {
					// The loss of a side's first or last packet leaves no gap, and the part may end before a topic's first send.
					assert.Contains(t, []cause.Kind{cause.Unanswered, cause.NoRoute}, c.Kind, "%s, packets %d to %d without %d: %+v", file, from, to, lost, c)
				}
			}
		}
	}
}

// packetsOf splits a pcap file into its header and its records.
func packetsOf(t *testing.T, path string) (header []byte, packets [][]byte) {
	packed, err := os.ReadFile(path)
	require.NoError(t, err)
	r, err := gzip.NewReader(bytes.NewReader(packed))
	require.NoError(t, err)
	file, err := io.ReadAll(r)
	require.NoError(t, err)
	for rest := file[24:]; len(rest) > 0; {
		size := 16 + binary.LittleEndian.Uint32(rest[8:])
		packets, rest = append(packets, rest[:size]), rest[size:]
	}
	return file[:24], packets
}
