package conf

import (
	"errors"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/protocol"
)

// maxQuorum is far beyond any useful number of controllers.
const maxQuorum = 15

// Controller holds a controller's settings, alone or inside a name server.
type Controller struct {
	// These three are worked out from DLedger's keys or from JRaft's.
	Group   string
	Self    string
	Members []QuorumMember

	StorePath               string // controllerStorePath
	ElectUncleanMaster      bool
	NotifyBrokerRoleChanged bool

	// Inside a name server the rest are the name server's.
	BindAddress     string
	ConfigStorePath string // the file that Update writes
	ConfigBlackList []string
	MaxIdle         time.Duration
	Codec           protocol.Codec
	MaxFrame        int
	Transport       // without its extra listeners
	Metrics

	kind    string // controllerType
	dledger struct{ group, self, peers string }
	jraft   struct{ group, self, peers, addrs string }
}

// A QuorumMember is one controller, and the address at which brokers and the other
// controllers reach it.
type QuorumMember struct{ ID, Addr string }

// ownKeys are those that a name server takes for the controller inside it.
func (c *Controller) ownKeys() table {
	const onlyJRaft = "With `controllerType=jRaft`: "
	return slices.Concat(table{
		honour("controllerDLegerGroup", optionalText(&c.dledger.group), "", "The name of the controller quorum. It must be the same on every controller."),
		honour("controllerDLegerPeers", optionalText(&c.dledger.peers), "",
			"The id and address of every controller, as `n0-host:port;n1-host:port`. Each controller listens on the port in its own entry."),
		honour("controllerDLegerSelfId", optionalText(&c.dledger.self), "", "This controller's id in `controllerDLegerPeers`."),
		derive("controllerStorePath", optionalText(&c.StorePath), "`DLedgerController` or `jRaftController` in the home directory",
			"The directory in which the controller keeps its Raft log. The controller refuses to start on a Java controller's store."),
		honour("enableElectUncleanMaster", boolean(&c.ElectUncleanMaster), "false",
			"If no broker of the in-sync set is alive, elect a broker from outside the set. The messages that it has not copied are lost.").remotely(),
		honour("notifyBrokerRoleChanged", boolean(&c.NotifyBrokerRoleChanged), "true",
			"Notify brokers as soon as a new master is elected. With `false`, they find out when they next ask the controller.").remotely(),
		honour("controllerType", choice(&c.kind, "DLedger", "jRaft"), "DLedger",
			"Which keys define the quorum: `DLedger` selects the `controllerDLeger…` keys, and `jRaft` the `jRaft…` keys. Goddard runs the same controller for both."),
		honour("jRaftGroupId", optionalText(&c.jraft.group), "jRaft-Controller", onlyJRaft+"the name of the controller quorum."),
		honour("jRaftInitConf", optionalText(&c.jraft.peers), "localhost:9880,localhost:9881,localhost:9882",
			onlyJRaft+"the ids of all controllers, separated by commas. The ids look like addresses, but nothing listens on these ports."),
		honour("jRaftControllerRPCAddr", optionalText(&c.jraft.addrs), "localhost:9770,localhost:9771,localhost:9772",
			onlyJRaft+"the addresses of all controllers, in the order of `jRaftInitConf`."),
		honour("jRaftServerId", optionalText(&c.jraft.self), "localhost:9880", onlyJRaft+"this controller's id in `jRaftInitConf`."),
	}, unneededKeys("the tuning of Java's controller", `
		controllerRequestThreadPoolQueueCapacity controllerThreadPoolNums electMasterMaxRetryCount isProcessReadEvent
		jRaftElectionTimeoutMs jRaftScanWaitTimeoutMs jRaftSnapshotIntervalSecs jraftConfig mappedFileSize
		processReadEvent scanInactiveMasterInterval`))
}

// keys is mqcontroller's table, tied to c's fields.
func (c *Controller) keys() table {
	return slices.Concat(c.ownKeys(), c.securityKeys(), table{
		honour("bindAddress", host(&c.BindAddress), "0.0.0.0", "The local address that the controller listens on."),
		derive("configStorePath", text(&c.ConfigStorePath), "`controller/controller.properties` in the home directory",
			"The file in which settings that are changed remotely are saved. If the server was started with `-c`, that file is used instead."),
		blackListKey(&c.ConfigBlackList, "configBlackList;configStorePath"),
		idleKey(&c.MaxIdle),
	}, unsupportedKeys("a slow stop", "enableShutdownGracefully=false shutdownWaitTimeSeconds=30"),
		c.portKeys("`bindAddress`"),
		unneededKeys("the tuning of Java's controller", "scanNotActiveBrokerInterval"),
		unneededKeys("values that Java records at run time", "listenPort rocketmqHome"),
		remotingKeys())
}

// NewController returns Java's defaults changed by settings, for a controller inside
// another program. It reads no environment, and an unknown key is an error.
func NewController(settings map[string]string) (*Controller, error) {
	c, _, err := LoadController(Sources{Settings: settings})
	return c, err
}

