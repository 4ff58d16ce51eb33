package remotingapi

import (
	"github.com/goddard-mq/goddard/broker/internal/core"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// notServed refuses a request, by the name of its feature if Java has one for it.
func notServed(req *protocol.Frame) *protocol.Frame {
	var feature string
	switch req.Code {
	case protocol.UpdateAndCreateStaticTopic:
		feature = "static topics"
	case protocol.CheckRocksDBCQWriteProgress, protocol.ExportRocksDBConfigToJSON, protocol.SwitchTimerEngine, protocol.PopRollback:
		feature = "RocksDB storage"
	case protocol.UpdateColdDataFlowCtrConfig, protocol.RemoveColdDataFlowCtrConfig, protocol.GetColdDataFlowCtrInfo, protocol.SetCommitLogReadMode:
		feature = "cold-data control"
	case protocol.ResetMasterFlushOffset:
		feature = "syncMasterFlushOffsetWhenStartup"
	case protocol.AddBroker, protocol.RemoveBroker:
		feature = "broker containers"
	case protocol.PopLiteMessage, protocol.LiteSubscriptionCtl, protocol.AckLiteMessage, protocol.GetBrokerLiteInfo, protocol.GetParentTopicInfo,
		protocol.GetLiteTopicInfo, protocol.GetLiteClientInfo, protocol.GetLiteGroupInfo, protocol.TriggerLiteDispatch:
		feature = "lite topics"
	default:
		return remoting.NotSupported(req)
	}
	return protocol.ErrorResponse(core.Unsupported(feature))
}
