package dledger

// What a member has on its disk, read without Goddard's store.

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// ballotOf returns the term -1 if it finds no file, as happens while Java replaces it.
func ballotOf(n *suite.Node) dledger.Ballot {
	ballot := dledger.Ballot{Term: -1}
	text, _ := os.ReadFile(filepath.Join(n.LedgerDir(), "currterm"))
	for line := range strings.Lines(string(text)) {
		switch key, value, _ := strings.Cut(strings.TrimSpace(line), "="); key {
		case "currTerm":
			ballot.Term, _ = strconv.ParseInt(value, 10, 64)
		case "voteLeader":
			ballot.Vote = value
		}
	}
	return ballot
}

// dataFiles returns the paths of a member's data files, in order.
func dataFiles(t *suite.T, n *suite.Node) (paths []string) {
	dir := filepath.Join(n.LedgerDir(), "data")
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, file := range files {
		paths = append(paths, filepath.Join(dir, file.Name()))
	}
	return paths
}

// entriesOf returns the entries in a member's data files, whether or not they are committed.
func entriesOf(t *suite.T, n *suite.Node) (entries []dledger.Entry) {
	for _, path := range dataFiles(t, n) {
		rest, err := os.ReadFile(path)
		require.NoError(t, err)
		for len(rest) >= dledger.HeaderSize && binary.BigEndian.Uint32(rest) == dledger.Magic {
			require.NoError(t, dledger.CheckHeader(rest), path)
			entry := dledger.Entries(rest).First()
			entries, rest = append(entries, entry), rest[len(entry):]
		}
	}
	return entries
}

func lastEntryOf(t *suite.T, n *suite.Node) dledger.Entry {
	entries := entriesOf(t, n)
	require.NotEmpty(t, entries, "the ledger of %s", describe(n))
	return entries[len(entries)-1]
}

// hasEntry reports whether a member has an entry, byte for byte.
func hasEntry(t *suite.T, n *suite.Node, entry dledger.Entry) bool {
	return slices.ContainsFunc(entriesOf(t, n), func(own dledger.Entry) bool { return bytes.Equal(own, entry) })
}

// countMarkers returns how many of a member's entries are markers, which only Goddard's leaders write.
func countMarkers(t *suite.T, n *suite.Node) (count int) {
	for _, entry := range entriesOf(t, n) {
		record, _, err := message.Decode(entry.Body())
		require.NoError(t, err, "entry %d of %s", entry.Index(), describe(n))
		if record.Topic == store.MarkerTopic {
			count++
		}
	}
	return count
}
