package remotingapi

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAReaderOfABacklogPausesOnlyForSendsThatItFarOutruns(t *testing.T) {
	for storedPerPull, want := range map[int64]int{0: 0, 1: 25, 8: 25, 9: 0, 1000: 0} {
		var turn backlogTurn
		pauses := 0
		for pull := range int64(100) {
			if turn.note(32, (pull+1)*storedPerPull) {
				pauses++
			}
		}
		assert.Equal(t, want, pauses, "with %d messages stored for each pull", storedPerPull)
	}
}
