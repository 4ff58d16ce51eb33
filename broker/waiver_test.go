package broker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/ha"
)

func TestAMasterWaivesItsLeaseForAnOperatorsElection(t *testing.T) {
	withControllers(t, 1, keys{"allAckInSyncStateSet": "false"}, func(t *testing.T, s *site) {
		one, _ := s.pair()
		master := one.role.Leader().(*ha.Master)
		time.Sleep(2 * time.Second)
		require.False(t, master.Waits())

		require.Error(t, s.electMaster(9), "there is no such broker")
		time.Sleep(9 * time.Second)
		assert.True(t, master.Waits(), "sends wait for the slave")
		time.Sleep(3 * time.Second)
		assert.False(t, master.Waits())
	})
}
