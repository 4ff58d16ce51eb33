package protocol

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestVersionNamesAreJavas(t *testing.T) {
	for version, name := range map[Version]string{
		-1: "V3", 212: "V4_0_0_SNAPSHOT", 317: "V4_5_2", V4_9_4: "V4_9_4", V5_3_1: "V5_3_1", V5_5_0: "V5_5_0", 611: "V5_9_9", 612: "HIGHER_VERSION",
	} {
		assert.Equal(t, name, version.Name())
	}
}
