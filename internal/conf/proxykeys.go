package conf

import (
	"math"
	"slices"
	"time"
)

// keys is the proxy's table, tied to p's fields. It has the keys of Java's ProxyConfig and AuthConfig.
func (p *Proxy) keys() table {
	return slices.Concat(p.placeKeys(), p.tlsKeys(), p.sendKeys(), p.receiveKeys(), p.accessKeys(), p.portKeys("`bindAddress`"), proxyOtherKeys())
}

// placeKeys say where the proxy listens, and what it stands in front of.
func (p *Proxy) placeKeys() table {
	return table{
		honour("proxyMode", choice(&p.Mode, "CLUSTER", "LOCAL"), "CLUSTER", "With `LOCAL`, the broker runs in the proxy's process. `-pm` overrides this key."),
		derive("brokerConfigPath", text(&p.BrokerConfigPath), "`conf/broker.conf` in the proxy's home, if it exists",
			"The broker's config file in local mode. `-bc` overrides this key."),
		honour("namesrvAddr", addresses(&p.NamesrvAddr), "", "The name servers, as `host:port;host:port`. `-n` overrides this key, and this key overrides `NAMESRV_ADDR`."),
		honour("rocketMQClusterName", text(&p.RocketMQClusterName), "DefaultCluster", "The cluster of the brokers that the proxy serves."),
		honour("bindAddress", host(&p.BindAddress), "0.0.0.0", "The local address that the proxy listens on.").onlyOurs(),
		honour("grpcServerPort", port(&p.GRPCServerPort), "8081", "The port for gRPC clients."),
		honour("remotingListenPort", integer(&p.RemotingListenPort, -1, math.MaxUint16), "8080",
			"The port for remoting clients, which also serves gRPC. With -1, which only Goddard takes, it is not opened."),
		honour("remotingAccessAddr", host(&p.RemotingAccessAddr), "",
			"The host that routes give to remoting clients. If it is empty, `localServeAddr` is used, or else the address that the client connected to."),
		honour("localServeAddr", host(&p.raw.localServeAddr), "", "The default of `remotingAccessAddr`."),
		honour("heartbeatSyncerTopicName", topicName(&p.HeartbeatSyncerTopicName), "DefaultHeartBeatSyncerTopic",
			"The topic through which Java's proxies tell each other, and this one, of their consumers."),
		derive("stateDir", text(&p.StateDir), "`.goddard/proxy` in the home directory",
			"The directory in which a proxy in cluster mode saves the receipt handles that it renews. Proxies on different ports may share it.").onlyOurs(),
		derive("proxyName", text(&p.ProxyName), "the host name", "The label `node_id` of the metrics."),
		honour("proxyClusterName", text(&p.ProxyClusterName), "DefaultCluster", "The label `cluster` of the metrics."),
	}
}

func (p *Proxy) tlsKeys() table {
	password := value{java: javaString, free: true, secret: true, get: func() string { return "" }, set: func(s string) bool {
		p.raw.tlsKeyPassword = s
		return true
	}}
	keys := append(table{
		honour("tlsTestModeEnable", boolean(&p.raw.tlsTestMode), "true",
			"Use a self-signed certificate. If you leave this key out and name a certificate, Goddard uses that certificate, whereas Java ignores it."),
		derive("tlsCertPath", text(&p.raw.tlsCertPath), "`conf/tls/rocketmq.crt` in the proxy's home", "The proxy's certificate, followed by any intermediate certificates."),
		derive("tlsKeyPath", text(&p.raw.tlsKeyPath), "`conf/tls/rocketmq.key` in the proxy's home", "The certificate's [private key](networks.md#key-formats)."),
		honour("tlsKeyPassword", password, "", "The key's password. The value is never printed."),
	}, p.securityKeys()...)
	useTLS := keys.find("useTLS")
	*useTLS = useTLS.onlyOurs()
	return keys
}

