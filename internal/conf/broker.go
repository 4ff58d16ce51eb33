package conf

import (
	"cmp"
	"math"
	"path/filepath"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/protocol"
)

// FlushDiskType says whether a send is answered before or after it is synced.
type FlushDiskType string

// The values of flushDiskType.
const (
	AsyncFlush FlushDiskType = "ASYNC_FLUSH"
	SyncFlush  FlushDiskType = "SYNC_FLUSH"
)

// Broker holds a broker's settings. A field is named after its key, which
// docs/configuration.md explains. Hosts never carry IPv6 brackets.
type Broker struct {
	BrokerClusterName string
	BrokerName        string
	BrokerID          int64
	BrokerIP1         string
	BrokerIP2         string
	NamesrvAddr       []string
	ListenPort        int // 0 asks for a free port
	BindAddress       string
	HAListenPort      int // 0 only when ListenPort is
	BrokerPermission  int
	RegionID          string
	ConfigBlackList   []string

	AutoCreateTopicEnable              bool
	AutoCreateSubscriptionGroup        bool
	DefaultTopicQueueNums              int
	ClusterTopicEnable                 bool
	BrokerTopicEnable                  bool
	TraceTopicEnable                   bool
	MsgTraceTopicName                  string
	TraceOn                            bool
	ReviveQueueNum                     int
	TimerWheelEnable                   bool
	ValidateSystemTopicWhenUpdateTopic bool
	EnableMixedMessageType             bool
	EnableCreateSysGroup               bool

	MaxMessageSize                  int
	MessageDelayLevel               []time.Duration
	StartAcceptSendRequestTimeStamp int64 // Unix milliseconds

	RejectTransactionMessage bool
	TransactionTimeOut       time.Duration
	TransactionCheckInterval time.Duration
	TransactionCheckMax      int
	StoreReplyMessageEnable  bool
	UseServerSideResetOffset bool
	EnableShutdownGracefully bool
	ShutdownWaitTime         time.Duration // shutdownWaitTimeSeconds

	StorePathRootDir            string
	StorePathCommitLog          string
	ReadOnlyCommitLogStorePaths string
	MappedFileSizeCommitLog     int64
	MappedFileSizeConsumeQueue  int64 // a multiple of the entry size
	MessageIndexEnable          bool
	MaxHashSlotNum              int
	MaxIndexNum                 int
	FlushDiskType               FlushDiskType
	FlushIntervalCommitLog      time.Duration
	SyncFlushTimeout            time.Duration
	FlushConsumerOffsetInterval time.Duration

	AccessMessageInMemoryMaxRatio     int
	MaxTransferCountOnMessageInMemory int
	MaxTransferBytesOnMessageInMemory int
	MaxTransferCountOnMessageInDisk   int
	MaxTransferBytesOnMessageInDisk   int
	LongPollingEnable                 bool
	ShortPollingTimeMills             time.Duration
	NotifyConsumerIDsChangedEnable    bool
	LitePullMessageEnable             bool
	DefaultQueryMaxNum                int
	MaxMsgsNumBatch                   int
	RejectPullConsumerEnable          bool
	ChannelExpiredTimeout             time.Duration

	RegisterNameServerPeriod   time.Duration
	RegisterBrokerTimeoutMills time.Duration
	CompressedRegister         bool
	ForceRegister              bool
	MaxIdle                    time.Duration // serverChannelMaxIdleTimeSeconds; 0 means no limit

	Timers
	Pop
	Filters
	Retention
	Replication
	Access
	Network
	Metrics

	// These come from the environment, not from keys.
	Codec        protocol.Codec
	MaxFrame     int
	Zone         string
	LockLifetime time.Duration

	// ConfigFile is where remote changes are saved: the file that was read, if any.
	ConfigFile string

	defaultCheckInterval bool // no source gives transactionCheckInterval
}

// Sizes in the store's files, in bytes.
const (
	queueEntrySize  = 20
	indexHeaderSize = 40
	indexSlotSize   = 4
	indexEntrySize  = 20
)

