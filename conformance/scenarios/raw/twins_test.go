//go:build twins

package raw

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
)

// twin is a second copy of a release, which the suite must not share with the first.
type twin struct{ oracle.Java }

func (j twin) Name() string { return "second-" + j.Java.Name() }

// A difference between two copies of one release is a fault of a case or of a rule.
func TestJavaAgreesWithItself(t *testing.T) {
	for _, version := range oracle.References() {
		t.Run(version, func(t *testing.T) {
			release, err := oracle.Resolve(t.Context(), version)
			require.NoError(t, err)
			java := oracle.Java{Release: release, Options: oracle.QuickStart()}
			run, err := suite.Run(t.Context(), suite.Config{Java: []oracle.Java{java}, Goddard: twin{java}, Drivers: new(driver.Set), Out: t.TempDir()}, Scenarios())
			require.NoError(t, err)
			for _, result := range run.Results {
				assert.True(t, result.Passed(), "%s\n%s", result.Name(), strings.Join(result.Failures, "\n"))
			}
		})
	}
}
