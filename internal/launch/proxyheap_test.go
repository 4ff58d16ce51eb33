package launch

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAProxysRoomForGarbageFollowsItsLoad(t *testing.T) {
	const mib = 1 << 20
	for use, want := range map[heapUse]int{
		{}:                  400,
		{scanned: 16 * mib}: 100,
		{scanned: 16 * mib, allocated: 500 * mib}:                    300,
		{scanned: 100 * mib, allocated: 500 * mib}:                   100,
		{scanned: 400 * mib}:                                         6,
		{scanned: 400 * mib, allocated: 8 * mib}:                     10,
		{scanned: 400 * mib, allocated: 500 * mib}:                   32,
		{scanned: 400 * mib, allocated: 500 * mib, connecting: true}: 12,
		{scanned: 4000 * mib, allocated: 500 * mib}:                  20,
	} {
		assert.Equal(t, want, use.gcPercent(), "%+v", use)
	}
}
