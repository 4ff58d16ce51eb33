//go:build linux && conformance

package faults

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/history"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// replicaSettings are those that the promises rest on, with slaves open to consumers, and
// then periods short enough for a fault of seconds to outlast them.
func replicaSettings() oracle.Settings {
	return oracle.Settings{
		"enableControllerMode": "true", "allAckInSyncStateSet": "true", "minInSyncReplicas": "2", "slaveReadEnable": "true",

		"brokerHeartbeatInterval": "250", "controllerHeartBeatTimeoutMills": "1200", "syncBrokerMetadataPeriod": "1000",
		"haSendHeartbeatInterval": "300", "haMaxTimeSlaveNotCatchup": "1500", "haHousekeepingInterval": "2500", "slaveTimeout": "1000",
		"mappedFileSizeCommitLog": "131072", "mappedFileSizeConsumeQueue": "20000", "maxMessageSize": "4096", "haTransferBatchSize": "1000",
	}
}

// A node is one server, with its address and disk.
type node struct {
	name    string
	port    int
	command oracle.Command

	mu      sync.Mutex
	process *oracle.Process // nil while it is killed
}

func (n *node) addr() string { return net.JoinHostPort(advertised, strconv.Itoa(n.port)) }

func (n *node) pid() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process == nil {
		return 0
	}
	return n.process.PID()
}

// start does not wait, so the next fault may find the server in its recovery.
func (n *node) start(t *testing.T) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.command.BootLine = ""
	var err error
	n.process, err = oracle.Start(t.Context(), n.command)
	require.NoError(t, err)
}

func (n *node) kill() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process != nil {
		n.process.Kill()
		n.process = nil
	}
}

type cluster struct {
	history.Group
	t                    *testing.T
	net                  *network
	nameServer           *node
	controllers, brokers []*node
}

func (c *cluster) all() []*node {
	return slices.Concat(c.controllers, c.brokers, []*node{c.nameServer})
}

func startCluster(t *testing.T, ours oracle.Goddard) *cluster {
	dir, err := os.MkdirTemp("", "goddard-faults-")
	require.NoError(t, err)
	c := &cluster{t: t, Group: history.Group{Name: "broker-a", Topic: "faults", Client: remoting.NewClient(remoting.Config{Dial: dialAsClient}, nil)}}
	add := func(name string) *node {
		port, err := oracle.ReservePort()
		require.NoError(t, err)
		t.Cleanup(port.Release)
		return &node{name: name, port: port.Number}
	}
	place := func(n *node, settings oracle.Settings) oracle.Node {
		settings["bindAddress"] = bound
		return oracle.Node{Dir: filepath.Join(dir, n.name), Port: n.port, NameServers: []string{c.NameServer}, Settings: settings}
	}
	c.nameServer = add("namesrv")
	c.NameServer = c.nameServer.addr()
	c.nameServer.command = ours.NameServer(place(c.nameServer, oracle.Settings{}))
	for i := range 3 {
		c.controllers, c.brokers = append(c.controllers, add(fmt.Sprint("controller-", i))), append(c.brokers, add(fmt.Sprint("broker-", i)))
		c.Controllers, c.Brokers = append(c.Controllers, c.controllers[i].addr()), append(c.Brokers, c.brokers[i].addr())
	}
	for i := range 3 {
		c.controllers[i].command = ours.Controller(place(c.controllers[i], oracle.Quorum(c.Controllers, i)))
		settings := replicaSettings()
		settings["controllerAddr"] = strings.Join(c.Controllers, ";")
		c.brokers[i].command = ours.Broker(place(c.brokers[i], settings))
	}
	c.net = newNetwork(t, c.all())
	t.Cleanup(func() {
		_ = c.Client.Close()
		for _, n := range c.all() {
			n.kill()
		}
		if t.Failed() {
			t.Logf("the servers' logs and stores are in %s", dir)
		} else {
			_ = os.RemoveAll(dir)
		}
	})
	for _, n := range c.all() {
		n.start(t)
	}
	return c
}

// patience only keeps a cluster that never heals from hanging the test.
const patience = time.Minute

// await tries until it works or patience ends, and fails at once if a server ends by itself.
func (c *cluster) await(try func() error) error {
	for since := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		for _, n := range c.all() {
			c.requireNoCrash(n)
		}
		if err := try(); err == nil || time.Since(since) > patience {
			return err
		}
	}
}

func (c *cluster) requireNoCrash(n *node) {
	if n.process == nil {
		return
	}
	select {
	case <-n.process.Done():
		log, _ := os.ReadFile(n.process.LogPath())
		c.t.Fatalf("%s ended by itself: %v\n%s", n.name, n.process.Wait(), log[max(0, len(log)-3000):])
	default:
	}
}