// LoadController reads mqcontroller's settings from src. The report is never nil. If
// the only mistake is ErrNoQuorum, the settings are returned with it.
func LoadController(src Sources) (*Controller, *Report, error) {
	c := new(Controller)
	l := newLoader(c.keys(), src)
	c.ConfigStorePath = l.underHome("controller", "controller.properties")
	c.Codec, c.MaxFrame = l.wire()
	c.TLS, c.UseTLS = l.tls()
	l.applyFile(src.File)
	l.applyMap(src.Settings)
	if src.File != "" {
		c.ConfigStorePath = src.File
	}
	c.resolve(l)
	c.resolveMetrics(l)
	c.noteSaferTLS(l)
	switch err := l.finish(); {
	case err == nil:
		return c, &l.report, nil
	case len(l.errs) == 1 && errors.Is(err, ErrNoQuorum):
		return c, &l.report, err
	default:
		return nil, &l.report, err
	}
}

// ErrNoQuorum marks settings that don't say who the controllers are.
var ErrNoQuorum = errors.New("set controllerDLegerPeers and controllerDLegerSelfId, as in n0-127.0.0.1:9878 and n0")

// resolve works out what follows from the keys.
func (c *Controller) resolve(l *loader) {
	if c.StorePath == "" {
		c.StorePath = l.underHome(c.kind + "Controller")
		if c.StorePath == "" {
			l.fail("", "this account has no home directory: set controllerStorePath")
		}
	}
	var ids, addrs []string
	idKey, addrKey, selfKey := "controllerDLegerPeers", "controllerDLegerPeers", "controllerDLegerSelfId"
	if c.kind == "jRaft" {
		idKey, addrKey, selfKey = "jRaftInitConf", "jRaftControllerRPCAddr", "jRaftServerId"
		c.Group, c.Self = c.jraft.group, c.jraft.self
		ids, addrs = strings.Split(c.jraft.peers, ","), strings.Split(c.jraft.addrs, ",")
	} else {
		c.Group, c.Self = c.dledger.group, c.dledger.self
		if c.Self == "" || c.dledger.peers == "" {
			l.fail("", "%w", ErrNoQuorum)
			return
		}
		for _, peer := range items(c.dledger.peers) {
			id, addr, _ := strings.Cut(peer, "-")
			ids, addrs = append(ids, id), append(addrs, addr)
		}
	}
	if len(ids) != len(addrs) || len(ids) > maxQuorum || len(c.Group) > 255 {
		l.fail(l.where(idKey), "%s: expected at most %d members, each with an address, in a group whose name is at most 255 bytes", idKey, maxQuorum)
		return
	}
	for i, id := range ids {
		var addr []string
		id = strings.TrimSpace(id)
		switch {
		case !addresses(&addr).set(addrs[i]) || len(addr) != 1:
			l.fail(l.where(addrKey), "%s: the address of member %s is %s, and not host:port", addrKey, quote(id), quote(addrs[i]))
		case id == "" || len(id) > 255 || !madeOf(id, "._-:[]"):
			l.fail(l.where(idKey), "%s: %s is no id for a member, such as n0", idKey, quote(id))
		case slices.ContainsFunc(c.Members, func(m QuorumMember) bool { return m.ID == id || m.Addr == addr[0] }):
			l.fail(l.where(addrKey), "%s: member %s repeats the id or the address of another", addrKey, quote(id))
		default:
			c.Members = append(c.Members, QuorumMember{id, addr[0]})
			continue
		}
		return
	}
	if c.ListenAddr() == "" {
		l.fail(l.where(selfKey), "%s=%s is not in %s", selfKey, quote(c.Self), idKey)
	}
}

// ListenAddr is bindAddress with this member's port, or "" if it is no member.
func (c *Controller) ListenAddr() string {
	for _, m := range c.Members {
		if m.ID == c.Self {
			_, port, _ := net.SplitHostPort(m.Addr)
			return net.JoinHostPort(c.BindAddress, port)
		}
	}
	return ""
}

// Text returns the effective settings as key=value lines that Java can read.
func (c *Controller) Text() string { return c.keys().text(true, everyKey) }

// Listing is Text for people: it leaves non-ASCII text readable.
func (c *Controller) Listing() string { return c.keys().text(false, everyKey) }

// Update is as for Namesrv.
func (c *Controller) Update(properties []byte) (*Controller, error) {
	next := *c
	return updateAndSave(&next, next.keys(), properties, c.ConfigBlackList, c.ConfigStorePath)
}

// controllerKeys are a name server's keys for its controller, which changes them
// through a request of its own.
func (n *Namesrv) controllerKeys() table {
	keys := n.Controller.ownKeys()
	for i := range keys {
		keys[i].remote = false
	}
	return append(table{
		honour("enableControllerInNamesrv", boolean(&n.EnableController), "false",
			"Run a [controller](controller.md) inside the name server's process. The keys from `controllerDLegerGroup` to `jRaftServerId` configure it."),
	}, keys...)
}

// resolveController completes the settings of the controller inside, if there is one.
func (n *Namesrv) resolveController(l *loader) {
	if !n.EnableController {
		return
	}
	c := &n.Controller
	c.BindAddress, c.ConfigStorePath, c.ConfigBlackList = n.BindAddress, n.ConfigStorePath, n.ConfigBlackList
	c.MaxIdle, c.Codec, c.MaxFrame = n.MaxIdle, n.Codec, n.MaxFrame
	c.TLS, c.UseTLS, c.TrustedProxies = n.TLS, n.UseTLS, n.TrustedProxies
	c.resolve(l)
}
