package message

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func changeAround(stored []byte, change func(*Record)) ([]byte, error) {
	head, body, err := Split(stored[:min(len(stored), MaxHead)])
	if err != nil || head+body > len(stored) {
		return nil, ErrShort
	}
	around, split, err := AppendAround([]byte("before"), stored[:head], stored[head+body:], change)
	if err != nil {
		return nil, err
	}
	return slices.Concat(around[len("before"):split], stored[head:head+body], around[split:]), nil
}

func TestAChangeAroundTheBodyEqualsAChangeOfTheWhole(t *testing.T) {
	hosts := []netip.AddrPort{netip.MustParseAddrPort("10.0.0.1:1"), netip.MustParseAddrPort("[2001:db8::1]:2")}
	topics := []string{"t", strings.Repeat("long", 40)}
	for mix := range 64 {
		bit := func(n int) int { return mix >> n & 1 }
		r := Record{Topic: topics[bit(0)], LogOffset: 5, BornHost: hosts[bit(1)], StoreHost: hosts[bit(2)], ReconsumeTimes: 7, Body: []byte("body"[:4*bit(3)])}
		change := func(r *Record) {
			r.StoreHost, r.Topic, r.Properties = hosts[bit(4)], topics[bit(5)], r.Properties.With("a", "b")
		}
		got, err := changeAround(r.AppendTo(nil), change)
		require.NoError(t, err)
		change(&r)
		assert.Equal(t, r.AppendTo(nil), got)
	}
}

func FuzzChangeAround(f *testing.F) {
	f.Add((&Record{Topic: "t", Body: []byte("body"), Properties: Properties("a\x01b\x02")}).AppendTo(nil))
	f.Fuzz(func(t *testing.T, stored []byte) {
		if changed, err := changeAround(stored, func(r *Record) { r.Queue++ }); err == nil {
			_, err := Parse(changed)
			require.NoError(t, err)
		}
	})
}
