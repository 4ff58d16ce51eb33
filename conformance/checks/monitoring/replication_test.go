package monitoring

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
)

func TestAMasterAndItsSlaveShowTheirLink(t *testing.T) {
	t.Parallel()
	c := startCluster(t, false)
	gauge := func(port, name string) float64 {
		if series := scrape(t, port)[name].GetMetric(); len(series) == 1 {
			return series[0].GetGauge().GetValue()
		}
		return -1
	}
	assert.Zero(t, gauge(c.masterPort, "goddard_replication_in_sync_slaves"))
	slaveAddr, slavePort := c.addSlave(t)
	eventually(t, "the slave to be in sync", func() bool { return gauge(c.masterPort, "goddard_replication_in_sync_slaves") == 1 })

	const sends = 5
	master, slave := dial(t, c.BrokerAddr()), dial(t, slaveAddr)
	for range sends {
		master.send("T", 0)
	}
	eventually(t, "the slave to catch up", func() bool { return gauge(c.masterPort, "goddard_replication_lag_bytes") == 0 })
	var figures body.KVTable
	require.NoError(t, fastjson.Unmarshal(slave.do(request(protocol.GetBrokerRuntimeInfo, "", "")).Body, &figures))
	assert.Subset(t, figures.Table, map[string]string{"putMessageTimesTotal": strconv.Itoa(sends), "brokerActive": "false"})

	labels := map[string]string{}
	for _, pair := range scrape(t, slavePort)["goddard_broker_role"].GetMetric()[0].GetLabel() {
		labels[pair.GetName()] = pair.GetValue()
	}
	assert.Subset(t, labels, map[string]string{"role": "slave", "broker_id": "1"})
	assert.EqualValues(t, 2, gauge(c.nameServerPort, "goddard_namesrv_brokers"))
	assert.EqualValues(t, 1, gauge(c.nameServerPort, "goddard_namesrv_broker_group_has_master"))
}
