package protocol

// Response codes. 4.x gave 209 to 211 to failed ACL updates; these are the names of 5.x.
const (
	RPCTimeOut                           Code = -1006
	RPCSendToChannelFailed               Code = -1004
	RPCAddrIsNull                        Code = -1002
	RPCUnknown                           Code = -1000
	Success                              Code = 0
	SystemError                          Code = 1
	SystemBusy                           Code = 2
	RequestCodeNotSupported              Code = 3
	TransactionFailed                    Code = 4
	FlushDiskTimeout                     Code = 10
	SlaveNotAvailable                    Code = 11
	FlushSlaveTimeout                    Code = 12
	MessageIllegal                       Code = 13
	ServiceNotAvailable                  Code = 14
	VersionNotSupported                  Code = 15
	NoPermission                         Code = 16
	TopicNotExist                        Code = 17
	TopicExistAlready                    Code = 18
	PullNotFound                         Code = 19
	PullRetryImmediately                 Code = 20
	PullOffsetMoved                      Code = 21
	QueryNotFound                        Code = 22
	SubscriptionParseFailed              Code = 23
	SubscriptionNotExist                 Code = 24
	SubscriptionNotLatest                Code = 25
	SubscriptionGroupNotExist            Code = 26
	FilterDataNotExist                   Code = 27
	FilterDataNotLatest                  Code = 28
	InvalidParameter                     Code = 29
	TransactionShouldCommit              Code = 200
	TransactionShouldRollback            Code = 201
	TransactionStateUnknown              Code = 202
	TransactionStateGroupWrong           Code = 203
	NoBuyerID                            Code = 204
	NotInCurrentUnit                     Code = 205
	ConsumerNotOnline                    Code = 206
	ConsumeMsgTimeout                    Code = 207
	NoMessage                            Code = 208
	PollingFull                          Code = 209
	PollingTimeout                       Code = 210
	BrokerNotExist                       Code = 211
	BrokerDispatchNotComplete            Code = 212
	BroadcastConsumption                 Code = 213
	FlowControl                          Code = 215
	NotLeaderForQueue                    Code = 501
	IllegalOperation                     Code = 604
	GoAway                               Code = 1500
	ControllerFencedMasterEpoch          Code = 2000
	ControllerFencedSyncStateSetEpoch    Code = 2001
	ControllerInvalidMaster              Code = 2002
	ControllerInvalidReplicas            Code = 2003
	ControllerMasterNotAvailable         Code = 2004
	ControllerInvalidRequest             Code = 2005
	ControllerBrokerNotAlive             Code = 2006
	ControllerNotLeader                  Code = 2007
	ControllerBrokerMetadataNotExist     Code = 2008
	ControllerInvalidCleanBrokerMetadata Code = 2009
	ControllerBrokerNeedToBeRegistered   Code = 2010
	ControllerMasterStillExist           Code = 2011
	ControllerElectMasterFailed          Code = 2012
	ControllerAlterSyncStateSetFailed    Code = 2013
	ControllerBrokerIDInvalid            Code = 2014
	ControllerJraftInternalError         Code = 2015
	ControllerBrokerLiveInfoNotExists    Code = 2016
	LMQQuotaExceeded                     Code = 2017
	LiteSubscriptionQuotaExceeded        Code = 2018
	UserNotExist                         Code = 3001
	PolicyNotExist                       Code = 3002
)

