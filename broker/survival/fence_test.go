package survival

import (
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

// A master that waits for no slave is cut off from the other servers, while a producer and a
// consumer that never refresh their routes go on using it.
func TestMasterThatIsCutOffStopsAcknowledgingAndShowsNothingThatItWillLose(t *testing.T) {
	dir := storeDir(t)
	synctest.Test(t, func(t *testing.T) {
		m := mode{brokers: 2, settings: keys{"enableControllerMode": "true", "allAckInSyncStateSet": "false"}}
		c := startCluster(t, m, dir, slog.New(slog.DiscardHandler))
		old, next := c.master.addr, c.slaves[0].addr
		send := func(addr, text string) error {
			h := header.Send{Topic: []byte(topic), DefaultTopic: []byte("TBW102")}
			_, err := c.call(addr, protocol.NewRequest(protocol.SendMessageV2, h.Fields(protocol.SendMessageV2), []byte(text)))
			return err
		}
		// The consumer keeps its offset in memory, and commits it with each pull.
		var read []string
		pull := header.Pull{Group: "g", Topic: topic, MaxCount: 32, SysFlag: header.PullSubscribes | header.PullCommits, Subscription: "*"}
		consume := func(addr string) {
			resp, err := c.ask(addr, protocol.PullMessage, &pull)
			require.NotNil(t, resp, err)
			require.Contains(t, []protocol.Code{protocol.Success, protocol.PullNotFound}, resp.Code, "it never needs to be sent back")
			records, err := message.DecodeAll(resp.Body)
			require.NoError(t, err)
			for _, r := range records {
				read = append(read, string(r.Body))
				pull.QueueOffset, pull.CommitOffset = r.QueueOffset+1, r.QueueOffset+1
			}
		}
		require.NoError(t, send(old, "before"))
		time.Sleep(time.Second)

		c.cutOff(c.servers()[1:])
		acknowledged := 0
		for end := time.Now().Add(time.Minute); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
			if send(old, "doomed") == nil {
				acknowledged++
				require.Equal(t, old, c.routedMaster(), "SEND_OK from a master that has been replaced")
			}
			consume(old)
		}
		assert.Positive(t, acknowledged, "it waits for no slave while its lease lasts")
		assert.ErrorContains(t, send(old, "refused"), "SERVICE_NOT_AVAILABLE")
		require.Equal(t, next, c.routedMaster())

		want := []string{"before"}
		for i := range 2 * acknowledged {
			want = append(want, fmt.Sprint("after ", i))
			require.NoError(t, send(next, want[i+1]))
		}
		for range want {
			consume(next)
		}
		assert.Equal(t, want, read)
	})
}

func TestForwardedChangeThatWasGivenUpDoesNotArriveLater(t *testing.T) {
	dir := storeDir(t)
	synctest.Test(t, func(t *testing.T) {
		c := startCluster(t, mode{brokers: 2, settings: keys{"enableControllerMode": "true"}}, dir, slog.New(slog.DiscardHandler))
		slave := c.slaves[0]
		_, err := c.ask(slave.addr, protocol.DeleteTopicInBroker, &header.TopicName{Topic: "other"})
		require.NoError(t, err, "the slave has a connection to forward on")

		heal := c.network.Cut(slave.host, c.master.host)
		began := time.Now()
		_, err = c.ask(slave.addr, protocol.DeleteTopicInBroker, &header.TopicName{Topic: topic})
		require.Error(t, err)
		time.Sleep(time.Until(began.Add(5 * time.Second)))
		heal()
		time.Sleep(time.Minute)
		_, err = c.ask(c.master.addr, protocol.GetTopicStatsInfo, &header.TopicName{Topic: topic})
		assert.NoError(t, err)
	})
}
