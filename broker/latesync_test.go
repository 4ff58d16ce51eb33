package broker

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/appender"
)

func TestSendWhoseSyncOutlastsAHandoverSucceedsIfTheSuccessorHasIt(t *testing.T) {
	withGroup(t, nil, func(t *testing.T, c *scripted, one, two *rig) {
		one.send("T", "copied")
		leader, end := one.role.Leader(), one.store.End()
		c.with(func() { c.elect(2) })
		tell(one, two)
		require.Nil(t, one.role.Leader())

		outcome := make(chan error, 1)
		leader.Await(end, func(err error) { outcome <- err })
		assert.NoError(t, <-outcome)
		leader.Await(end+1, func(err error) { outcome <- err })
		assert.ErrorIs(t, <-outcome, appender.ErrDeposed)
	})
}
