package conf

import (
	"slices"
	"time"

	"github.com/goddard-mq/goddard/protocol"
)

// Namesrv holds a name server's settings. A field is named after its key, which
// docs/configuration.md explains.
type Namesrv struct {
	ListenPort      int // 0 asks for a free port
	BindAddress     string
	KVConfigPath    string
	ConfigStorePath string // the file that Update writes
	ConfigBlackList []string

	OrderMessageEnable                bool
	ReturnOrderTopicConfigToBroker    bool
	ScanNotActiveBrokerInterval       time.Duration
	SupportActingMaster               bool
	NotifyMinBrokerIDChanged          bool
	EnableAllTopicList                bool
	EnableTopicList                   bool
	NeedWaitForService                bool
	WaitSecondsForService             time.Duration
	DeleteTopicWithBrokerRegistration bool
	MaxIdle                           time.Duration // serverChannelMaxIdleTimeSeconds; 0 means no limit

	EnableController bool // enableControllerInNamesrv
	Controller       Controller
	Metrics

	Transport

	// These come from the environment, not from keys.
	Codec    protocol.Codec
	MaxFrame int
}

// keys is the name server's table, tied to n's fields.
func (n *Namesrv) keys() table {
	return slices.Concat(table{
		honour("listenPort", port(&n.ListenPort), "9876", "The port that the name server listens on."),
		honour("bindAddress", host(&n.BindAddress), "0.0.0.0", "The local address that the name server listens on."),
		derive("kvConfigPath", text(&n.KVConfigPath), "`namesrv/kvConfig.json` in the home directory", "The file that stores the KV config."),
		derive("configStorePath", text(&n.ConfigStorePath), "`namesrv/namesrv.properties` in the home directory",
			"The file in which settings that are changed remotely are saved. If the server was started with `-c`, that file is used instead, as on Java."),
		blackListKey(&n.ConfigBlackList, "configBlackList;configStorePath;kvConfigPath"),
		honour("orderMessageEnable", boolean(&n.OrderMessageEnable), "false",
			"Include a topic's order configuration (`orderTopicConf`) in its route.").remotely(),
		honour("returnOrderTopicConfigToBroker", boolean(&n.ReturnOrderTopicConfigToBroker), "true",
			"Include the configuration of order topics in the reply to a broker's registration.").remotely(),
		honour("scanNotActiveBrokerInterval", longMillis(&n.ScanNotActiveBrokerInterval, 1), "5000",
			"Milliseconds between checks for brokers that have stopped reporting.").remotely(),
		honour("supportActingMaster", boolean(&n.SupportActingMaster), "false",
			"When a broker group has lost its master, let a slave take the master's place in routes.").remotely(),
		honour("notifyMinBrokerIdChanged", boolean(&n.NotifyMinBrokerIDChanged), "false",
			"Notify the brokers of a group when the lowest broker id in the group changes.").remotely(),
		honour("enableAllTopicList", boolean(&n.EnableAllTopicList), "true", "Answer requests for the list of all topics.").remotely(),
		honour("enableTopicList", boolean(&n.EnableTopicList), "true",
			"Answer requests for the topics of a cluster, and for the lists of unit topics.").remotely(),
		honour("needWaitForService", boolean(&n.NeedWaitForService), "false",
			"Refuse route requests for a time after startup, so that brokers can register first.").remotely(),
		honour("waitSecondsForService", seconds(&n.WaitSecondsForService), "45",
			"Seconds for which `needWaitForService` refuses route requests.").remotely(),
		honour("deleteTopicWithBrokerRegistration", boolean(&n.DeleteTopicWithBrokerRegistration), "false",
			"When a broker registers, remove its routes for the topics that it no longer lists.").remotely(),
		idleKey(&n.MaxIdle),
	}, n.controllerKeys(), n.portKeys("`bindAddress`"),
		unsupportedKeys("a slow stop", "enableShutdownGracefully=false shutdownWaitTimeSeconds=30"), n.transportKeys(), namesrvOtherKeys(), remotingKeys())
}

func idleKey(p *time.Duration) key {
	return honour("serverChannelMaxIdleTimeSeconds", seconds(p), "120",
		"Seconds after which an idle connection is closed. With 0, idle connections stay open.")
}

// NewNamesrv returns Java's defaults changed by settings, for a name server inside
// another program. It reads no environment, and an unknown key is an error.
func NewNamesrv(settings map[string]string) (*Namesrv, error) {
	n, _, err := LoadNamesrv(Sources{Settings: settings})
	return n, err
}

// LoadNamesrv reads a name server's settings from src. The report is never nil.
func LoadNamesrv(src Sources) (*Namesrv, *Report, error) {
	n := new(Namesrv)
	l := newLoader(n.keys(), src)
	n.KVConfigPath = l.underHome("namesrv", "kvConfig.json")
	n.ConfigStorePath = l.underHome("namesrv", "namesrv.properties")
	n.Codec, n.MaxFrame = l.wire()
	n.TLS, n.UseTLS = l.tls()
	l.applyFile(src.File)
	l.applyMap(src.Settings)
	if src.File != "" {
		n.ConfigStorePath = src.File
	}
	if n.KVConfigPath == "" && l.where("kvConfigPath") == "" {
		l.fail("", "this account has no home directory: set kvConfigPath")
	}
	n.resolveController(l)
	n.resolveMetrics(l)
	n.noteSaferTLS(l)
	if err := l.finish(); err != nil {
		return nil, &l.report, err
	}
	return n, &l.report, nil
}

// Text returns the effective settings as key=value lines that Java can read.
func (n *Namesrv) Text() string { return n.keys().text(true, everyKey) }

// Listing is Text for people: it leaves non-ASCII text readable.
func (n *Namesrv) Listing() string { return n.keys().text(false, everyKey) }
