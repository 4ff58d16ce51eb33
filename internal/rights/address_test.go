package rights

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhiteLists(t *testing.T) {
	for text, c := range map[string]struct{ in, out string }{
		"":                          {"", "10.0.0.1 ::1"},
		"*":                         {"10.0.0.1 ::1", ""},
		"10.0.0.1":                  {"10.0.0.1", "10.0.0.10 a:0:0:1::"},
		"10.0.0.1,10.0.0.3":         {"10.0.0.1 10.0.0.3", "10.0.0.2"},
		"10.0.0.{1,3}":              {"10.0.0.1 10.0.0.3", "10.0.0.2"},
		"10.0.1-9.*":                {"10.0.1.0 10.0.9.255", "10.0.10.1 10.0.0.1 10.1.1.1"},
		"10.*.*.*":                  {"10.255.0.1", "11.0.0.1 a::"},
		"10.*.0.1":                  {"10.7.0.1", "10.7.0.2"},
		"1050::5:600:300c:1-ff":     {"1050::5:600:300c:ff", "1050::5:600:300c:100"},
		"1050::0005:600:300C:1-2:*": {"1050::5:600:300c:2:ffff", "1050::5:600:300c:3:0"},
		"1050::{1,a}":               {"1050::a", "1050::2"},
	} {
		list, err := ParseWhiteList(text)
		require.NoError(t, err, text)
		for addr := range strings.FieldsSeq(c.in) {
			assert.True(t, list.Has(netip.MustParseAddr(addr)), "%s has %s", text, addr)
		}
		for addr := range strings.FieldsSeq(c.out) {
			assert.False(t, list.Has(netip.MustParseAddr(addr)), "%s lacks %s", text, addr)
		}
	}
	for text := range strings.FieldsSeq("host 10.0.* *.0.0.1 10.0.0.9-1 10.0.0.1-256 10.0.0.0/8 10.0.0.*,10.0.1.1 10.0.{1,2} 1:*::1 10.0.0.-1") {
		_, err := ParseWhiteList(text)
		assert.Error(t, err, text)
	}
}

func FuzzWhiteList(f *testing.F) {
	f.Add("1::2:1-f:*", "1::2:3:4")
	f.Add("10.0.0.{1,2}", "10.0.0.1")
	f.Fuzz(func(t *testing.T, text, peer string) {
		list, err := ParseWhiteList(text)
		addr, bad := netip.ParseAddr(peer)
		if err == nil && bad == nil && list.Has(addr) {
			require.NotEmpty(t, strings.TrimSpace(text))
		}
	})
}
