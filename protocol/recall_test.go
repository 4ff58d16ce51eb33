package protocol

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func FuzzRecallHandle(f *testing.F) {
	f.Add(string(RecallHandle{Topic: "t", Broker: "b", Slot: 1000, UniqKey: "key"}.AppendTo(nil)))
	f.Add("djEgdA")
	f.Fuzz(func(t *testing.T, text string) {
		if h, err := ParseRecallHandle(text); err == nil {
			again, err := ParseRecallHandle(string(h.AppendTo(nil)))
			require.NoError(t, err)
			assert.Equal(t, h, again)
		}
	})
}
