package crashfs

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestASparseFileReadsAsAWholeOneDoes(t *testing.T) {
	const size = 20*pageSize + 7
	random := rand.New(rand.NewPCG(1, 1))
	whole, sparse := newContent(size), content{size: size, pages: map[int]*[pageSize]byte{}}
	for i := range 12 {
		p, off := bytes.Repeat([]byte{byte(i + 1)}, random.IntN(2*pageSize)), random.IntN(size)
		before := sparse.clone()
		whole.writeAt(p, off)
		sparse.writeAt(p, off)
		require.NotContains(t, before.bytes(), byte(i+1), "a clone shares nothing")

		byExtents := make([]byte, size)
		for start, end := sparse.extent(0); start < end; start, end = sparse.extent(end) {
			require.Equal(t, end-start, sparse.readAt(byExtents[start:end], start))
		}
		require.Equal(t, whole.bytes(), byExtents)
	}
	require.Equal(t, 7, sparse.readAt(make([]byte, 100), size-7))
	require.Equal(t, whole.bytes(), sparse.bytes())
}
