package store

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// The visible mark can go back between the indexer's choice of a target and its step.
func TestTheIndexerStopsAtAMarkThatHasGoneBack(t *testing.T) {
	s := mustOpen(t, small(crashfs.New(1), "/s"))
	fill(t, s, 3, queueA)
	require.NoError(t, s.catchUpIndex(t.Context()))

	s.indexMu.Lock()
	defer s.indexMu.Unlock()
	done, err := s.indexSome(s.End() + 100)
	require.NoError(t, err)
	assert.False(t, done)
}
