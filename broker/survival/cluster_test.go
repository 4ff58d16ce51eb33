package survival

// The servers, on a simulated network and simulated disks.

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/simnet"
	"github.com/goddard-mq/goddard/namesrv"
	"github.com/goddard-mq/goddard/namesrv/controller"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// keys are lines of a config file.
type keys = map[string]string

const brokerName, topic = "broker-a", "T"

// A machine is a host with one server.
type machine struct {
	host netip.Addr
	addr string
	role keys        // a broker's own settings
	disk *crashfs.FS // a broker's

	process *simnet.Process
	server  io.Closer // nil while it is down
}

func newMachine(subnet, id byte, port uint16) *machine {
	host := netip.AddrFrom4([4]byte{10, 0, subnet, id})
	return &machine{host: host, addr: netip.AddrPortFrom(host, port).String()}
}

// memberID is a broker's in a DLedger group.
func (m *machine) memberID() string { return fmt.Sprint("n", m.host.As4()[3]) }

// A cluster is one broker group, with a name server and perhaps controllers.
type cluster struct {
	t       *testing.T
	mode    mode
	network *simnet.Network
	dir     string // of the controllers' stores
	log     *slog.Logger
	closing sync.WaitGroup
	client  *remoting.Client

	nameServer *machine
	quorum     []*machine
	// master is the first master, whatever it has become since.
	master *machine
	slaves []*machine
}

// startCluster returns once every broker has the topic, and is in sync.
func startCluster(t *testing.T, m mode, dir string, log *slog.Logger) *cluster {
	c := &cluster{t: t, mode: m, network: simnet.New(1), dir: dir, log: log, nameServer: newMachine(0, 1, 9876)}
	c.client = remoting.NewClient(remoting.Config{Dial: c.network.Start(newMachine(3, 1, 0).host).Dial}, nil)
	t.Cleanup(c.close)
	c.startNameServer()
	if m.hasControllers() {
		c.quorum = []*machine{newMachine(1, 1, 9878), newMachine(1, 2, 9878), newMachine(1, 3, 9878)}
		c.startControllers()
		time.Sleep(3 * time.Second)
	}
	for id := range m.brokers {
		b := newMachine(2, id+1, 10911)
		b.disk = crashfs.New(uint64(id))
		if id == 0 {
			c.master = b
		} else {
			c.slaves, b.role = append(c.slaves, b), asSlave()
		}
		c.startBroker(b)
	}
	time.Sleep(5 * time.Second)
	create := header.CreateTopic{Topic: topic, ReadQueues: 1, WriteQueues: 1, Perm: 6, FilterType: "SINGLE_TAG"}
	_, err := c.ask(c.master.addr, protocol.UpdateAndCreateTopic, &create)
	require.NoError(t, err)
	if m.isDLedger() {
		c.findLeader()
	}
	return c
}

// findLeader is for a group in which the first broker to start need not lead.
func (c *cluster) findLeader() {
	time.Sleep(time.Second)
	master := c.routedMaster()
	require.NotEmpty(c.t, master)
	if i := slices.IndexFunc(c.slaves, func(m *machine) bool { return m.addr == master }); i >= 0 {
		c.master, c.slaves[i] = c.slaves[i], c.master
	}
}

func asSlave() keys { return keys{"brokerRole": "SLAVE", "brokerId": "1"} }

func (c *cluster) brokers() []*machine { return append([]*machine{c.master}, c.slaves...) }

func (c *cluster) servers() []*machine {
	return slices.Concat(c.brokers(), c.quorum, []*machine{c.nameServer})
}

func (c *cluster) close() {
	_ = c.client.Close() // it never fails
	for _, m := range c.servers() {
		if m != nil && m.server != nil {
			c.kill(m)
		}
	}
	c.closing.Wait()
}

func (c *cluster) startNameServer() {
	m := c.nameServer
	m.process = c.network.Start(m.host)
	cfg, err := conf.NewNamesrv(keys{"supportActingMaster": fmt.Sprint(c.mode.settings["enableSlaveActingMaster"] != "")})
	require.NoError(c.t, err)
	listener, err := m.process.Listen(m.addr)
	require.NoError(c.t, err)
	server, err := namesrv.Start(cfg, namesrv.Options{Listener: listener, Dial: m.process.Dial, FS: crashfs.New(0)})
	require.NoError(c.t, err)
	m.server = server
}

