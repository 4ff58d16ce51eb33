package remotingapi

import (
	"maps"
	"math"
	"slices"

	"github.com/goddard-mq/goddard/broker/internal/cluster"
	"github.com/goddard-mq/goddard/broker/internal/mirror"
	"github.com/goddard-mq/goddard/broker/internal/stats"
	"github.com/goddard-mq/goddard/protocol"
)

// lane is where a request runs.
type lane uint8

const (
	// gathered requests join the connection's batch of sends, or of acks.
	gathered lane = iota
	// inline requests run on the connection's goroutine, in the order sent.
	inline
	// mainInline requests are inline, and as on Java not served on the fast port.
	mainInline
	// slow requests may wait for the disk or a name server, and run in a pool.
	slow
	// mainSlow requests are slow, and not served on the fast port.
	mainSlow
	// listing and table requests are slow, and their replies may be large. Few are made at a time.
	listing
	table
)

// countedByCore stands for the processor of sends and pulls, whose work is timed where
// it is done.
const countedByCore stats.Processor = math.MaxUint8

// route is a row of the dispatch table.
type route struct {
	serve handler
	lane  lane
	// processor is the thread pool of Java's in whose figures the request shows.
	processor stats.Processor
}

func (a *API) dispatchTable() map[protocol.Code]route {
	admin := func(serve handler) route { return route{serve, slow, stats.ForAdmin} }
	lists := func(size lane, serve handler) route { return route{serve, size, stats.ForAdmin} }
	return map[protocol.Code]route{
		// send.go, reply.go, retry.go, recall.go and transaction.go
		protocol.SendMessage:            {a.send, gathered, countedByCore},
		protocol.SendMessageV2:          {a.send, gathered, countedByCore},
		protocol.SendBatchMessage:       {a.send, gathered, countedByCore},
		protocol.SendReplyMessage:       {a.sendReply, inline, stats.ForReplies},
		protocol.SendReplyMessageV2:     {a.sendReply, inline, stats.ForReplies},
		protocol.ConsumerSendMsgBack:    {headed(a.sendBack), slow, stats.ForSends},
		protocol.RecallMessage:          {headed(a.recall), slow, stats.ForSends},
		protocol.EndTransaction:         {headed(a.endTransaction), inline, stats.ForTransactions},
		protocol.ResumeCheckHalfMessage: admin(headed(a.resumeCheck)),

		// pull.go
		protocol.PullMessage:     {a.pull, mainInline, countedByCore},
		protocol.LitePullMessage: {a.pull, mainInline, countedByCore},

		// pop.go and ack.go
		protocol.PopMessage:                 {headed(a.pop), mainSlow, stats.ForPulls},
		protocol.PeekMessage:                {headed(a.peek), mainSlow, stats.ForPulls},
		protocol.Notification:               {headed(a.notification), mainSlow, stats.ForPulls},
		protocol.PollingInfo:                {headed(a.pollingInfo), mainSlow, stats.ForPulls},
		protocol.QueryAssignment:            admin(bodied(a.assign)),
		protocol.SetMessageRequestMode:      admin(bodied(a.setMode)),
		protocol.GetAllMessageRequestMode:   lists(table, a.allModes),
		protocol.AckMessage:                 {headed(a.ack), gathered, stats.ForAcks},
		protocol.BatchAckMessage:            {a.batchAck, slow, stats.ForAcks},
		protocol.ChangeMessageInvisibleTime: {headed(a.changeInvisibility), slow, stats.ForAcks},

		// message.go
		protocol.QueryMessage:            {headed(a.queryMessage), slow, stats.ForQueries},
		protocol.ViewMessageByID:         {headed(a.viewMessage), slow, stats.ForQueries},
		protocol.GetMinOffset:            {headed(a.minOffset), inline, stats.ForAdmin},
		protocol.GetMaxOffset:            {headed(a.maxOffset), inline, stats.ForAdmin},
		protocol.SearchOffsetByTimestamp: admin(headed(a.searchOffset)),
		protocol.GetEarliestMsgStoreTime: admin(headed(a.earliestTime)),
		protocol.QueryConsumeQueue:       lists(table, headed(a.queueEntries)),

		// offset.go
		protocol.QueryConsumerOffset:       {prepared(headed(a.consumerOffset)), slow, stats.ForConsumers},
		protocol.UpdateConsumerOffset:      {prepared(headed(a.commitOffset)), inline, stats.ForConsumers},
		protocol.InvokeBrokerToResetOffset: admin(headed(a.resetOffset)),
		protocol.CloneGroupOffset:          admin(headed(a.cloneOffsets)),
		protocol.GetConsumeStats:           lists(listing, headed(a.consumeStats)),
		protocol.GetBrokerConsumeStats:     lists(table, headed(a.allConsumeStats)),
		protocol.QueryTopicConsumeByWho:    lists(listing, headed(a.groupsOfTopic)),
		protocol.QueryTopicsByConsumer:     lists(listing, headed(a.topicsOfGroup)),
		protocol.QueryConsumeTimeSpan:      lists(listing, headed(a.timeSpans)),
		protocol.QueryCorrectionOffset:     lists(listing, headed(a.correctionOffsets)),

		// client.go and askmember.go
		protocol.Heartbeat:                       {bodied(a.heartbeat), inline, stats.ForHeartbeats},
		protocol.UnregisterClient:                {prepared(headed(a.unregister)), inline, stats.ForClients},
		protocol.CheckClientConfig:               {bodied(a.checkClient), inline, stats.ForClients},
		protocol.GetConsumerListByGroup:          {prepared(headed(a.consumerList)), inline, stats.ForConsumers},
		protocol.LockBatchMQ:                     {bodied(a.lock), inline, stats.ForAdmin},
		protocol.UnlockBatchMQ:                   {bodied(a.unlock), inline, stats.ForAdmin},
		protocol.GetConsumerConnectionList:       lists(listing, headed(a.consumerConnections)),
		protocol.GetProducerConnectionList:       lists(listing, headed(a.producerConnections)),
		protocol.GetAllProducerInfo:              lists(table, a.allProducers),
		protocol.QuerySubscriptionByConsumer:     admin(headed(a.subscription)),
		protocol.InvokeBrokerToGetConsumerStatus: admin(headed(a.askOffsets)),
		protocol.GetConsumerRunningInfo:          admin(headed(a.askRunningInfo)),
		protocol.ConsumeMessageDirectly:          admin(headed(a.askToConsume)),

		// topic.go
		protocol.UpdateAndCreateTopic:         admin(headed(a.putTopic)),
		protocol.UpdateAndCreateTopicList:     admin(bodied(a.putTopics)),
		protocol.DeleteTopicInBroker:          admin(headed(a.deleteTopic)),
		protocol.GetTopicConfig:               {headed(a.getTopic), inline, stats.ForAdmin},
		protocol.GetAllTopicConfig:            lists(table, headed(a.allTopics)),
		protocol.GetSystemTopicListFromBroker: admin(a.systemTopics),
		protocol.GetTopicStatsInfo:            lists(listing, headed(a.topicStats)),

		// group.go
		protocol.UpdateAndCreateSubscriptionGroup:     admin(bodied(a.putGroup)),
		protocol.UpdateAndCreateSubscriptionGroupList: admin(bodied(a.putGroups)),
		protocol.DeleteSubscriptionGroup:              admin(headed(a.deleteGroup)),
		protocol.GetSubscriptionGroupConfig:           admin(headed(a.getGroup)),
		protocol.GetAllSubscriptionGroupConfig:        lists(table, headed(a.allGroups)),
		protocol.UpdateAndGetGroupForbidden:           admin(headed(a.forbid)),

		// broker.go
		protocol.GetBrokerConfig:          admin(a.settings),
		protocol.UpdateBrokerConfig:       admin(a.changeSettings),
		protocol.GetBrokerRuntimeInfo:     admin(a.runtimeInfo),
		protocol.ViewBrokerStatsData:      admin(headed(a.statistic)),
		protocol.DeleteExpiredCommitLog:   admin(a.deleteExpiredLog),
		protocol.CleanExpiredConsumeQueue: admin(a.deleteExpiredQueues),
		protocol.CleanUnusedTopic:         admin(a.deleteUnusedQueues),

		// access.go
		protocol.UpdateAndCreateACLConfig:     admin(failingWith(putAccountFailed, headed(a.putAccount))),
		protocol.DeleteACLConfig:              admin(failingWith(deleteAccountFailed, headed(a.deleteAccount))),
		protocol.GetBrokerClusterACLInfo:      admin(a.accountVersions),
		protocol.UpdateGlobalWhiteAddrsConfig: admin(failingWith(whiteListFailed, headed(a.setWhiteList))),
		protocol.GetBrokerClusterACLConfig:    lists(table, a.allAccounts),
		protocol.AuthCreateUser:               admin(headed(a.putUser)),
		protocol.AuthUpdateUser:               admin(headed(a.putUser)),
		protocol.AuthDeleteUser:               admin(headed(a.deleteUser)),
		protocol.AuthGetUser:                  admin(headed(a.getUser)),
		protocol.AuthListUser:                 lists(table, headed(a.listUsers)),
		protocol.AuthCreateACL:                admin(headed(a.grant)),
		protocol.AuthUpdateACL:                admin(headed(a.grant)),
		protocol.AuthDeleteACL:                admin(headed(a.revoke)),
		protocol.AuthGetACL:                   admin(headed(a.getPolicies)),
		protocol.AuthListACL:                  lists(table, headed(a.listPolicies)),

		// replica.go
		protocol.GetAllConsumerOffset:    lists(table, a.allOffsets),
		protocol.GetAllDelayOffset:       admin(a.delayOffsets),
		protocol.GetTimerCheckPoint:      admin(a.timerCheckpoint),
		protocol.GetTimerMetrics:         lists(table, a.timerMetrics),
		protocol.NotifyMinBrokerIDChange: admin(headed(a.lowestIDChanged)),
		protocol.ExchangeBrokerHAInfo:    admin(headed(a.exchangeAddresses)),
		protocol.GetBrokerHAStatus:       admin(a.haStatus),
		protocol.GetBrokerEpochCache:     admin(a.epochCache),
		protocol.NotifyBrokerRoleChanged: admin(headed(a.roleChanged)),
		mirror.GetDeletions:              admin(bodied(a.listDeletions)),
		cluster.CopyProgress:             admin(a.copyProgress),
		mirror.GetChanges:                admin(bodied(a.pollChanges)),
	}
}

// Codes lists those of Java's request codes that a broker serves, in order.
func Codes() []protocol.Code {
	routes := new(API).dispatchTable()
	delete(routes, mirror.GetDeletions)
	delete(routes, mirror.GetChanges)
	delete(routes, cluster.CopyProgress)
	return slices.Sorted(maps.Keys(routes))
}