func (p *Proxy) sendKeys() table {
	const noLimit = " With 0 or less, only the broker's limit applies."
	limit := func(field *time.Duration, unit time.Duration, of string) value {
		return number(field, unit, of, math.MinInt32, int64(math.MaxInt64/unit))
	}
	return table{
		honour("grpcMaxInboundMessageSize", size(&p.GRPCMaxInboundMessageSize, 1024), "136314880", "The maximum size of a gRPC request, in bytes."),
		honour("maxMessageSize", size(&p.MaxMessageSize, math.MinInt32), "4194304", "The maximum size of a message's body, in bytes."+noLimit),
		honour("userPropertyMaxNum", integer(&p.UserPropertyMaxNum, 0, math.MaxInt32), "128", "The maximum number of user properties in a message."),
		honour("maxUserPropertySize", size(&p.MaxUserPropertySize, math.MinInt32), "16384",
			"The maximum size of a message's user properties, tag and keys together, in bytes."+noLimit),
		honour("maxMessageGroupSize", size(&p.MaxMessageGroupSize, math.MinInt32), "64", "The size, in bytes, that the name of a message group must stay under."+noLimit),
		honour("maxDelayTimeMills", limit(&p.MaxDelay, time.Millisecond, " of milliseconds"), "86400000", "The longest delay of a message, in milliseconds."+noLimit).safer("0"),
		honour("maxTransactionRecoverySecond", limit(&p.MaxTransactionRecovery, time.Second, " of seconds"), "3600",
			"The longest time, in seconds, for which a producer may put off the first check of a transaction."+noLimit),
		honour("enableTopicMessageTypeCheck", boolean(&p.EnableTopicMessageTypeCheck), "true", "Refuse a message whose type is not the `message.type` of its topic."),
		honour("useDelayLevel", boolean(&p.raw.useDelayLevel), "false", "Send a delayed message at the next longer delay level, in place of a timer."),
		honour("messageDelayLevel", delayLevels(&p.raw.messageDelayLevel), "1s 5s 10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h",
			"The brokers' delay levels, for `useDelayLevel`."),
		honour("grpcClientProducerMaxAttempts", count(&p.ProducerMaxAttempts), "3", "How many times producers are told to try a send."),
		honour("grpcClientProducerBackoffInitialMillis", longMillis(&p.ProducerBackoffInitial, 0), "10", "Milliseconds that producers wait before their first retry."),
		honour("grpcClientProducerBackoffMultiplier", count(&p.ProducerBackoffMultiplier), "2", "The factor by which that wait grows at each retry."),
		honour("grpcClientProducerBackoffMaxMillis", longMillis(&p.ProducerBackoffMax, 0), "1000", "The longest wait before a retry, in milliseconds."),
	}
}

func (p *Proxy) receiveKeys() table {
	return table{
		honour("grpcClientConsumerMaxLongPollingTimeoutMillis", longMillis(&p.MaxLongPolling, 1), "20000", "The longest time that a receive waits for a message, in milliseconds."),
		honour("grpcClientConsumerLongPollingBatchSize", count(&p.LongPollingBatchSize), "32", "How many messages push consumers are told to ask for at once."),
		honour("defaultInvisibleTimeMills", longMillis(&p.DefaultInvisible, 1), "60000", "Milliseconds for which a push consumer's message is invisible before its first renewal."),
		honour("minInvisibleTimeMillsForRecv", longMillis(&p.MinInvisible, 0), "10000", "The shortest invisible time that a receive may ask for, in milliseconds."),
		honour("maxInvisibleTimeMills", longMillis(&p.MaxInvisible, 1), "43200000", "The longest invisible time that a consumer may ask for, in milliseconds."),
		honour("enableProxyAutoRenew", boolean(&p.EnableProxyAutoRenew), "true", "Keep a message invisible for as long as a push consumer works on it."),
		honour("renewAheadTimeMillis", longMillis(&p.RenewAhead, 1), "10000", "Milliseconds before the end of its invisible time at which such a message is renewed."),
		honour("renewMaxTimeMillis", longMillis(&p.RenewMax, 1), "10800000", "Milliseconds after which a message is no longer renewed."),
		honour("channelExpiredTimeout", longMillis(&p.ChannelExpiredTimeout, 1), "120000", "Milliseconds of silence after which a client counts as gone."),
	}
}

