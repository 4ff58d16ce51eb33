package suite

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/report"
)

// ClusterName is the brokerClusterName of every broker that sets no other.
const ClusterName = "DefaultCluster"

// brokerBase is what every broker gets, under a scenario's own settings.
func brokerBase() oracle.Settings {
	return oracle.Settings{
		// Java otherwise refuses a send that a busy machine held up.
		"brokerFastFailureEnable":     "false",
		"osPageCacheBusyTimeOutMills": "60000",
		"mappedFileSizeCommitLog":     strconv.Itoa(64 << 20),
		// Both kinds get it, so that their lists of settings agree.
		"timerFlushIntervalMs": oracle.Idling()["timerFlushIntervalMs"],
		"flushDiskType":        "ASYNC_FLUSH",
		"allAckInSyncStateSet": "false",
	}
}

// A Cluster is a set of name servers, and the brokers that register with them.
type Cluster struct {
	run     *runner
	runtime Runtime

	mu    sync.Mutex
	nodes []*Node
}

// A Node is a name server or a broker at a fixed address. Only the nodes of
// an [OwnCluster] scenario may be stopped, started or cut off.
type Node struct {
	// Name is a broker's brokerName, or "namesrv-1" and so on.
	Name string
	Role report.Role

	cluster  *Cluster
	host     Host
	dir      string
	settings oracle.Settings
	server   oracle.Server
	// ran names each implementation that was started here, in order.
	ran []string
	// ranGoddard is set once the disk may hold what Goddard wrote.
	ranGoddard atomic.Bool
}

// NameServers returns the name servers, in the order of their adding.
func (c *Cluster) NameServers() []*Node { return c.withRole(report.NameServer) }

// Brokers returns the brokers, in the order of their adding.
func (c *Cluster) Brokers() []*Node { return c.withRole(report.Broker) }

// NameServer returns the first name server.
func (c *Cluster) NameServer() *Node { return c.NameServers()[0] }

// Broker returns the first broker.
func (c *Cluster) Broker() *Node { return c.Brokers()[0] }

func (c *Cluster) all() []*Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.nodes)
}

func (c *Cluster) withRole(role report.Role) []*Node {
	return slices.DeleteFunc(c.all(), func(n *Node) bool { return n.Role != role })
}

// add gives a node its host, and starts nothing.
func (c *Cluster) add(ctx context.Context, role report.Role, name string, settings ...oracle.Settings) (*Node, error) {
	n := &Node{Name: name, Role: role, cluster: c, settings: oracle.Settings{}}
	if role == report.Broker {
		n.settings = brokerBase()
		n.settings["brokerName"] = name
	}
	for _, s := range settings {
		maps.Copy(n.settings, s)
	}
	var err error
	if n.dir, err = os.MkdirTemp(c.run.scratch, string(role)+"-"); err != nil {
		return nil, err
	}
	if n.host, err = c.runtime.NewHost(ctx, role, n.dir); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nodes = append(c.nodes, n)
	return n, nil
}

func (c *Cluster) close() error {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	var errs []error
	for _, n := range slices.Backward(c.all()) {
		errs = append(errs, n.host.Close(ctx))
		_ = os.RemoveAll(n.dir)
	}
	return errors.Join(errs...)
}

// AddNameServer starts a name server in the scenario's own cluster. Brokers
// and clients are given those that exist when they start.
func (t *T) AddNameServer(server oracle.Server, settings oracle.Settings) *Node {
	name := fmt.Sprint("namesrv-", len(t.cluster.NameServers())+1)
	return t.add(server, report.NameServer, name, t.job.NameServer, settings)
}

// AddBroker starts a broker in the scenario's own cluster.
func (t *T) AddBroker(server oracle.Server, name string, settings oracle.Settings) *Node {
	return t.add(server, report.Broker, name, t.job.Broker, settings)
}

func (t *T) add(server oracle.Server, role report.Role, name string, settings ...oracle.Settings) *Node {
	t.mustOwnCluster()
	n, err := t.cluster.add(t.ctx, role, name, settings...)
	t.must(err, "add %s", name)
	t.must(n.installFiles(t.job.BrokerFiles), "write the files of %s", name)
	n.Start(t, server)
	return n
}

func (t *T) mustOwnCluster() {
	if t.job.On != OwnCluster {
		t.Fatalf("only an OwnCluster scenario may change its cluster")
	}
}

// Addr is the address that the node listens on and advertises.
func (n *Node) Addr() string { return n.host.Node().Addr() }

// Dir is the node's disk, as this machine sees it. A broker's store is in its folder "store".
func (n *Node) Dir() string { return n.dir }

// Log returns what the node's server has printed.
func (n *Node) Log(t *T) string {
	var log strings.Builder
	t.must(n.host.CopyLog(t.ctx, &log), "read the log of %s", n.Name)
	return log.String()
}

// Server is the implementation that the node was last started with.
func (n *Node) Server() oracle.Server {
	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	return n.server
}

func (n *Node) start(ctx context.Context, server oracle.Server) error {
	installed, err := n.host.Install(ctx, server)
	if err != nil {
		return err
	}
	place := n.host.Node()
	place.Settings = n.settings
	command := installed.NameServer
	if n.Role == report.Controller {
		if command, err = controllerCommand(installed); err != nil {
			return err
		}
	}
	if n.Role == report.Broker {
		command = installed.Broker
		for _, nameServer := range n.cluster.NameServers() {
			place.NameServers = append(place.NameServers, nameServer.Addr())
		}
	}
	n.cluster.mu.Lock()
	n.server, n.ran = server, append(n.ran, server.Name())
	n.cluster.mu.Unlock()
	if !isJava(server) {
		n.ranGoddard.Store(true)
		return n.host.Start(ctx, command(place))
	}
	if err := n.cluster.run.boots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer n.cluster.run.boots.Release(1)
	err = n.host.Start(ctx, command(place))
	if err != nil && n.startsApart() {
		return javaError{err}
	}
	return err
}

// Start runs an implementation at the node's address and on its disk, after
// Stop or Kill, and waits for its boot line.
func (n *Node) Start(t *T, server oracle.Server) {
	defer t.time.pause()()
	if !isJava(server) {
		t.hasGoddard.Store(true)
	}
	n.do(t, "start "+server.Name()+" as", func(ctx context.Context) error { return n.start(ctx, server) })
}

// Stop ends the server with SIGTERM.
func (n *Node) Stop(t *T) { n.do(t, "stop", n.host.Stop) }

// Kill ends the server with SIGKILL.
func (n *Node) Kill(t *T) { n.do(t, "kill", n.host.Kill) }

// CutOff silences the node without closing its connections.
func (n *Node) CutOff(t *T) { n.do(t, "cut off", n.host.CutOff) }

// Reconnect undoes CutOff.
func (n *Node) Reconnect(t *T) { n.do(t, "reconnect", n.host.Reconnect) }

func (n *Node) do(t *T, verb string, action func(context.Context) error) {
	t.mustOwnCluster()
	t.Logf("%s %s at %s", verb, n.Name, n.Addr())
	t.must(action(t.ctx), "%s %s", verb, n.Name)
}
