package broker

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
)

// timed returns the reply to a pull and how long it took.
func (r *rig) timed(h *header.Pull) (*protocol.Frame, time.Duration) {
	began := time.Now()
	return r.ask(protocol.PullMessage, h, nil), time.Since(began)
}

func TestALongPollEndsWithAMessageOrItsTimeout(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		require.NoError(t, r.createTopic("t").Err())
		resp, took := r.timed(pulling("t", 0, "*"))
		assert.Equal(t, protocol.PullNotFound, resp.Code)
		assert.Equal(t, 15*time.Second, took)

		time.AfterFunc(time.Second, func() { r.do(with(sending("t", "another queue"), "e", "1")) })
		time.AfterFunc(3*time.Second, func() { r.send("t", "m") })
		resp, took = r.timed(pulling("t", 0, "*"))
		assert.Equal(t, []string{"m"}, bodies(t, resp))
		assert.Equal(t, 3*time.Second, took)
	})
}

func TestUnwantedMessagesDoNotEndALongPollAtOnce(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		require.NoError(t, r.createTopic("t").Err())
		for i, tag := range []string{"x", "y", "b", "x", "y"} {
			time.AfterFunc(time.Duration(i+1)*time.Second, func() { r.send("t", tag, "TAGS", tag) })
		}
		resp, took := r.timed(pulling("t", 0, "a || b"))
		assert.Equal(t, []string{"b"}, bodies(t, resp))
		assert.Equal(t, 3*time.Second, took)

		resp, took = r.timed(pulling("t", 3, "a || b"))
		assert.Equal(t, protocol.PullRetryImmediately, resp.Code)
		assert.Equal(t, "5", resp.Fields.Get("nextBeginOffset"))
		assert.Equal(t, time.Second+skipHold, took)
	})
}

func TestAPullCommitsOnArrivalAndNotOnWaking(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.send("t", "m")
		h := pulling("t", 1, "*")
		h.SysFlag, h.CommitOffset = h.SysFlag|header.PullCommits, 1
		time.AfterFunc(time.Second, func() {
			assert.Equal(t, "1", r.committed())
			r.commit(0)
		})
		r.timed(h)
		assert.Equal(t, "0", r.committed())
	})
}

func TestAHeldPullEndsWithItsConnectionOrTheBroker(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		require.NoError(t, r.createTopic("t").Err())
		leaver := r.dial(r.Addr())
		require.NoError(t, leaver.conn.Notify(protocol.NewRequest(protocol.PullMessage, header.Encode(pulling("t", 0, "*")), nil)))
		synctest.Wait()
		require.NoError(t, leaver.conn.Close())

		time.AfterFunc(time.Second, func() { assert.NoError(t, r.Close()) })
		resp, took := r.timed(pulling("t", 0, "*"))
		assert.Equal(t, protocol.ServiceNotAvailable, resp.Code)
		assert.Equal(t, time.Second, took)
	})
}

func TestThePageCacheDecidesAPullsSizeButNotWhereAGroupStarts(t *testing.T) {
	for name, c := range map[string]struct {
		ratio          string
		cold           bool
		pulled, popped int
		start          string
	}{
		"recent":  {"40", true, 32, 32, "0"},
		"cached":  {"0", false, 32, 1, ""},
		"neither": {"0", true, 8, 1, ""},
	} {
		withRig(t, keys{"accessMessageInMemoryMaxRatio": c.ratio}, func(t *testing.T, r *rig) {
			for range 40 {
				r.send("t", "m")
			}
			time.Sleep(time.Minute)
			r.disk.SetCold(c.cold)
			query := &header.QueryConsumerOffset{Group: "new", Queue: header.Queue{Topic: "t"}}
			assert.Equal(t, c.start, r.ask(protocol.QueryConsumerOffset, query, nil).Fields.Get("offset"), name)
			assert.Len(t, r.read("t"), c.pulled, name)
			latest := popping(32, time.Minute)
			latest.InitMode = 1
			assert.Len(t, r.take(latest), c.popped, name)
		})
	}
}

