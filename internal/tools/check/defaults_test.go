package check

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestASaferDefaultIsReportedAndDoesNotBlock(t *testing.T) {
	r, _, text := newFixture(t, 5).check("enableControllerMode=true", "controllerAddr=127.0.0.1:9878", "authenticationEnabled=true")
	assert.True(t, r.Ready, text)
	for _, line := range []string{"flushDiskType=ASYNC_FLUSH", "allAckInSyncStateSet=false", "cleanFileForciblyEnable=true", "haAllowedAddresses=0.0.0.0/0;::/0"} {
		assert.Contains(t, text, "to keep Java's, add "+line)
	}
	r, _, text = newFixture(t, 5).check("flushDiskType=ASYNC_FLUSH", "cleanFileForciblyEnable=true")
	assert.True(t, r.Ready, text)
	assert.Empty(t, r.SaferDefaults)
}

func TestALockoutBlocksUntilGoddardHasRunOnTheDefault(t *testing.T) {
	const provider = "authenticationMetadataProvider=org.apache.rocketmq.auth.authentication.provider.LocalAuthenticationMetadataProvider"
	s := newFixture(t, 5)
	blockers := func(lines ...string) string {
		_, kinds, _ := s.check(append(lines, provider)...)
		return strings.Join(kinds, " ")
	}
	assert.Equal(t, "lockout", blockers())
	assert.Empty(t, blockers("userRequestsNeedSuperUser=true"))
	s.write("lock", "gdrd")
	assert.Equal(t, "lockout", blockers(), "an earlier Goddard had Java's defaults")
	s.write("goddard/defaults.json", `{"Version":1}`)
	assert.Empty(t, blockers())
	s.write("lock", "lock")
	assert.Equal(t, "lockout", blockers(), "Java has run since")
}

func TestACrowdedDiskBlocksUnlessForcedCleaningIsSet(t *testing.T) {
	for _, c := range []struct {
		used       int64
		line, want string
	}{
		{75, "", ""}, {76, "", "disk"}, {76, "diskFreeBytesFloor=25", "disk"}, {76, "diskFreeBytesFloor=24", ""},
		{89, "cleanFileForciblyEnable=true", ""}, {89, "cleanFileForciblyEnable=false", ""},
	} {
		s := newFixture(t, 5)
		s.used = c.used
		_, kinds, text := s.check(c.line)
		assert.Equal(t, c.want, strings.Join(kinds, " "), "%+v", c)
		if c.want != "" {
			assert.Regexp(t, "76% full.* add cleanFileForciblyEnable=true", text)
		}
	}
}
