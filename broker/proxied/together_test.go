package proxied

// Calls that arrive together, which the local broker stores with one write.

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pb "github.com/goddard-mq/goddard/protocol/messaging"
)

func TestCallsThatArriveTogetherGetTheirOwnResults(t *testing.T) {
	inBothModes(t, setup{settings: keys{"maxMessageSize": "2048"}}, func(t *testing.T, c *cluster) {
		const count, refusedEvery = 200, 5
		c.createTopic("T", "")
		s := c.newSDK()
		var mu sync.Mutex
		var calls sync.WaitGroup
		offsets := map[string]int64{}
		for i := range count {
			m, want := s.message("T", fmt.Sprint(i)), pb.Code_OK
			if i%refusedEvery == 0 {
				m.Body, want = []byte(strings.Repeat("x", 2049)), pb.Code_BAD_REQUEST
			}
			calls.Go(func() {
				resp := s.trySend(m)
				if assert.Equal(t, want, resp.Status.Code, resp.Status.Message) && want == pb.Code_OK {
					mu.Lock()
					defer mu.Unlock()
					offsets[string(m.Body)] = resp.Entries[0].Offset
				}
			})
		}
		calls.Wait()

		r := s.simple("G", "T")
		var received []*pb.Message
		for some := r.receive(time.Second); len(some) > 0; some = r.receive(0) {
			received = append(received, some...)
		}
		require.Len(t, received, count-count/refusedEvery)
		var left []string
		for i, m := range received {
			assert.Equal(t, offsets[string(m.Body)], m.SystemProperties.GetQueueOffset())
			if i%3 == 0 {
				left = append(left, string(m.Body))
			} else {
				calls.Go(func() { assert.Equal(t, pb.Code_OK, r.ack(handleOf(m)).Code) })
			}
		}
		calls.Wait()
		assert.Equal(t, slices.Sorted(slices.Values(left)), slices.Sorted(slices.Values(r.drain(time.Minute))))
	})
}
