package conf

import (
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/certs"
)

// Proxy is a proxy's settings, which Java keeps in rmq-proxy.json.
type Proxy struct {
	Transport
	// Access has the proxy's own checks, and the credentials with which it calls brokers.
	Access
	Metrics
	Codec protocol.Codec

	BindAddress string
	// A port of 0 takes a free one. With a negative RemotingListenPort there is no remoting front.
	GRPCServerPort, RemotingListenPort int
	RemotingAccessAddr                 string
	NamesrvAddr                        []string
	RocketMQClusterName                string
	// StateDir holds the handles that the proxy renews. If it is empty they are not saved.
	StateDir string

	HeartbeatSyncerTopicName, HeartbeatSyncerTopicClusterName string

	// Limits on a send. A MaxMessageSize, MaxMessageGroupSize, MaxDelay or
	// MaxTransactionRecovery that is not positive is no limit of the proxy's.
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
}

// DefaultProxy returns the settings of a proxy that has no file.
func DefaultProxy() *Proxy {
	return &Proxy{
		Transport:   Transport{TLS: certs.Settings{Mode: certs.Permissive, TestMode: true}},
		BindAddress: "0.0.0.0", GRPCServerPort: 8081, RemotingListenPort: 8080, RocketMQClusterName: "DefaultCluster",
		HeartbeatSyncerTopicName:  "DefaultHeartBeatSyncerTopic",
		GRPCMaxInboundMessageSize: 130 << 20, MaxMessageSize: 4 << 20,
		UserPropertyMaxNum: 128, MaxUserPropertySize: 16 << 10, MaxMessageGroupSize: 64,
		MaxTransactionRecovery: time.Hour, EnableTopicMessageTypeCheck: true,
		ProducerMaxAttempts: 3, ProducerBackoffMultiplier: 2, ProducerBackoffInitial: 10 * time.Millisecond, ProducerBackoffMax: time.Second,
		MaxLongPolling: 20 * time.Second, LongPollingBatchSize: 32,
		DefaultInvisible: time.Minute, MinInvisible: 10 * time.Second, MaxInvisible: 12 * time.Hour,
		EnableProxyAutoRenew: true, RenewAhead: 10 * time.Second, RenewMax: 3 * time.Hour, ChannelExpiredTimeout: 2 * time.Minute,
	}
}
