package message

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRehost(t *testing.T) {
	hosts := []netip.AddrPort{netip.MustParseAddrPort("10.0.0.1:1"), netip.MustParseAddrPort("[2001:db8::1]:2"), netip.MustParseAddrPort("10.0.0.3:3")}
	encode := func(each ...netip.AddrPort) (records []byte) {
		for i, host := range each {
			r := Record{Topic: "t", LogOffset: int64(i), BornHost: hosts[i], StoreHost: host, ReconsumeTimes: 7, Body: []byte("body")}
			records = r.AppendTo(records)
		}
		return append(records, "tail"...)
	}
	for mix := range 81 {
		to := hosts[mix/27]
		assert.Equal(t, encode(to, to, to), Rehost(encode(hosts[mix%3], hosts[mix/3%3], hosts[mix/9%3]), to))
	}
	records := encode(hosts[0], hosts[0])
	records = records[:len(records)-len("tail")]
	assert.Zero(t, testing.AllocsPerRun(10, func() { Rehost(records, hosts[2]) }))
}