func (p *Proxy) accessKeys() table {
	const viaBrokers = "org.apache.rocketmq.proxy.auth."
	return slices.Concat(table{
		honour("authenticationEnabled", boolean(&p.AuthenticationEnabled), "false", "Require calls to be signed by a user of [ACL 2.0](security.md#acl-20)."),
		honour("authorizationEnabled", boolean(&p.AuthorizationEnabled), "false",
			"Require calls to be signed by a user of ACL 2.0, and check each call against that user's policies."),
		honour("authenticationWhitelist", whitelist(&p.AuthenticationWhitelist, &p.AuthenticationWhitelistMethods), "",
			"Request codes and gRPC methods that need no signature, such as `apache.rocketmq.v2.MessagingService/QueryRoute`."),
		honour("authorizationWhitelist", whitelist(&p.AuthorizationWhitelist, &p.AuthorizationWhitelistMethods), "",
			"Request codes and gRPC methods that are not checked against policies."),
		honour("enableAclRpcHookForClusterMode", boolean(&p.raw.signs), "false", "In cluster mode, sign the requests to brokers."),
		honour("innerClientAuthenticationCredentials", credentials(&p.InnerClientAuthenticationCredentials, "accessKey", "secretKey"), "",
			"The credentials with which the proxy then signs. Without them it uses those in `$ROCKETMQ_HOME/conf/tools.yml`. The value is never printed."),
		builtIn("authenticationMetadataProvider", viaBrokers+"ProxyAuthenticationMetadataProvider", authn+"provider.LocalAuthenticationMetadataProvider"),
		builtIn("authorizationMetadataProvider", viaBrokers+"ProxyAuthorizationMetadataProvider", authz+"provider.LocalAuthorizationMetadataProvider"),
		guardOff("enableACL", "ACL 1.0 with the proxy's own accounts"),
	}, commonAccessKeys(), unsupportedKeys("users that a proxy stores by itself", "authConfigPath= initAuthenticationUser= migrateAuthFromV1Enabled=false"))
}

// renamedProxyKeys maps the names that an early 5.x gave to keys to those of 5.5.
func renamedProxyKeys() map[string]string {
	return map[string]string{
		"grpcTlsTestModeEnable": "tlsTestModeEnable", "grpcTlsCertPath": "tlsCertPath", "grpcTlsKeyPath": "tlsKeyPath",
		"grpcClientConsumerLongPollingTimeoutMillis": "grpcClientConsumerMaxLongPollingTimeoutMillis",
	}
}

