package inspect_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/inspect"
	"github.com/goddard-mq/goddard/store/internal/commitlog/framingtest"
	"github.com/goddard-mq/goddard/store/vfs"
)

func newFramedRig(t *testing.T) *rig {
	return framedRig(t, unsynced{vfs.OS()}, t.TempDir(), framingtest.Framing{})
}

func TestAFramedLogIsInspected(t *testing.T) {
	r := newFramedRig(t)
	assert.Empty(t, r.verify().Problems)

	contents, err := r.view().Contents(func(string) bool { return true })
	require.NoError(t, err)
	assert.Equal(t, r.placed[0].StoreTime, contents.OldestTime)
	assert.Equal(t, r.placed[records-1].StoreTime, contents.NewestTime)

	for from, want := range map[int64]int{r.placed[50].LogOffset: records - 50, r.placed[50].LogOffset + 1: records - 51} {
		walked := 0
		_, err = r.view().Walk(from, func(message.View) error { walked++; return nil }, nil)
		require.NoError(t, err)
		assert.Equal(t, want, walked)
	}
}

func TestAFramedLogIsRepaired(t *testing.T) {
	damages := logDamage()
	damages["a frame's header"] = func(r *rig) []int { r.harm(40, -20, 0xFF); return []int{40} }
	for name, damage := range damages {
		t.Run(name, func(t *testing.T) {
			r := newFramedRig(t)
			lost := damage(r)
			assert.Equal(t, r.placed[lost[0]].LogOffset-framingtest.HeaderSize, r.verify().Gaps[0].From)
			r.repair(inspect.Patch)
			whole, marked := r.served()
			assert.Equal(t, lost, marked)
			assert.Len(t, whole, records-len(lost))

			r = newFramedRig(t)
			damage(r)
			r.repair(inspect.Cut)
			whole, _ = r.served()
			assert.Len(t, whole, lost[0])
		})
	}
}
