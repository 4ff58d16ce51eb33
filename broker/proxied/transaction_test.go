package proxied

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	pb "github.com/goddard-mq/goddard/protocol/messaging"
)

func (s *sdk) end(topic, messageID, transactionID string, resolution pb.TransactionResolution, source pb.TransactionSource) *pb.Status {
	req := &pb.EndTransactionRequest{Topic: named(topic), MessageId: messageID, TransactionId: transactionID, Resolution: resolution, Source: source}
	return call[pb.EndTransactionResponse](s, "EndTransaction", req).Status
}

func (s *sdk) commit(topic string, receipt *pb.SendResultEntry) *pb.Status {
	return s.end(topic, receipt.MessageId, receipt.TransactionId, pb.TransactionResolution_COMMIT, pb.TransactionSource_SOURCE_CLIENT)
}

func TestATransactionEndsOnAnyProxy(t *testing.T) {
	inBothModes(t, setup{brokers: 2}, func(t *testing.T, c *cluster) {
		c.createTopic("T", "TRANSACTION")
		c.createTopic("Other", "TRANSACTION")
		s, elsewhere := c.newSDK(), c.sdkAt(c.addProxy().at(8081))
		r := s.simple("G", "T")
		first, second, third, dropped := s.send("T", "another proxy", half), s.send("T", "a restart", half), s.send("T", "Java's id", half), s.send("T", "rolled back", half)
		require.Empty(t, r.receive(time.Second))

		require.NotEqual(t, pb.Code_OK, s.commit("Other", first).Code)
		requireCode(t, pb.Code_OK, elsewhere.commit("T", first))
		requireCode(t, pb.Code_PRECONDITION_FAILED, s.commit("T", first), "ended already")
		c.stop(c.front)
		c.boot(c.front)
		requireCode(t, pb.Code_OK, s.commit("T", second))
		requireCode(t, pb.Code_OK, s.commit("T", &pb.SendResultEntry{MessageId: third.MessageId, TransactionId: third.MessageId}))
		requireCode(t, pb.Code_OK, s.end("T", dropped.MessageId, dropped.TransactionId, pb.TransactionResolution_ROLLBACK, pb.TransactionSource_SOURCE_CLIENT))
		requireCode(t, pb.Code_INVALID_TRANSACTION_ID, s.commit("T", &pb.SendResultEntry{TransactionId: "ABCD"}))
		require.ElementsMatch(t, []string{"another proxy", "a restart", "Java's id"}, r.drain(3*time.Second))
	})
}

func TestACheckBackReachesAProducerOfTheTopic(t *testing.T) {
	inBothModes(t, setup{}, func(t *testing.T, c *cluster) {
		origin := c.newSDK()
		receipt := origin.send("T", "orphan", half)
		origin.vanish()

		// This one lists no topic, as after a restart, and is known by its send.
		heir := c.newSDK()
		stream := heir.openTelemetry()
		time.Sleep(time.Second)
		requireCode(t, pb.Code_OK, heir.commit("T", heir.send("T", "own", half)))
		check := stream.next().GetRecoverOrphanedTransactionCommand()
		require.Equal(t, []string{"orphan", "T", receipt.MessageId}, []string{string(check.Message.Body), check.Message.Topic.Name, check.Message.SystemProperties.MessageId})
		for range 2 { // the second answer finds it ended
			requireCode(t, pb.Code_OK, heir.end("T", receipt.MessageId, check.TransactionId, pb.TransactionResolution_COMMIT, pb.TransactionSource_SOURCE_SERVER_CHECK))
		}
		require.ElementsMatch(t, []string{"own", "orphan"}, heir.simple("G", "T").drain(3*time.Second))
	})
}
