package dledger

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// entriesOf returns entries of term 2 with those bodies, from index 7 at position 1000.
func entriesOf(bodies ...string) (es Entries) {
	for i, body := range bodies {
		es = append(AppendHeader(es, int64(7+i), 2, int64(1000+len(es)), len(body)), body...)
	}
	return es
}

func TestEntriesAreWalked(t *testing.T) {
	es := entriesOf("one", "", "three")
	assert.Equal(t, 3, es.Count())
	assert.Equal(t, "one", string(es.First().Body()))
	assert.Equal(t, Point{Index: 9, Term: 2, End: 1000 + 3*HeaderSize + 8}, es.Last().Point())
	assert.Equal(t, es.Last(), es.Skip(2).First())
	assert.Empty(t, es.Skip(3))
}

func TestABadHeaderIsRefused(t *testing.T) {
	with := func(at int, value uint32) []byte {
		e := entriesOf("body")
		binary.BigEndian.PutUint32(e[at:], value)
		return e
	}
	require.NoError(t, CheckHeader(AppendHeader(nil, 0, 0, 0, MaxEntry-HeaderSize)))
	for want, header := range map[string][]byte{
		"cut short":         entriesOf("")[:HeaderSize-1],
		"magic number -1":   with(0, EndMagic),
		"has 47 bytes":      with(atSize, HeaderSize-1),
		"has -1 bytes":      with(atSize, 1<<32-1),
		"has 4194305 bytes": AppendHeader(nil, 0, 0, 0, MaxEntry-HeaderSize+1),
		"a body of 5":       with(atBodySize, 5),
		"the index -1":      AppendHeader(nil, -1, 0, 0, 0),
		"the term -1":       AppendHeader(nil, 0, -1, 0, 0),
		"the position 4611": AppendHeader(nil, 0, 0, 1<<62, 0),
	} {
		assert.ErrorContains(t, CheckHeader(header), want)
	}
}

func TestAnExtentHasItsEntries(t *testing.T) {
	none, some := NoEntries(4096), Extent{First: 3, Last: Point{Index: 5}}
	assert.True(t, none.Empty() && !none.Has(-1) && !none.Has(0))
	assert.Equal(t, []bool{false, false, true, true, false}, []bool{some.Empty(), some.Has(2), some.Has(3), some.Has(5), some.Has(6)})
}

// FuzzCheckHeader checks that the numbers of a header which passes can be used.
func FuzzCheckHeader(f *testing.F) {
	f.Add([]byte(entriesOf("body")))
	f.Fuzz(func(t *testing.T, data []byte) {
		if CheckHeader(data) != nil {
			return
		}
		e := Entry(data)
		require.True(t, e.Size() >= HeaderSize && e.Size() <= MaxEntry && e.Index() >= 0 && e.Term() >= 0 && e.Pos() >= 0 && e.Point().End > e.Pos())
	})
}
