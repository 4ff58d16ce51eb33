package store

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// A stoppedLedger has a marker of term 2, and then 70 records in each of two queues, all committed.
type stoppedLedger struct {
	*testing.T
	disk    *crashfs.FS
	cfg     Config
	entries []dledger.Entry
}

const firstIndexFile = ledgerDir + "/index/00000000000000000000"

// eachStop runs a test on a ledger as each server leaves it.
func eachStop(t *testing.T, test func(*stoppedLedger)) {
	for _, stop := range []string{"Goddard stopped", "Java stopped", "Java killed"} {
		t.Run(stop, func(t *testing.T) {
			l := &stoppedLedger{T: t, disk: crashfs.New(1)}
			l.cfg = member(l.disk)
			s := openAlone(t, l.cfg)
			require.NoError(t, s.Ledger().SaveBallot(dledger.Ballot{Term: 2, Vote: "n0"}))
			mark(t, s, 2)
			fill(t, s, 70, queueA, queueB)
			for index := range int64(141) {
				l.entries = append(l.entries, entryAt(t, s, index))
			}
			require.NoError(t, s.Close())
			if strings.HasPrefix(stop, "Java") {
				asJavaLeftIt(t, l.disk, stop == "Java killed")
			}
			test(l)
		})
	}
}

func (l *stoppedLedger) byJava() bool { return strings.Contains(l.Name(), "/Java_") }

func (l *stoppedLedger) put(pos int64, data []byte) { patch(l, l.disk, dataFile(pos), pos%4096, data) }

func (l *stoppedLedger) write(name, text string) {
	require.NoError(l, vfs.WriteFile(l.disk, ledgerDir+"/"+name, []byte(text)))
}

func (l *stoppedLedger) remove(path string) { require.NoError(l, l.disk.Remove(path)) }

func (l *stoppedLedger) end() int64 { return l.entries[140].Point().End }

func (l *stoppedLedger) requireWhole() *Store {
	l.Helper()
	s := mustOpen(l, l.cfg)
	require.Equal(l, dledger.Extent{Last: l.entries[140].Point()}, s.Ledger().Extent())
	for index, want := range l.entries {
		require.Equal(l, want, entryAt(l, s, int64(index)))
	}
	requireFilled(l, s, queueA, 0, 70)
	requireFilled(l, s, queueB, 0, 70)
	require.False(l, s.Ledger().Ballot().Refilling)
	return s
}

func noOp(index, pos int64) []byte {
	header := dledger.AppendHeader(nil, index, 3, pos, 0)
	header[3] = 2
	return header
}

func TestAForeignOrDamagedLedgerIsRefusedAndLeftAlone(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(*stoppedLedger)
		want  string
	}{
		"another member's":    {func(l *stoppedLedger) { l.cfg.Ledger.Member = "n1" }, `ledger of member "n0", and dLegerSelfId is n1`},
		"no DLedger settings": {func(l *stoppedLedger) { l.cfg.Ledger = nil }, "set enableDLegerCommitLog=true"},
		"another file size":   {func(l *stoppedLedger) { l.cfg.SegmentSize = 8192 }, "set mappedFileSizeCommitLog"},
		"another directory":   {func(l *stoppedLedger) { l.cfg.Ledger.DataDirs = []string{"/s"} }, "check storePathDLedgerCommitLog"},
		"a controller's":      {func(l *stoppedLedger) { l.put(0, dledger.AppendHeader(nil, 0, 1, 0, 0)) }, "may be a controller's"},
		"a controller's event": {func(l *stoppedLedger) {
			l.put(0, append(dledger.AppendHeader(nil, 0, 1, 0, 200), "\x00\x02{\"brokerName\""...))
		}, "may be a controller's"},
		"0.4's from its start": {func(l *stoppedLedger) { l.put(0, noOp(0, 0)) }, "DLedger 0.4"},
		"0.4's at its end":     {func(l *stoppedLedger) { l.put(l.end(), noOp(141, l.end())) }, "DLedger 0.4"},
		"no ledger at all":     {func(l *stoppedLedger) { l.put(0, []byte("some other file")) }, "is not a data file of DLedger"},
		"a missing file":       {func(l *stoppedLedger) { l.remove(dataFile(8192)) }, "start this member with an empty store"},
		"a damaged body": {func(l *stoppedLedger) {
			l.remove("/s/consumequeue") // so that Goddard's start reads it too
			l.put(l.entries[139].Pos()+150, []byte("?"))
		}, "start this member with an empty store"},
		"a damaged header": {func(l *stoppedLedger) {
			l.remove("/s/consumequeue")
			l.put(l.entries[139].Pos()+15, []byte{7})
		}, "cannot follow entry 138"},
		"a term that is no number": {func(l *stoppedLedger) { l.write("currterm", "currTerm=x\nvoteLeader=\n") }, "currterm is damaged"},
		"half a currterm":          {func(l *stoppedLedger) { l.write("currterm", "currTerm=1") }, "currterm is damaged"},
		"a blank currterm":         {func(l *stoppedLedger) { l.write("currterm", "\x00\x00") }, "currterm is damaged"},
		"a damaged checkpoint":     {func(l *stoppedLedger) { l.write("checkpoint", "committedIndex=-7\nendIndex=1\n") }, "checkpoint is damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			eachStop(t, func(l *stoppedLedger) {
				c.spoil(l)
				before := snapshot(l, l.disk, "/s")
				s, err := Open(l.cfg)
				if err == nil {
					_ = s.Close()
				}
				require.ErrorContains(l, err, c.want)
				assert.Equal(l, before, snapshot(l, l.disk, "/s"))
			})
		})
	}
}

