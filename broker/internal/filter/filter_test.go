package filter_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/filter"
	"github.com/goddard-mq/goddard/protocol/message"
)

func TestExpressions(t *testing.T) {
	for expression, want := range map[string][]string{
		"a":            {"a"},
		" a ||\tb|| ":  {"a", "b"},
		"a|b":          {"a|b"},
		"a||*":         {"a"}, // a star among tags is only a tag
		" ":            nil,
		"\u00a0a || b": {"b"},
	} {
		f, err := filter.Parse(expression)
		require.NoError(t, err)
		var got []string
		for _, tag := range []string{"", "a", "b", "a|b"} {
			if f.Matcher()(message.TagsCode(tag)) {
				got = append(got, tag)
			}
		}
		assert.Equal(t, want, got, "%q", expression)
	}
	_, err := filter.Parse("||||")
	assert.Error(t, err)
}

func FuzzParse(f *testing.F) {
	f.Add("a || 标签")
	f.Fuzz(func(t *testing.T, expression string) {
		parsed, _ := filter.Parse("first||" + expression)
		require.True(t, parsed.Matcher()(message.TagsCode("first")))
		require.LessOrEqual(t, parsed.Size(), 4*(2+strings.Count(expression, "||")))
	})
}