// NewBroker returns the defaults changed by settings, for a broker inside
// another program. It reads no environment, and an unknown key is an error.
func NewBroker(settings map[string]string) (*Broker, error) {
	b, _, err := LoadBroker(Sources{Settings: settings})
	return b, err
}

// LoadBroker reads a broker's settings from src. The report is never nil.
func LoadBroker(src Sources) (*Broker, *Report, error) {
	b, l := loadBroker(src)
	if err := l.finish(); err != nil {
		return nil, &l.report, err
	}
	return b, &l.report, nil
}

func loadBroker(src Sources) (*Broker, *loader) {
	b := &Broker{ConfigFile: src.File}
	l := newLoader(b.keys(), src)
	l.forBroker = true
	b.BrokerName = hostName()
	b.BrokerIP1 = localAddress()
	b.BrokerIP2 = b.BrokerIP1
	b.StorePathRootDir = l.underHome("store")
	b.Codec, b.MaxFrame = l.wire()
	b.LockLifetime = time.Minute
	l.option(longMillis(&b.LockLifetime, 1), "rocketmq.broker.rebalance.lockMaxLiveTime", "")
	l.option(optionalText(&b.Zone), "rocketmq.zone", "ROCKETMQ_ZONE")

	b.defaultNetwork(l)

	if len(src.ProxyNamesrvAddr) > 0 {
		l.apply("the proxy's settings", "namesrvAddr", strings.Join(src.ProxyNamesrvAddr, ";"))
	}
	l.applyFile(src.File)
	if src.NamesrvAddr != "" {
		l.apply("-n", "namesrvAddr", src.NamesrvAddr)
	}
	l.applyMap(src.Settings)
	b.resolve(l)
	b.resolveMetrics(l)
	b.resolveAccess(l)
	b.resolveNetwork(l)
	b.defaultCheckInterval = l.unset("transactionCheckInterval")
	b.noteSaferDefaults(l)
	return b, l
}

// resolve works out the settings that depend on others.
func (b *Broker) resolve(l *loader) {
	b.resolveReplication(l)
	if b.ListenPort == 1 || b.ListenPort == 2 {
		l.fail(l.where("listenPort"), "listenPort=%d leaves no room for the fast port, which is 2 lower", b.ListenPort)
	}
	if b.HAListenPort == 0 && b.ListenPort != 0 {
		b.HAListenPort = b.ListenPort + 1
	}
	if b.StorePathRootDir == "" && l.where("storePathRootDir") == "" {
		l.fail("", "this account has no home directory: set storePathRootDir")
	}
	b.StorePathCommitLog = commitLogPath(b.StorePathRootDir, b.StorePathCommitLog)
	b.resolveRetention(l)
	b.MappedFileSizeConsumeQueue = wholeQueueEntries(b.MappedFileSizeConsumeQueue)
	if indexHeaderSize+int64(b.MaxHashSlotNum)*indexSlotSize+int64(b.MaxIndexNum)*indexEntrySize > math.MaxInt32 {
		l.fail(cmp.Or(l.where("maxIndexNum"), l.where("maxHashSlotNum")),
			"maxHashSlotNum=%d and maxIndexNum=%d make an index file of 2 GiB or more", b.MaxHashSlotNum, b.MaxIndexNum)
	}
}

func commitLogPath(root, set string) string { return cmp.Or(set, filepath.Join(root, "commitlog")) }

func wholeQueueEntries(size int64) int64 {
	return (size + queueEntrySize - 1) / queueEntrySize * queueEntrySize
}

// Text returns the effective settings as key=value lines that Java can read.
func (b *Broker) Text() string { return b.keys().text(true, everyKey) }

// Listing is Text for people: it leaves non-ASCII text readable, and can keep to
// the important settings.
func (b *Broker) Listing(importantOnly bool) string {
	return b.keys().text(false, func(k key) bool { return k.important || !importantOnly })
}