func TestWhatIsDerivedFromALedgerIsDerivedAgain(t *testing.T) {
	for name, spoil := range map[string]func(*stoppedLedger){
		"no index":        func(l *stoppedLedger) { l.remove(ledgerDir + "/index") },
		"a short index":   func(l *stoppedLedger) { l.write("index/00000000000000000000", "short") },
		"a foreign index": func(l *stoppedLedger) { patch(l, l.disk, firstIndexFile, 0, []byte(strings.Repeat("\x01", 141*32))) },
		"half an index":   func(l *stoppedLedger) { patch(l, l.disk, firstIndexFile, 70*32, make([]byte, 71*32)) },
		"a wrong unit":    func(l *stoppedLedger) { patch(l, l.disk, firstIndexFile, 140*32+11, []byte{1}) },
		"a stray index file": func(l *stoppedLedger) {
			_, err := l.disk.Create(ledgerDir+"/index/00000000000335544320", 160<<20)
			require.NoError(l, err)
		},
		"no last queue file": func(l *stoppedLedger) { l.remove("/s/consumequeue/A/0/00000000000000001200") },
		"queues cut short": func(l *stoppedLedger) {
			for _, dir := range []string{"A/0", "B/3"} {
				patch(l, l.disk, "/s/consumequeue/"+dir+"/00000000000000001200", 2*20, make([]byte, 8*20))
			}
		},
		"a queue cut short and continued": func(l *stoppedLedger) {
			const path = "/s/consumequeue/A/0/00000000000000001200"
			data, err := vfs.ReadFile(l.disk, path)
			require.NoError(l, err)
			patch(l, l.disk, path, 2*20, data[6*20:])
		},
		"Java's files in mid-replacement": func(l *stoppedLedger) {
			for _, name := range []string{"/currterm", "/checkpoint"} {
				require.NoError(l, l.disk.Rename(ledgerDir+name, ledgerDir+name+".tmp"))
			}
			l.write("currterm.bak", "currTerm=1\nvoteLeader=\n")
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachStop(t, func(l *stoppedLedger) {
				spoil(l)
				assert.Equal(l, dledger.Ballot{Term: 2, Vote: "n0"}, l.requireWhole().Ledger().Ballot())
				files, err := l.disk.List(ledgerDir + "/index")
				require.NoError(l, err)
				assert.Len(l, files, 1)
			})
		})
	}
}

func TestAWrongUnitOfTheCommittedEntryHasTheIndexRebuilt(t *testing.T) {
	eachStop(t, func(l *stoppedLedger) {
		l.write("checkpoint", "committedIndex=20\nendIndex=140\n")
		patch(l, l.disk, firstIndexFile, 20*32+4, binary.BigEndian.AppendUint64(nil, uint64(l.entries[100].Pos())))
		s := mustOpen(l, l.cfg)
		assert.Equal(l, l.entries[20].Point().End, s.Marks().Visible)
		assert.Equal(l, l.entries[20], entryAt(l, s, 20))
	})
}

// Java's TRUNCATE erases nothing, and lowers neither the committed index nor the queues.
func TestEntriesThatJavaLeftBehindATruncationStayGone(t *testing.T) {
	eachStop(t, func(l *stoppedLedger) {
		if !l.byJava() {
			return
		}
		require.Equal(l, dataFile(l.entries[137].Pos()), dataFile(l.end()))
		binary.BigEndian.PutUint64(l.entries[137][16:], 3) // the new leader's entry is as long as the old
		l.put(l.entries[137].Pos(), l.entries[137])
		l.write("checkpoint", "committedIndex=140\nendIndex=137\n")
		s := mustOpen(l, l.cfg)
		assert.Equal(l, l.entries[137].Point(), s.Ledger().Extent().Last)
		assert.Equal(l, l.entries[137], entryAt(l, s, 137))
		assert.False(l, s.Ledger().Ballot().Refilling)
		requireFilled(l, s, queueA, 0, 69)
		requireFilled(l, s, queueB, 0, 68)
		require.NoError(l, s.Close())
		data, err := vfs.ReadFile(l.disk, dataFile(l.end()))
		require.NoError(l, err)
		assert.Empty(l, strings.Trim(string(data[l.entries[138].Pos()%4096:]), "\x00"))
	})
}

func TestAMemberThatHasLostItsLastEntryHoldsItsVoteBack(t *testing.T) {
	for _, committed := range []int{140, 139} {
		eachStop(t, func(l *stoppedLedger) {
			if committed < 140 && strings.Contains(l.Name(), "killed") {
				return // Java acknowledges what it has not flushed, so nothing shows the loss
			}
			l.write("checkpoint", fmt.Sprintf("committedIndex=%d\nendIndex=140\n", committed))
			l.put(l.entries[140].Pos(), make([]byte, len(l.entries[140])))
			for range 2 {
				s := mustOpen(l, l.cfg)
				assert.EqualValues(l, 139, s.Ledger().Extent().Last.Index)
				assert.True(l, s.Ledger().Ballot().Refilling)
				require.NoError(l, s.Close())
			}
		})
	}
}
