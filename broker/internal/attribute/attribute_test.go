package attribute_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/attribute"
)

func apply(text string) (map[string]string, error) {
	rules := attribute.Rules{
		"kind": {Fixed: true, Check: attribute.OneOf([]string{"A"})},
		"mode": {Check: attribute.OneOf([]string{"X", "Y"}, "Z")},
		"size": {Check: attribute.Between(0, 9)},
	}
	changes, err := attribute.Parse(text)
	if err != nil {
		return nil, err
	}
	return rules.Apply(map[string]string{"kind": "A", "mode": "X"}, changes, false)
}

func TestChanges(t *testing.T) {
	got, err := apply("+size=3,-mode,")
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"kind": "A", "size": "3"}, got)
	for text, want := range map[string]string{
		"size=3":          "neither +name=value nor -name",
		"size":            "starts with neither",
		"+size=1,+size=2": "given twice",
		"+mode=Y,-mode":   "both set and removed",
		"-size":           "it is not set",
		"+colour=red":     `no attribute "colour"`,
		"+kind=A":         "only at creation",
		"+size=10":        "from 0 to 9",
		"+mode=Z":         `NOT_SUPPORTED: attribute mode: "Z" is not supported`,
	} {
		_, err := apply(text)
		assert.ErrorContains(t, err, want, text)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("+size=3,-mode")
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := apply(text); err == nil {
			require.Equal(t, "A", got["kind"])
			require.Subset(t, []string{"", "X", "Y"}, []string{got["mode"]})
		}
	})
}