func TestTagsAreHashedAgainForTheGoClient(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.send("t", "wanted", "TAGS", "标签")
		r.send("t", "unwanted", "TAGS", "其他")
		r.join("c", body.SubscriptionData{Topic: "t", Expression: "标签", Tags: []string{"标签"}, Codes: []int32{12345}})
		h := pulling("t", 0, "")
		h.SysFlag = 0
		assert.Equal(t, []string{"wanted"}, bodies(t, r.ask(protocol.PullMessage, h, nil)))
	})
}

func TestTheFastPortServesSendsAndNoPulls(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		fast := r.dial("127.0.0.1:10909")
		fast.send("t", "m")
		assert.Equal(t, protocol.RequestCodeNotSupported, fast.ask(protocol.PullMessage, pulling("t", 0, "*"), nil).Code)
		assert.Equal(t, []string{"m"}, r.read("t"))
	})
}

func TestAnSQLFilterReadsPropertiesAndABadOneSaysWhere(t *testing.T) {
	withRig(t, keys{"enablePropertyFilter": "true"}, func(t *testing.T, r *rig) {
		for i := range 100 {
			r.send("t", strconv.Itoa(i), "n", strconv.Itoa(i))
		}
		h := pulling("t", 0, "n = 3 OR n > 97")
		h.ExpressionType = "SQL92"
		assert.Equal(t, []string{"3", "98", "99"}, bodies(t, r.ask(protocol.PullMessage, h, nil)))
		h.Subscription = "n == 3"
		assert.ErrorContains(t, r.ask(protocol.PullMessage, h, nil).Err(), `SUBSCRIPTION_PARSE_FAILED: the filter "n == 3": at character 4`)

		// The Go client's pulls say TAG, whatever its heartbeat said.
		h.SysFlag, h.ExpressionType = 0, "TAG"
		r.join("a", body.SubscriptionData{Topic: "t", ExpressionType: "SQL92", Expression: "n = 7"})
		assert.Equal(t, []string{"7"}, bodies(t, r.ask(protocol.PullMessage, h, nil)))
		r.join("a", body.SubscriptionData{Topic: "t", ExpressionType: "SQL92", Expression: "n =", Version: 1})
		assert.Equal(t, protocol.FilterDataNotExist, r.ask(protocol.PullMessage, h, nil).Code)
	})
}

func TestEachMemberPullsWithItsOwnFilter(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.send("t", "a", "TAGS", "a")
		r.send("t", "b", "TAGS", "b")
		subscribe := func(c *client, tag string, version int64) {
			c.join(tag, body.SubscriptionData{Topic: "t", Expression: tag, Tags: []string{tag}, Version: version})
		}
		pull := func(c *client, version int64) *protocol.Frame {
			h := pulling("t", 0, "")
			h.SysFlag, h.SubVersion = h.SysFlag&^header.PullSubscribes, version
			return c.ask(protocol.PullMessage, h, nil)
		}
		older, newer, late := r.dial(r.Addr()), r.dial(r.Addr()), r.dial(r.Addr())
		subscribe(older, "a", 2)
		subscribe(newer, "b", 9)
		subscribe(late, "a", 1)
		assert.Equal(t, []string{"a"}, bodies(t, pull(older, 2)))
		assert.Equal(t, []string{"a"}, bodies(t, pull(late, 1)))
		assert.Equal(t, []string{"b"}, bodies(t, pull(newer, 9)))
		assert.Equal(t, []string{"b"}, bodies(t, pull(r.client, 0)), "one that is no member has the group's")

		require.NoError(t, newer.conn.Close())
		assert.Equal(t, []string{"a"}, bodies(t, pull(older, 2)), "the filter of one that has left")
		assert.Equal(t, protocol.SubscriptionNotLatest, pull(older, 3).Code)
		subscribe(older, "b", 3)
		assert.Equal(t, []string{"b"}, bodies(t, pull(older, 3)))
	})
}
