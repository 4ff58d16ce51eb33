package timer

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func FuzzFiles(f *testing.F) {
	f.Add(unit{previous: noUnit, flags: flagBase, enqueued: 1000, slot: 3000, size: 100}.appendTo(nil))
	f.Add(checkpoint{read: 1000, logEnd: unitSize, next: 1}.bytes()[:checkpointSize])
	f.Fuzz(func(t *testing.T, b []byte) {
		if u, ok := parseUnit(b, 1<<40); ok {
			const reserved = 8
			assert.Equal(t, b[:unitSize-reserved], u.appendTo(nil)[:unitSize-reserved])
		}
		c := parseCheckpoint(b)
		assert.Equal(t, c, parseCheckpoint(c.bytes()))
	})
}
