package compatibility

import (
	"slices"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/report"
	"github.com/goddard-mq/goddard/protocol"
)

type codes = []protocol.Code

// JavaCodes lists the requests that a reference release serves, and is nil for
// any other release. The raw scenarios check it against the running servers.
func JavaCodes(role report.Role, version string) []protocol.Code {
	both := codes{100, 101, 102, 103, 104, 105, 106, 205, 206, 216, 219, 224, 304, 311, 312, 313, 318, 319, 322, 327}
	only4, only5 := codes{}, codes{217, 901, 904}
	if role == report.Broker {
		both = codes{
			10, 11, 12, 14, 15, 17, 21, 25, 26, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 41, 42, 43, 45, 46,
			200, 201, 202, 203, 204, 207, 208, 215, 222, 223, 300, 303, 305, 306, 307, 308, 309, 310,
			314, 315, 316, 317, 320, 321, 323, 324, 325, 328, 329,
		}
		only4 = codes{50, 51, 52, 53, 54}
		only5 = codes{
			18, 60, 61, 225, 343, 345, 351, 352, 353, 354, 355, 361, 370, 400, 401, 402, 513, 905, 906, 907, 908, 1007, 1008,
			2001, 2002, 2003, 2004, 3001, 3002, 3003, 3004, 3005, 3006, 3007, 3008, 3009, 3010, 5001,
			200050, 200051, 200052, 200053, 200054, 200055, 200056, 200070, 200071,
			200074, 200075, 200076, 200077, 200078, 200079, 200151,
		}
	}
	if role == report.Controller {
		both, only5 = nil, codes{904, 1001, 1002, 1003, 1004, 1005, 1006, 1009, 1010, 1011, 1012, 1013}
	}
	switch version {
	case oracle.Reference4:
		return slices.Concat(both, only4)
	case oracle.Reference5:
		return slices.Concat(both, only5)
	}
	return nil
}

// infallible lists the requests that a peer cannot make fail on both servers:
// they take no input, or Java takes any.
func infallible(role report.Role) codes {
	if role == report.Controller {
		return codes{protocol.ControllerGetMetadataInfo, protocol.GetControllerConfig}
	}
	if role == report.Broker {
		return codes{
			protocol.GetSystemTopicListFromBroker, protocol.GetAllProducerInfo, protocol.GetBrokerConsumeStats,
			protocol.GetAllDelayOffset, protocol.GetTimerCheckPoint, protocol.GetTimerMetrics, protocol.GetBrokerHAStatus,
			protocol.ExchangeBrokerHAInfo, protocol.CloneGroupOffset,
			protocol.CleanExpiredConsumeQueue, protocol.CleanUnusedTopic, protocol.DeleteExpiredCommitLog,
			protocol.GetBrokerRuntimeInfo, protocol.GetBrokerConfig, protocol.GetAllConsumerOffset, protocol.GetAllMessageRequestMode, protocol.UnregisterClient,
		}
	}
	return codes{
		protocol.GetBrokerClusterInfo, protocol.GetSystemTopicListFromNS, protocol.GetNamesrvConfig,
		protocol.DeleteKVConfig, protocol.UnregisterBroker, protocol.DeleteTopicInNamesrv, protocol.GetBrokerMemberGroup,
		protocol.WipeWritePermOfBroker, protocol.AddWritePermOfBroker,
	}
}
