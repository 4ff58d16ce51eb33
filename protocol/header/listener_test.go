package header

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestListeners(t *testing.T) {
	list, err := ParseListeners(" out://mq.test:030911; v6://[::1]:1;")
	require.NoError(t, err)
	assert.Equal(t, "out://mq.test:30911;v6://[::1]:1", list.String())
	assert.Equal(t, "[::1]:1", list.Addr("v6"))
	assert.Empty(t, list.Addr(""))
	for _, bad := range []string{"h:1", "://h:1", "a://:1", "a://h", "a://h:0", "a://h:65536", `a://h"h:1`, "a\nb://h:1", strings.Repeat("a://h:1;", MaxListeners+1)} {
		_, err := ParseListeners(bad)
		assert.Error(t, err, bad)
	}
}

func FuzzListeners(f *testing.F) {
	f.Add("out://mq.test:30911;v6://[::1]:1")
	f.Fuzz(func(t *testing.T, text string) {
		if list, err := ParseListeners(text); err == nil {
			again, err := ParseListeners(list.String())
			require.NoError(t, err)
			assert.Equal(t, list, again)
			assert.False(t, strings.ContainsAny(list.String(), ",\"\\\n"), "the Go client cuts routes apart at these")
		}
	})
}