func proxyOtherKeys() table {
	return slices.Concat(
		unsupportedKeys("an address server for the proxy", "namesrvDomain= namesrvDomainSubgroup="),
		unsupportedKeys("lite topics", "maxLiteRenewNumPerChannel=100 maxLiteTopicSize=64 maxSyncLiteSubscriptionRate=5000"),
		unsupportedKeys("the collection of clients' metrics", "metricCollectorAddress= metricCollectorMode=off"),
		unsupportedKeys("the choice of brokers by their latency", "detectInterval=2000 detectTimeout=200 sendLatencyEnable=false startDetectorEnable=false"),
		unsupportedKeys("a choice in this behaviour", `
			enableMessageBodyEmptyCheck=true enableRemotingLocalProxyGrpc=true grpcClientConsumerMinLongPollingTimeoutMillis=5000
			grpcClientIdleTimeMills=120000 grpcMaxConcurrentCallsPerConnection=2147483647 grpcProxyRelayRequestTimeoutInSeconds=5
			grpcShutdownTimeSeconds=30 invisibleTimeMillisWhenClear=1000 longPollingReserveTimeInMillis=100 maxRenewRetryTimes=3
			regionId= traceOn=false`),
		unneededKeys("the port in routes, which is always the one in the client's request", "useEndpointPortFromRequest"),
		unneededKeys("the creation of the heartbeat topic, which Goddard uses only if Java's proxies have created it", "heartbeatSyncerTopicClusterName"),
		unneededKeys("the watch on certificates, which are read again at a handshake", "tlsCertWatchIntervalMs"),
		unneededKeys("the memory of transactions, since a transaction's id says where its message is", `
			transactionDataExpireMillis transactionDataExpireScanPeriodMillis transactionDataMaxNum transactionDataMaxWaitClearMillis
			transactionHeartbeatBatchNum transactionHeartbeatPeriodSecond`),
		unneededKeys("Java's caches of routes and metadata", `
			aclCacheExpiredSeconds aclCacheRefreshSeconds subscriptionGroupConfigCacheExpiredInSeconds subscriptionGroupConfigCacheExpiredSeconds
			subscriptionGroupConfigCacheMaxNum subscriptionGroupConfigCacheRefreshSeconds topicConfigCacheExpiredInSeconds
			topicConfigCacheExpiredSeconds topicConfigCacheMaxNum topicConfigCacheRefreshSeconds topicRouteServiceCacheExpiredInSeconds
			topicRouteServiceCacheExpiredSeconds topicRouteServiceCacheMaxNum topicRouteServiceCacheRefreshSeconds userCacheExpiredSeconds
			userCacheRefreshSeconds`),
		unneededKeys("Java's threads and their queues", `
			consumerProcessorThreadPoolNums consumerProcessorThreadPoolQueueCapacity enableGrpcEpoll enablePrintJstack grpcBossLoopNum
			grpcClientManagerThreadPoolNums grpcClientManagerThreadQueueCapacity grpcConsumerThreadPoolNums grpcConsumerThreadQueueCapacity
			grpcProducerThreadPoolNums grpcProducerThreadQueueCapacity grpcRouteThreadPoolNums grpcRouteThreadQueueCapacity grpcThreadPoolNums
			grpcThreadPoolQueueCapacity grpcTransactionThreadPoolNums grpcTransactionThreadQueueCapacity grpcWorkerLoopNum
			heartbeatSyncerThreadPoolNums heartbeatSyncerThreadPoolQueueCapacity metadataThreadPoolNums metadataThreadPoolQueueCapacity
			printJstackInMillis printThreadPoolStatusInMillis producerProcessorThreadPoolNums producerProcessorThreadPoolQueueCapacity
			remotingDefaultThreadPoolNums remotingDefaultThreadPoolQueueCapacity remotingHeartbeatThreadPoolNums
			remotingHeartbeatThreadPoolQueueCapacity remotingPullMessageThreadPoolNums remotingPullThreadPoolQueueCapacity
			remotingSendMessageThreadPoolNums remotingSendThreadPoolQueueCapacity remotingTopicRouteThreadPoolNums
			remotingTopicRouteThreadPoolQueueCapacity remotingUpdateOffsetThreadPoolNums remotingUpdateOffsetThreadPoolQueueCapacity
			remotingWaitTimeMillsInDefaultQueue remotingWaitTimeMillsInHeartbeatQueue remotingWaitTimeMillsInPullQueue
			remotingWaitTimeMillsInSendQueue remotingWaitTimeMillsInTopicRouteQueue remotingWaitTimeMillsInUpdateOffsetQueue
			renewMaxThreadPoolNums renewThreadPoolNums renewThreadPoolQueueCapacity returnHandleGroupThreadPoolNums
			topicRouteServiceThreadPoolNums topicRouteServiceThreadPoolQueueCapacity transactionHeartbeatThreadPoolNums
			transactionHeartbeatThreadPoolQueueCapacity`),
		unneededKeys("other parts of Java's implementation", `
			channelExpiredInSeconds clusterName configName contextExpiredInSeconds enableBatchAck localProxyConnectTimeoutMs
			lockTimeoutMsInHandleGroup renewSchedulePeriodMillis renewSliceTimeMillis rocketmqMQClientNum`),
	)
}
