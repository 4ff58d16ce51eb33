package proxyapi

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/goddard-mq/goddard/broker/internal/core"
	"github.com/goddard-mq/goddard/protocol"
)

// Virtual time cannot make a goroutine late, so no test of a whole broker shows this.
func TestAPollThatIsResumedTooLateIsEmpty(t *testing.T) {
	result, err := outcomeOf(core.PollResult{}, protocol.Errorf(protocol.PollingTimeout, "late"))
	assert.NoError(t, err)
	assert.Equal(t, core.PollEmpty, result.Status)

	refusal := protocol.Errorf(protocol.NoPermission, "closed")
	_, err = outcomeOf(core.PollResult{}, refusal)
	assert.Equal(t, refusal, err)
}
