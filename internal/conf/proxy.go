package conf

import (
	"path/filepath"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/certs"
)

// ProxyMode says whether a proxy has a broker in its own process.
type ProxyMode string

// The values of proxyMode.
const (
	ClusterMode ProxyMode = "CLUSTER"
	LocalMode   ProxyMode = "LOCAL"
)

// Proxy is a proxy's settings, which Java keeps in rmq-proxy.json.
type Proxy struct {
	Transport
	// Access has the proxy's own checks, and the credentials with which it calls brokers.
	Access
	Metrics
	// These come from the environment, not from keys.
	Codec    protocol.Codec
	MaxFrame int

	Mode ProxyMode
	// BrokerConfigPath is the broker's file in local mode, or "" if there is none.
	BrokerConfigPath string
	// These label the metrics.
	ProxyName, ProxyClusterName string

	BindAddress string
	// A port of 0 takes a free one. With a negative RemotingListenPort there is no remoting front.
	GRPCServerPort, RemotingListenPort int
	RemotingAccessAddr                 string
	NamesrvAddr                        []string
	RocketMQClusterName                string
	// StateDir holds the handles that the proxy renews. If it is empty they are not saved.
	StateDir string

	HeartbeatSyncerTopicName string

	// Limits on a send. A MaxMessageSize, MaxUserPropertySize, MaxMessageGroupSize,
	// MaxDelay or MaxTransactionRecovery that is not positive is no limit of the proxy's.
	GRPCMaxInboundMessageSize, MaxMessageSize                    int
	UserPropertyMaxNum, MaxUserPropertySize, MaxMessageGroupSize int
	MaxDelay, MaxTransactionRecovery                             time.Duration
	EnableTopicMessageTypeCheck                                  bool
	// DelayLevels, unless empty, are the waits of the levels that delayed messages use in place of timers.
	DelayLevels []time.Duration

	// What producers are told of retries.
	ProducerMaxAttempts, ProducerBackoffMultiplier int
	ProducerBackoffInitial, ProducerBackoffMax     time.Duration

	// Receiving.
	MaxLongPolling                               time.Duration
	LongPollingBatchSize                         int
	DefaultInvisible, MinInvisible, MaxInvisible time.Duration
	EnableProxyAutoRenew                         bool
	RenewAhead, RenewMax                         time.Duration
	// ChannelExpiredTimeout is the silence after which a client counts as gone.
	ChannelExpiredTimeout time.Duration

	raw   rawProxy
	given map[string]origin
}

// rawProxy holds the keys that only decide other settings.
type rawProxy struct {
	localServeAddr                          string
	tlsTestMode                             bool
	tlsCertPath, tlsKeyPath, tlsKeyPassword string
	signs                                   bool // enableAclRpcHookForClusterMode
	useDelayLevel                           bool
	messageDelayLevel                       []time.Duration
}

// DefaultProxy returns the settings of a proxy that has no file.
func DefaultProxy() *Proxy {
	p := &Proxy{Transport: Transport{TLS: certs.Defaults()}, ProxyName: hostName()}
	p.keys().setDefaults()
	return p
}

// Join makes p the settings of the proxy inside broker b.
func (p *Proxy) Join(b *Broker) {
	unset := func(name string) bool {
		_, given := p.given[name]
		return !given
	}
	p.Mode, p.Metrics, p.Codec, p.UseTLS = LocalMode, b.Metrics, b.Codec, b.UseTLS
	p.NamesrvAddr, p.RocketMQClusterName = b.NamesrvAddr, b.BrokerClusterName
	p.InnerClientAuthenticationCredentials = b.InnerClientAuthenticationCredentials
	p.StateDir = filepath.Join(b.StorePathRootDir, "goddard")
	if unset("bindAddress") {
		p.BindAddress = b.BindAddress
	}
	if unset("trustedProxies") {
		p.TrustedProxies = b.TrustedProxies
	}
	if unset("maxMessageSize") {
		p.MaxMessageSize = b.MaxMessageSize
	}
	if p.raw.useDelayLevel && unset("messageDelayLevel") {
		p.DelayLevels = b.MessageDelayLevel
	}
}

// Listing returns the effective settings as key=value lines, for people.
func (p *Proxy) Listing() string { return p.keys().text(false, everyKey) }
