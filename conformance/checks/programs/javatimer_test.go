//go:build unix && conformance

package programs_test

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/oracle/oracletest"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// The store goes from Goddard to Java and back, each time with timers that have
// been delivered, that wait, that must roll and that have been recalled.
func TestTimersAreHandedToJavaAndBack(t *testing.T) {
	t.Parallel()
	for name, clean := range map[string]bool{"stopped": true, "killed": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := oracletest.NewNode(t, nowhere(t))
			maps.Copy(n.Settings, oracle.Settings{"recallMessageEnable": "true", "timerRollWindowSlot": "12", "mappedFileSizeTimerLog": "1024", "timerFlushIntervalMs": "1000"})
			c := &timerClient{t: t, addr: n.Addr(), due: map[string]time.Time{}}
			var handedOver time.Time
			for turn, server := range []oracle.Server{ours, reference(t, oracle.Reference5), ours} {
				process := oracletest.Start(t, server.Broker(n))
				c.remote = remoting.NewClient(remoting.Config{}, nil)
				if turn < 2 {
					c.send(fmt.Sprint(turn, " delivered"), 2*time.Second)
				}
				times, last := c.await()
				assert.True(t, last.After(handedOver), "%s was left nothing to deliver", server.Name())
				for text, count := range times {
					assert.True(t, count == 1 || (!clean && text[2:] != "delivered"), "%q came %d times", text, count)
				}
				if turn == 2 {
					require.NoError(t, c.remote.Close())
					return
				}
				// Java 5 takes half a minute to stop, and may take as long to start. It
				// forgets the recall of a message that rolls after its time.
				const far = 70 * time.Second
				for i := range 25 {
					c.send(fmt.Sprint(turn, " waits ", i), time.Duration(5+i%5)*time.Second)
				}
				c.send(fmt.Sprint(turn, " rolls"), far)
				c.recall(fmt.Sprint(turn, " recalled, near"), 8*time.Second)
				c.recall(fmt.Sprint(turn, " recalled, far"), far-2*time.Second)
				time.Sleep(1500 * time.Millisecond) // so that a save has some of them
				c.send(fmt.Sprint(turn, " last"), 5*time.Second)
				if _ = c.remote.Close(); clean {
					require.NoError(t, process.Stop(t.Context()))
				}
				process.Kill()
				handedOver = time.Now()
			}
		})
	}
}

type timerClient struct {
	t      *testing.T
	addr   string
	remote *remoting.Client
	due    map[string]time.Time // by body
}

func (c *timerClient) call(code protocol.Code, fields protocol.Fields, body string) *protocol.Frame {
	resp, err := c.remote.Call(c.t.Context(), c.addr, protocol.NewRequest(code, fields, []byte(body)))
	require.NoError(c.t, err)
	return resp
}

func (c *timerClient) send(text string, wait time.Duration) (handle string) {
	c.due[text] = time.Now().Add(wait).Truncate(time.Millisecond)
	h := header.Send{Topic: []byte("t"), DefaultTopic: []byte("TBW102"), DefaultQueues: 1}
	h.Properties = message.AppendProperty(nil, message.PropTimerDelayMs, fmt.Sprint(wait.Milliseconds()))
	resp := c.call(protocol.SendMessageV2, h.Fields(protocol.SendMessageV2).With("a", "p"), text)
	require.NoError(c.t, resp.Err())
	return resp.Fields.Get("recallHandle")
}

func (c *timerClient) recall(text string, wait time.Duration) {
	h := header.Recall{ProducerGroup: "p", Topic: "t", Handle: c.send(text, wait)}
	require.NoError(c.t, c.call(protocol.RecallMessage, header.Encode(&h), "").Err())
	delete(c.due, text)
}

// await returns how often each message has come, and when the last one that was
// handed over did. It first lets all arrive, and the broker save that.
func (c *timerClient) await() (times map[string]int, last time.Time) {
	read := func() bool {
		times = map[string]int{}
		for h := (header.Pull{Group: "g", Topic: "t", MaxCount: 32, Subscription: "*", SysFlag: header.PullSubscribes}); ; {
			records, err := message.DecodeAll(c.call(protocol.PullMessage, header.Encode(&h), "").Body)
			require.NoError(c.t, err)
			if len(records) == 0 {
				return len(times) == len(c.due)
			}
			for _, record := range records {
				text, at := string(record.Body), time.UnixMilli(record.StoreTime)
				require.NotZero(c.t, c.due[text], "%q came", text)
				require.False(c.t, at.Before(c.due[text]), "%q is early", text)
				if times[text]++; text[2:] != "delivered" || last.IsZero() {
					last = at
				}
			}
			h.QueueOffset += int64(len(records))
		}
	}
	for deadline := time.Now().Add(2 * time.Minute); !read(); time.Sleep(500 * time.Millisecond) {
		require.True(c.t, time.Now().Before(deadline), "of %d, only these came: %v", len(c.due), times)
	}
	time.Sleep(4 * time.Second)
	read()
	return times, last
}
