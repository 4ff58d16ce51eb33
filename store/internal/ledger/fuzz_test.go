package ledger

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/store/internal/commitlog"
	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// FuzzSmallFiles checks that what is read from currterm or checkpoint can be saved and read again.
func FuzzSmallFiles(f *testing.F) {
	f.Add([]byte("currTerm=3\nvoteLeader=n1\nrefilling=true\n"))
	f.Add([]byte("endIndex=7\r\ncommittedIndex=-1\r\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		l := New(crashfs.New(1), "/l")
		require.NoError(t, l.write(ballotFile, string(data)))
		require.NoError(t, l.write(checkpointFile, string(data)))
		if ballot, _, err := l.ReadBallot(); err == nil {
			require.GreaterOrEqual(t, ballot.Term, int64(0))
			require.NoError(t, l.SaveBallot(ballot))
			again, found, err := l.ReadBallot()
			require.NoError(t, err)
			require.True(t, found && again == ballot)
		}
		if checkpoint, err := l.ReadCheckpoint(); err == nil {
			require.NoError(t, l.SaveCheckpoint(checkpoint))
			again, err := l.ReadCheckpoint()
			require.NoError(t, err)
			require.Equal(t, checkpoint, again)
		}
	})
}

// FuzzRecover takes any bytes for a data file and for the start of an index file.
func FuzzRecover(f *testing.F) {
	const segmentSize = 1024
	var data, units []byte
	for index := range int64(3) {
		e := dledger.AppendHeader(nil, index, 1, int64(len(data)), 100)
		data, units = append(append(data, e...), make([]byte, 100)...), appendUnit(units, e)
	}
	f.Add(data, units, uint16(148))
	f.Add(new(Ledger).AppendEndMarker(data, segmentSize-int64(len(data))), units[:40], uint16(0))
	f.Fuzz(func(t *testing.T, data, units []byte, indexed uint16) {
		disk, data := crashfs.New(1), data[:min(len(data), segmentSize)]
		l := New(disk, "/l")
		require.NoError(t, vfs.MkdirAll(disk, "/l/data"))
		require.NoError(t, vfs.WriteFile(disk, "/l/data/"+vfs.OffsetName(0), append(data[:len(data):len(data)], make([]byte, segmentSize-len(data))...)))
		require.NoError(t, l.writeUnits(units, 0))
		log, err := l.Load(commitlog.NewDirs([]string{"/l/data"}, nil), segmentSize)
		if err != nil {
			return
		}
		log.Advance(int64(len(data)))
		if CheckEnd(log, log.Written()) != nil || l.Recover(log, int64(indexed)) != nil || l.Extent().Empty() {
			return
		}
		x := l.Extent()
		last, pos, err := l.Locate(x.Last.Index)
		require.NoError(t, err)
		e, err := HeaderAt(log, pos)
		require.NoError(t, err)
		require.True(t, last == x.Last && last == e.Point() && last.End <= log.Written(), "%+v", x)
		has, err := l.CheckIndex().Has(e)
		require.True(t, has && err == nil)
	})
}
