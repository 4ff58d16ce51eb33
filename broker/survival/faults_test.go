package survival

// The table's columns and rows.

import (
	"errors"
	"maps"
	"net/netip"
	"strconv"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// A mode is a way to set a group up.
type mode struct {
	name, column string
	brokers      byte
	settings     keys
}

func (m mode) hasControllers() bool { return m.settings["enableControllerMode"] != "" }

func (m mode) isDLedger() bool { return m.settings["enableDLegerCommitLog"] != "" }

func (m mode) isElected() bool { return m.hasControllers() || m.isDLedger() }

// modes has those with an acting master under the columns of those without.
func modes() []mode {
	elected := keys{"enableControllerMode": "true"}
	acting := keys{"enableSlaveActingMaster": "true", "enableRemoteEscape": "true", "totalReplicas": "2"}
	with := func(base, extra keys) keys {
		settings := maps.Clone(base)
		maps.Copy(settings, extra)
		return settings
	}
	const async, sync = "`ASYNC_MASTER` and a slave", "`SYNC_MASTER` and a slave"
	return []mode{
		{"async", async, 2, keys{"brokerRole": "ASYNC_MASTER"}},
		{"async-acting", async, 2, with(acting, keys{"brokerRole": "ASYNC_MASTER"})},
		{"sync", sync, 2, keys{"brokerRole": "SYNC_MASTER"}},
		{"sync-acting", sync, 2, with(acting, keys{"brokerRole": "SYNC_MASTER", "inSyncReplicas": "2"})},
		{"sync-acting-one-copy", async, 2, with(acting, keys{"brokerRole": "SYNC_MASTER"})},
		{"controller-one-ack", "Controller, two brokers, `allAckInSyncStateSet=false`", 2, with(elected, keys{"allAckInSyncStateSet": "false"})},
		{"controller", "Controller, two brokers, the defaults", 2, elected},
		{"controller-three", "Controller, three brokers, `minInSyncReplicas=2`", 3, with(elected, keys{"minInSyncReplicas": "2"})},
		{"dledger", "DLedger, three members", 3, keys{
			"enableDLegerCommitLog": "true", "dLegerGroup": brokerName, "dLegerPeers": "n1-10.0.2.1:40911;n2-10.0.2.2:40911;n3-10.0.2.3:40911",
		}},
	}
}

// Rows that have several faults, or that are judged apart.
const (
	killed      = "The master is killed, or loses power"
	badDisk     = "The master's disk is lost or turns read-only"
	restored    = "The master is restored from a backup"
	partitioned = "The master is cut off from the other servers, but not from clients"
	slaveDown   = "A slave is down"
	planned     = "A planned change of master"
)

// A fault is one way in which a row of the table can happen.
type fault struct {
	name, row string
	// needs says which modes can have the fault. It is nil if all can.
	needs func(mode) bool
	// strike returns the function that ends the fault, or nil if nothing ends it.
	strike func(*cluster) (end func())
}

func faults() []fault {
	return []fault{
		{"kill", killed, nil, func(c *cluster) func() {
			c.killMasterAheadOfSlaves()
			return func() { c.startBroker(c.master) }
		}},
		{"power-off", killed, nil, func(c *cluster) func() {
			c.whileSlavesLag(func() { c.powerOff(c.master) })
			return func() { c.startBroker(c.master) }
		}},
		{"power-cut", "All brokers lose power, and start again", nil, (*cluster).cutPower},
		{"disk-lost", badDisk, nil, func(c *cluster) func() {
			c.killMasterAheadOfSlaves()
			c.master.disk = crashfs.New(9)
			return nil
		}},
		{"disk-read-only", badDisk, nil, func(c *cluster) func() {
			c.master.disk.Inject(func(op crashfs.Op, _ string) error {
				if op == crashfs.OpRead {
					return nil
				}
				return syscall.EROFS
			})
			return nil
		}},
		{"backup", restored, nil, func(c *cluster) func() {
			backup := c.master.disk.Kill()
			time.Sleep(backupAge)
			c.killMasterAheadOfSlaves()
			c.master.disk = backup
			c.startBroker(c.master)
			return nil
		}},
		{"backup-starts-first", restored, nil, (*cluster).restoreMasterFirst},
		{"partition", partitioned, nil, func(c *cluster) func() {
			return c.cutOff(c.servers()[1:])
		}},
		{"slave-killed", slaveDown, nil, func(c *cluster) func() {
			c.kill(c.slaves[0])
			return func() { c.startBroker(c.slaves[0]) }
		}},
		{"slave-silent", slaveDown, nil, func(c *cluster) func() {
			c.powerOff(c.slaves[0])
			return func() { c.startBroker(c.slaves[0]) }
		}},
		{"controllers-down", "Every controller is down", mode.hasControllers, func(c *cluster) func() {
			for _, m := range c.quorum {
				c.powerOff(m)
			}
			return c.startControllers
		}},
		{"sigterm", planned, nil, func(c *cluster) func() {
			c.stop(c.master)
			return nil
		}},
		{"elect-master", planned, mode.hasControllers, (*cluster).electSlave},
		{"transfer", planned, mode.isDLedger, (*cluster).transferLead},
	}
}

const (
	// lag is how far the slaves are behind when a master dies.
	lag       = time.Second
	backupAge = 30 * time.Second
)

// whileSlavesLag runs strike at the worst moment, and drops what the slaves had not received.
func (c *cluster) whileSlavesLag(strike func()) {
	heal := c.cutOff(c.slaves)
	time.Sleep(lag)
	strike()
	for _, m := range c.slaves {
		c.network.Reset(c.master.host, m.host)
	}
	heal()
}

func (c *cluster) killMasterAheadOfSlaves() { c.whileSlavesLag(func() { c.kill(c.master) }) }

func (c *cluster) powerOffBrokers() {
	c.whileSlavesLag(func() {
		for _, m := range c.brokers() {
			c.powerOff(m)
		}
	})
	time.Sleep(5 * time.Second)
}

// restoreMasterFirst leaves the master alone with its backup for a while.
func (c *cluster) restoreMasterFirst() func() {
	backup := c.master.disk.Kill()
	time.Sleep(backupAge)
	c.powerOffBrokers()
	c.master.disk = backup
	c.startBroker(c.master)
	time.Sleep(20 * time.Second)
	for _, m := range c.slaves {
		c.startBroker(m)
	}
	return nil
}

// cutPower starts the master last, so that a controller can elect another.
func (c *cluster) cutPower() func() {
	c.powerOffBrokers()
	for _, m := range c.slaves {
		c.startBroker(m)
	}
	time.Sleep(20 * time.Second)
	c.startBroker(c.master)
	return nil
}

func (c *cluster) electSlave() func() {
	h := header.ElectMaster{BrokerGroup: header.BrokerGroup{ClusterName: "DefaultCluster", BrokerName: brokerName}, BrokerID: 2, Designate: true}
	var refusals error
	for _, m := range c.quorum {
		_, err := c.ask(m.addr, protocol.ControllerElectMaster, &h)
		if err == nil {
			time.Sleep(5 * time.Second)
			require.Equal(c.t, c.slaves[0].addr, c.routedMaster())
			return nil
		}
		refusals = errors.Join(refusals, err)
	}
	require.NoError(c.t, refusals)
	return nil
}

func (c *cluster) transferLead() func() {
	leader, successor := c.master, c.slaves[0]
	resp, err := c.call(leader.addr, protocol.NewRequest(protocol.GetBrokerRuntimeInfo, nil, nil))
	require.NoError(c.t, err)
	var figures body.KVTable
	require.NoError(c.t, fastjson.Unmarshal(resp.Body, &figures))
	term, err := strconv.ParseInt(figures.Table[body.DLedgerTerm], 10, 64)
	require.NoError(c.t, err)
	transfer := dledger.Transfer{
		Head: dledger.Head{Group: brokerName, To: leader.memberID(), Term: term}, Old: leader.memberID(), Successor: successor.memberID(),
	}
	resp, err = c.call(netip.AddrPortFrom(leader.host, 40911).String(), dledger.Request(dledger.TransferLeadership, &transfer))
	require.NotNil(c.t, resp, err) // its frame has code 200 whatever the outcome
	time.Sleep(5 * time.Second)
	require.Equal(c.t, successor.addr, c.routedMaster())
	return nil
}

// promoteSlave is the operator's remedy where no controller elects. The old master comes
// back as the slave, with an empty store.
func (c *cluster) promoteSlave() {
	slave := c.slaves[0]
	if c.master.server != nil {
		c.kill(c.master)
	}
	c.stop(slave)
	slave.role, c.master.role, c.master.disk = nil, asSlave(), crashfs.New(8)
	c.startBroker(slave)
	c.startBroker(c.master)
}
