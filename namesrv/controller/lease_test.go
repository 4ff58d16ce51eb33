package controller_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

func TestAnOperatorReplacesAMasterOnlyOnceItHasWaivedItsLease(t *testing.T) {
	run(t, 1, func(r *rig) {
		r.start(0)
		master := r.formGroup(1, 2)[1]
		master.silent.Store(true)
		var waives atomic.Bool
		client := remoting.NewClient(remoting.Config{Dial: r.net.Dial}, remoting.Answer(func(_ *remoting.Conn, req *protocol.Frame) *protocol.Frame {
			if req.Code != protocol.WaiveLease || !waives.Load() {
				return nil
			}
			return protocol.NewResponse(protocol.Success, nil, nil)
		}))
		defer func() { _ = client.Close() }()
		beat := header.BrokerHeartbeat{ClusterName: "C", BrokerName: "a", BrokerAddr: master.addr(), BrokerID: header.Some[int64](1)}
		beat.Leases = header.Some(true)
		synctest.Wait()
		_, err := client.Call(r.Context(), addrOf(0), protocol.NewRequest(protocol.BrokerHeartbeat, header.Encode(&beat), nil))
		require.NoError(r, err)

		elect := &header.ElectMaster{BrokerGroup: group(), BrokerID: 2, Designate: true}
		assert.ErrorContains(r, r.call(protocol.ControllerElectMaster, elect, nil).Err(), "has not given up its lease")
		assert.Contains(r, r.state(), "master 1@1")
		waives.Store(true)
		r.ok(protocol.ControllerElectMaster, elect, nil)
		assert.Contains(r, r.state(), "master 2@2")
	})
}