var responseNames = map[Code]string{
	RPCTimeOut:                           "RPC_TIME_OUT",
	RPCSendToChannelFailed:               "RPC_SEND_TO_CHANNEL_FAILED",
	RPCAddrIsNull:                        "RPC_ADDR_IS_NULL",
	RPCUnknown:                           "RPC_UNKNOWN",
	Success:                              "SUCCESS",
	SystemError:                          "SYSTEM_ERROR",
	SystemBusy:                           "SYSTEM_BUSY",
	RequestCodeNotSupported:              "REQUEST_CODE_NOT_SUPPORTED",
	TransactionFailed:                    "TRANSACTION_FAILED",
	FlushDiskTimeout:                     "FLUSH_DISK_TIMEOUT",
	SlaveNotAvailable:                    "SLAVE_NOT_AVAILABLE",
	FlushSlaveTimeout:                    "FLUSH_SLAVE_TIMEOUT",
	MessageIllegal:                       "MESSAGE_ILLEGAL",
	ServiceNotAvailable:                  "SERVICE_NOT_AVAILABLE",
	VersionNotSupported:                  "VERSION_NOT_SUPPORTED",
	NoPermission:                         "NO_PERMISSION",
	TopicNotExist:                        "TOPIC_NOT_EXIST",
	TopicExistAlready:                    "TOPIC_EXIST_ALREADY",
	PullNotFound:                         "PULL_NOT_FOUND",
	PullRetryImmediately:                 "PULL_RETRY_IMMEDIATELY",
	PullOffsetMoved:                      "PULL_OFFSET_MOVED",
	QueryNotFound:                        "QUERY_NOT_FOUND",
	SubscriptionParseFailed:              "SUBSCRIPTION_PARSE_FAILED",
	SubscriptionNotExist:                 "SUBSCRIPTION_NOT_EXIST",
	SubscriptionNotLatest:                "SUBSCRIPTION_NOT_LATEST",
	SubscriptionGroupNotExist:            "SUBSCRIPTION_GROUP_NOT_EXIST",
	FilterDataNotExist:                   "FILTER_DATA_NOT_EXIST",
	FilterDataNotLatest:                  "FILTER_DATA_NOT_LATEST",
	InvalidParameter:                     "INVALID_PARAMETER",
	TransactionShouldCommit:              "TRANSACTION_SHOULD_COMMIT",
	TransactionShouldRollback:            "TRANSACTION_SHOULD_ROLLBACK",
	TransactionStateUnknown:              "TRANSACTION_STATE_UNKNOW",
	TransactionStateGroupWrong:           "TRANSACTION_STATE_GROUP_WRONG",
	NoBuyerID:                            "NO_BUYER_ID",
	NotInCurrentUnit:                     "NOT_IN_CURRENT_UNIT",
	ConsumerNotOnline:                    "CONSUMER_NOT_ONLINE",
	ConsumeMsgTimeout:                    "CONSUME_MSG_TIMEOUT",
	NoMessage:                            "NO_MESSAGE",
	PollingFull:                          "POLLING_FULL",
	PollingTimeout:                       "POLLING_TIMEOUT",
	BrokerNotExist:                       "BROKER_NOT_EXIST",
	BrokerDispatchNotComplete:            "BROKER_DISPATCH_NOT_COMPLETE",
	BroadcastConsumption:                 "BROADCAST_CONSUMPTION",
	FlowControl:                          "FLOW_CONTROL",
	NotLeaderForQueue:                    "NOT_LEADER_FOR_QUEUE",
	IllegalOperation:                     "ILLEGAL_OPERATION",
	GoAway:                               "GO_AWAY",
	ControllerFencedMasterEpoch:          "CONTROLLER_FENCED_MASTER_EPOCH",
	ControllerFencedSyncStateSetEpoch:    "CONTROLLER_FENCED_SYNC_STATE_SET_EPOCH",
	ControllerInvalidMaster:              "CONTROLLER_INVALID_MASTER",
	ControllerInvalidReplicas:            "CONTROLLER_INVALID_REPLICAS",
	ControllerMasterNotAvailable:         "CONTROLLER_MASTER_NOT_AVAILABLE",
	ControllerInvalidRequest:             "CONTROLLER_INVALID_REQUEST",
	ControllerBrokerNotAlive:             "CONTROLLER_BROKER_NOT_ALIVE",
	ControllerNotLeader:                  "CONTROLLER_NOT_LEADER",
	ControllerBrokerMetadataNotExist:     "CONTROLLER_BROKER_METADATA_NOT_EXIST",
	ControllerInvalidCleanBrokerMetadata: "CONTROLLER_INVALID_CLEAN_BROKER_METADATA",
	ControllerBrokerNeedToBeRegistered:   "CONTROLLER_BROKER_NEED_TO_BE_REGISTERED",
	ControllerMasterStillExist:           "CONTROLLER_MASTER_STILL_EXIST",
	ControllerElectMasterFailed:          "CONTROLLER_ELECT_MASTER_FAILED",
	ControllerAlterSyncStateSetFailed:    "CONTROLLER_ALTER_SYNC_STATE_SET_FAILED",
	ControllerBrokerIDInvalid:            "CONTROLLER_BROKER_ID_INVALID",
	ControllerJraftInternalError:         "CONTROLLER_JRAFT_INTERNAL_ERROR",
	ControllerBrokerLiveInfoNotExists:    "CONTROLLER_BROKER_LIVE_INFO_NOT_EXISTS",
	LMQQuotaExceeded:                     "LMQ_QUOTA_EXCEEDED",
	LiteSubscriptionQuotaExceeded:        "LITE_SUBSCRIPTION_QUOTA_EXCEEDED",
	UserNotExist:                         "USER_NOT_EXIST",
	PolicyNotExist:                       "POLICY_NOT_EXIST",
}
