package history

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEachBrokenPromiseIsFound(t *testing.T) {
	at := func(offset int64, body string) Event { return Event{Place: Place{Offset: offset}, Body: body} }
	for name, c := range map[string]struct {
		acked, consumed []Event
		one, other      []string
		want            []string
	}{
		"all is well":                  {[]Event{at(0, "a")}, []Event{at(0, "a"), at(1, "b")}, []string{"a", "b", "c"}, []string{"a", "b", "c"}, nil},
		"acknowledged and cut off":     {[]Event{at(1, "b")}, nil, []string{"a"}, []string{"a"}, []string{Lost}},
		"acknowledged and moved":       {[]Event{at(1, "b")}, nil, []string{"b"}, []string{"b"}, []string{Lost}},
		"two masters acknowledged":     {[]Event{at(0, "a"), at(0, "b")}, nil, []string{"b"}, []string{"b"}, []string{Lost, Reused}},
		"read before it was confirmed": {[]Event{at(0, "b")}, []Event{at(0, "a")}, []string{"b"}, []string{"b"}, []string{Vanished, Reused}},
		"a replica kept its own tail":  {nil, nil, []string{"a", "b"}, []string{"a", "c"}, []string{Unequal}},
		"stored twice":                 {nil, nil, []string{"a", "a"}, []string{"a", "a"}, []string{Invented}},
		"never sent":                   {nil, nil, []string{"z"}, []string{"z"}, []string{Invented}},
	} {
		replicas := map[string]Contents{"one": {}, "other": {}}
		for replica, bodies := range map[string][]string{"one": c.one, "other": c.other} {
			for offset, body := range bodies {
				replicas[replica][Place{Offset: int64(offset)}] = body
			}
		}
		h := History{Tried: map[string]bool{"a": true, "b": true, "c": true}, Acked: c.acked, Consumed: c.consumed}
		assert.ElementsMatch(t, c.want, slices.Collect(maps.Keys(h.Check(replicas))), name)
	}
}
