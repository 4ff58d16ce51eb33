package retrytopic

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestANameGivesEveryPopThatMayOwnIt(t *testing.T) {
	for name, want := range map[string]map[string]string{
		"shop_order":             {},
		"%RETRY%shop":            {},
		"%RETRY%_shop_":          {},
		"%RETRY%shop_order_paid": {"shop": "order_paid", "shop_order": "paid"},
		"%RETRY%shop_order+paid": {"shop_order": "paid"},
	} {
		assert.Equal(t, want, maps.Collect(Pops(name)), name)
		for group, topic := range want {
			popped, ok := Popped(name, group)
			assert.True(t, ok, name)
			assert.Equal(t, topic, popped, name)
		}
		_, ok := Popped(name, "sho")
		assert.False(t, ok, name)
	}
}
