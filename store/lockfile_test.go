package store_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/store"
)

func TestServedNoticesThatJavaHasRunSince(t *testing.T) {
	root := t.TempDir()
	assert.False(t, store.LastOpenedByGoddard(root))
	s, err := store.Open(store.Config{Root: root})
	require.NoError(t, err)
	require.NoError(t, s.Close())
	assert.True(t, store.LastOpenedByGoddard(root))
	require.NoError(t, os.WriteFile(filepath.Join(root, "lock"), []byte("lock"), 0o644))
	assert.False(t, store.LastOpenedByGoddard(root))
}
