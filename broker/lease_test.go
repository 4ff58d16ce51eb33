package broker

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/ha"
	"github.com/goddard-mq/goddard/protocol"
)

// leased holds for a master with allAckInSyncStateSet=false, whose sends wait only without a lease.
func leased(r *rig) bool { return !r.role.Leader().(*ha.Master).Waits() }

func TestLeaseIsRenewedInTimeAndEndsWithTheConnection(t *testing.T) {
	for _, timeout := range []string{"400", "10000", "600000"} {
		t.Run(timeout, func(t *testing.T) {
			extra := keys{"allAckInSyncStateSet": "false", "controllerHeartBeatTimeoutMills": timeout, "brokerHeartbeatInterval": "200", "syncBrokerMetadataPeriod": "60000"}
			withControllers(t, 1, extra, func(t *testing.T, s *site) {
				one, _ := s.pair()
				for range 400 {
					time.Sleep(50 * time.Millisecond)
					require.True(t, leased(one.rig))
				}
				s.stopControllers()
				synctest.Wait()
				assert.False(t, leased(one.rig))
				s.send(one, 1)
				s.startControllers()
				s.await(2*time.Second, "the lease is back", func() bool { return leased(one.rig) })
			})
		})
	}
}

func TestSlowAnswerDoesNotExtendTheLease(t *testing.T) {
	withControllers(t, 1, keys{"allAckInSyncStateSet": "false", "controllerHeartBeatTimeoutMills": "3000"}, func(t *testing.T, s *site) {
		const proxy = "127.0.0.1:9900"
		var slow atomic.Bool
		var lastHeard atomic.Int64
		s.base.mock(proxy, func(req *protocol.Frame) *protocol.Frame {
			if lastHeard.Load() != 0 {
				return nil // the controller hears no more
			}
			resp, err := s.admin.Call(t.Context(), s.addrs[0], req)
			if err != nil {
				return protocol.ErrorResponse(err)
			}
			if req.Code == protocol.ControllerGetReplicaInfo && slow.Load() {
				lastHeard.Store(time.Now().UnixNano())
				time.Sleep(2500 * time.Millisecond)
			}
			return resp
		})
		s.extra["controllerAddr"] = proxy
		one := s.add(1)
		time.Sleep(time.Second)
		require.True(t, leased(one.rig))
		slow.Store(true)
		s.await(time.Second, "a renewal begins", func() bool { return lastHeard.Load() != 0 })
		time.Sleep(time.Until(time.Unix(0, lastHeard.Load()).Add(2600 * time.Millisecond)))
		assert.True(t, leased(one.rig))
		time.Sleep(300 * time.Millisecond)
		assert.False(t, leased(one.rig))
	})
}

func TestMasterThatHearsOfNoMasterTakesNoSends(t *testing.T) {
	withGroup(t, nil, func(t *testing.T, c *scripted, one, two *rig) {
		require.NoError(t, two.Close())
		one.send("T", "alone")
		c.with(func() {
			delete(c.addrs, 1) // a master without an address is none
			c.epoch++
		})
		time.Sleep(2 * time.Second)
		assert.Equal(t, protocol.ServiceNotAvailable, one.do(sending("T", "refused")).Code)
		assert.Equal(t, []string{"alone"}, one.read("T"))
	})
}

func TestMasterThatStopsResignsOrGivesUpAtOnce(t *testing.T) {
	withControllers(t, 3, nil, func(t *testing.T, s *site) {
		one, two := s.pair()
		s.send(one, 3)
		one.group.Resign(t.Context())
		assert.False(t, one.role.IsMaster())
		s.requireWhole(two, one)

		s.stopControllers()
		began := time.Now()
		two.group.Resign(t.Context())
		assert.Less(t, time.Since(began), 100*time.Millisecond)
		s.send(two, 1)
	})
}
