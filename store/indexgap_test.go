package store

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAGapInJavasIndexIsFilled(t *testing.T) {
	for _, lost := range []int{-1, 0, 2} {
		t.Run(fmt.Sprint("file ", lost), func(t *testing.T) {
			eachScene(t, func(c *scene) {
				if !c.java || c.killed {
					return
				}
				files, err := os.ReadDir(c.path("index"))
				require.NoError(c, err)
				if lost >= 0 {
					c.remove("index/" + files[lost].Name())
				}
				log := captureLog(&c.cfg)
				c.writeOn(0, 0, 100, 100)
				if lost >= 0 {
					assert.Contains(c, log.String(), "has a gap")
				} else {
					assert.NotContains(c, log.String(), "has a gap")
				}
			})
		})
	}
}
