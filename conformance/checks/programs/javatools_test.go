//go:build unix && conformance

package programs_test

import (
	"testing"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
)

func TestToolsBesideJava(t *testing.T) {
	t.Parallel()
	for major, version := range map[int]string{4: oracle.Reference4, 5: oracle.Reference5} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			useTools(t, reference(t, version), major)
		})
	}
}
