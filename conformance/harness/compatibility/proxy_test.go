package compatibility

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// This part of the page needs no run of the suite, so a stale one shows at once.
func TestThePageHasTheProxysDifferences(t *testing.T) {
	text, err := os.ReadFile("../../../docs/compatibility.md")
	require.NoError(t, err)
	var w writer
	w.proxyDifferences()
	assert.Contains(t, string(text), w.String())
}