func (c *cluster) startControllers() {
	c.closing.Wait() // their stores are locked until then
	var peers []string
	for i, m := range c.quorum {
		peers = append(peers, fmt.Sprintf("c%d-%s", i, m.addr))
	}
	for i, m := range c.quorum {
		name := fmt.Sprint("c", i)
		m.process = c.network.Start(m.host)
		cfg, err := conf.NewController(keys{
			"controllerDLegerGroup": "quorum", "controllerDLegerPeers": strings.Join(peers, ";"), "controllerDLegerSelfId": name,
			"controllerStorePath": filepath.Join(c.dir, name), "configStorePath": filepath.Join(c.dir, name+".conf"),
		})
		require.NoError(c.t, err)
		listener, err := m.process.Listen(m.addr)
		require.NoError(c.t, err)
		server, err := controller.Start(cfg, controller.Options{Listener: listener, Dial: m.process.Dial, Log: c.log.With("host", m.host)})
		require.NoError(c.t, err)
		m.server = server
	}
}

// startBroker leaves every setting that bears on safety or timing at its default.
func (c *cluster) startBroker(m *machine) {
	host := m.host.String()
	settings := keys{
		"brokerName": brokerName, "namesrvAddr": c.nameServer.addr, "brokerIP1": host, "brokerIP2": host, "bindAddress": host,
		"storePathRootDir": "/store", "mappedFileSizeCommitLog": "262144", "mappedFileSizeConsumeQueue": "6000",
		"maxHashSlotNum": "16", "maxIndexNum": "1000", "mappedFileSizeTimerLog": "4096",
	}
	maps.Copy(settings, c.mode.settings)
	switch {
	case c.mode.hasControllers():
		settings["controllerAddr"] = c.quorum[0].addr + ";" + c.quorum[1].addr + ";" + c.quorum[2].addr
	case c.mode.isDLedger():
		settings["dLegerSelfId"] = m.memberID()
	default:
		maps.Copy(settings, m.role)
	}
	cfg, err := conf.NewBroker(settings)
	require.NoError(c.t, err)
	cfg.TimerWheelPlaces = 512 // Java's has 37 MiB
	m.process = c.network.Start(m.host)
	server, err := broker.Start(cfg, broker.Options{FS: m.disk, Listen: m.process.Listen, Dial: m.process.Dial, Log: c.log.With("host", m.host)})
	require.NoError(c.t, err)
	m.server = server
}

// kill is kill -9.
func (c *cluster) kill(m *machine) {
	m.process.Kill()
	c.bury(m, (*crashfs.FS).Kill)
}

// powerOff tells the machine's peers nothing, and loses what its disk had not synced.
func (c *cluster) powerOff(m *machine) {
	m.process.PowerOff()
	c.bury(m, (*crashfs.FS).Crash)
}

// bury takes an image of the disk, and closes the server where nobody can see it.
func (c *cluster) bury(m *machine, image func(*crashfs.FS) *crashfs.FS) {
	if m.disk != nil {
		m.disk = image(m.disk)
	}
	server := m.server
	m.server = nil
	c.closing.Go(func() { _ = server.Close() }) // it is dead already
}

// stop is SIGTERM.
func (c *cluster) stop(m *machine) {
	require.NoError(c.t, m.server.Close())
	m.server = nil
	m.process.Kill()
}

// cutOff holds back all that passes between the first master and some other machines.
func (c *cluster) cutOff(others []*machine) (heal func()) {
	var heals []func()
	for _, m := range others {
		heals = append(heals, c.network.Cut(c.master.host, m.host), c.network.Cut(m.host, c.master.host))
	}
	return func() {
		for _, heal := range heals {
			heal()
		}
	}
}

// callTimeout is that of the official clients' sends.
const callTimeout = 3 * time.Second

func (c *cluster) call(addr string, req *protocol.Frame) (*protocol.Frame, error) {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	resp, err := c.client.Call(ctx, addr, req)
	if err != nil {
		return nil, err
	}
	return resp, resp.Err()
}

func (c *cluster) ask(addr string, code protocol.Code, h header.Header) (*protocol.Frame, error) {
	return c.call(addr, protocol.NewRequest(code, header.Encode(h), nil))
}

// routedMaster returns where the name server has producers send, or "".
func (c *cluster) routedMaster() string {
	var route body.Route
	resp, err := c.ask(c.nameServer.addr, protocol.GetRouteInfoByTopic, &header.Route{Topic: topic})
	if err != nil || fastjson.Unmarshal(resp.Body, &route) != nil || len(route.Queues) == 0 || !route.Queues[0].Perm.Has(body.PermWrite) {
		return ""
	}
	return route.Brokers[0].Addrs[body.MasterID]
}
