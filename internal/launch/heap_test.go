package launch

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyALargeHeapIsCollectedSooner(t *testing.T) {
	for mebibytes, want := range map[uint64]int{0: 100, 128: 100, 256: 50, 400: 30, 640: 20, 1 << 20: 20} {
		assert.Equal(t, want, gcPercent(mebibytes<<20), "%d MiB", mebibytes)
	}
}
