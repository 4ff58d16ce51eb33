package broker

import (
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/skips"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// noneYoung makes every queue with a message an old one.
func noneYoung() keys { return keys{"accessMessageInMemoryMaxRatio": "0"} }

func (c *client) shape(queues int32) {
	require.NoError(c.t, c.ask(protocol.UpdateAndCreateTopic,
		&header.CreateTopic{Topic: "t", ReadQueues: queues, WriteQueues: queues, Perm: 6, FilterType: "SINGLE_TAG"}, nil).Err())
}

func (c *client) sendTo(queue int32, count int) {
	for i := range count {
		require.NoError(c.t, c.do(with(sending("t", strconv.Itoa(i)), "e", fmt.Sprint(queue))).Err())
	}
}

func (c *client) recreate() {
	require.NoError(c.t, c.ask(protocol.DeleteTopicInBroker, &header.TopicName{Topic: "t"}, nil).Err())
	c.shape(1)
}

// pusher reads one queue of topic t for group g as the official push consumers do.
type pusher struct {
	r      *rig
	queue  int32
	offset int64
}

func (r *rig) pusher(queue int32) *pusher {
	resp := r.ask(protocol.QueryConsumerOffset, &header.QueryConsumerOffset{Group: "g", Queue: header.Queue{Topic: "t", ID: queue}}, nil)
	if resp.Code == protocol.QueryNotFound {
		resp = r.ask(protocol.GetMaxOffset, &header.Queue{Topic: "t", ID: queue}, nil)
	}
	offset, err := strconv.ParseInt(resp.Fields.Get("offset"), 10, 64)
	require.NoError(r.t, err)
	return &pusher{r, queue, offset}
}

func (p *pusher) commit() {
	h := header.UpdateConsumerOffset{Group: "g", Topic: "t", Queue: header.Some(p.queue), Offset: header.Some(p.offset)}
	require.NoError(p.r.t, p.r.ask(protocol.UpdateConsumerOffset, &h, nil).Err())
}

// pull makes one pull, and commits nothing.
func (p *pusher) pull() (got int, more bool) {
	h := pulling("t", p.offset, "*")
	h.Queue, h.SysFlag = p.queue, header.PullSubscribes
	resp := p.r.ask(protocol.PullMessage, h, nil)
	next, err := strconv.ParseInt(resp.Fields.Get("nextBeginOffset"), 10, 64)
	require.NoError(p.r.t, err, resp.Err())
	p.offset = next
	return len(bodies(p.r.t, resp)), resp.Code != protocol.PullNotFound
}

// drain returns how many messages there were.
func (p *pusher) drain() (total int) {
	for {
		got, more := p.pull()
		total += got
		p.commit()
		if !more {
			return total
		}
	}
}

func (r *rig) skipped() map[skips.Reason]int64 {
	counts := map[skips.Reason]int64{}
	for series, count := range r.skips.All() {
		assert.Equal(r.t, skips.Series{Topic: "t", Group: "g", Reason: series.Reason}, series)
		counts[series.Reason] = count
	}
	return counts
}

func (r *rig) lagOfG() (lag int64) {
	for _, at := range decoded[body.ConsumeStats](r.t, r.ask(protocol.GetConsumeStats, &header.ConsumeStats{Group: "g"}, nil)).Queues {
		lag += at.BrokerOffset - at.ConsumerOffset
	}
	return lag
}

func withReader(t *testing.T, extra keys, test func(*testing.T, *rig)) {
	withRig(t, extra, func(t *testing.T, r *rig) {
		require.NoError(t, r.groups.AutoCreate("g"))
		r.shape(1)
		test(t, r)
	})
}

func TestAnEmptyQueueAnswersWithItsMinimum(t *testing.T) {
	withReader(t, expiring(noneYoung()), func(t *testing.T, r *rig) {
		assert.Zero(t, r.pusher(0).offset)
		r.sendTo(0, 5)
		r.restartOn(r.disk.Crash())
		assert.EqualValues(t, 5, r.lagOfG())
		assert.Equal(t, 5, r.pusher(0).drain())

		r.pad(1)
		time.Sleep(62 * time.Minute)
		late := &header.QueryConsumerOffset{Group: "late", Queue: header.Queue{Topic: "t"}}
		assert.Equal(t, "5", r.ask(protocol.QueryConsumerOffset, late, nil).Fields.Get("offset"))
		assert.Empty(t, r.skipped())
	})
}

func TestAQueueAddedWhileAGroupIsStoppedIsReadWhole(t *testing.T) {
	for _, lost := range []string{"nothing", "the journal"} {
		withReader(t, noneYoung(), func(t *testing.T, r *rig) {
			r.sendTo(0, 3)
			require.Zero(t, r.pusher(0).drain())
			assert.Equal(t, map[skips.Reason]int64{skips.Start: 3}, r.skipped())
			r.shape(2)
			r.sendTo(1, 20)
			require.NoError(t, r.Close())
			if lost == "the journal" {
				require.NoError(t, r.disk.Remove("/store/goddard/readers.log"))
			}
			r.restartOn(r.disk.Crash())
			r.disk.SetCold(true)
			assert.Equal(t, 20, r.pusher(1).drain(), lost)
		})
	}
}

func TestAPoppingGroupReadsANewQueueWhole(t *testing.T) {
	withReader(t, noneYoung(), func(t *testing.T, r *rig) {
		latest := popping(32, time.Minute)
		latest.InitMode, latest.Queue = 1, -1
		r.sendTo(0, 3)
		require.Len(t, r.take(latest), 1)
		require.NoError(t, r.offsets.Flush())
		assert.Equal(t, map[skips.Reason]int64{skips.Start: 2}, r.skipped())
		r.shape(2)
		r.sendTo(1, 20)
		r.restartOn(r.disk.Crash())
		assert.Len(t, r.take(latest), 20)
	})
}

func TestAGroupThatDiesBeforeItsFirstCommitKeepsItsStart(t *testing.T) {
	withReader(t, noneYoung(), func(t *testing.T, r *rig) {
		r.sendTo(0, 3)
		r.pusher(0).pull()
		r.sendTo(0, 4)
		r.restartOn(r.disk.Crash())
		assert.Equal(t, 4, r.pusher(0).drain())
	})
}

func TestWhatJavaMayHaveOutdatedIsForgotten(t *testing.T) {
	withReader(t, noneYoung(), func(t *testing.T, r *rig) {
		r.pusher(0)
		r.sendTo(0, 3)
		require.NoError(t, r.Close())
		require.NoError(t, vfs.WriteFile(r.disk, "/store/lock", []byte("lock")))
		r.restartOn(r.disk)
		r.restartOn(r.disk)
		assert.EqualValues(t, 3, r.pusher(0).offset)
	})
}

func TestConsumersGoOnWhileTheirStartsCannotBeSaved(t *testing.T) {
	withReader(t, noneYoung(), func(t *testing.T, r *rig) {
		r.disk.Inject(func(op crashfs.Op, path string) error {
			if op == crashfs.OpWrite && strings.Contains(path, "readers.log") {
				return syscall.ENOSPC
			}
			return nil
		})
		require.Zero(t, r.pusher(0).offset)
		r.disk.Inject(nil)
		r.sendTo(0, 3)
		time.Sleep(6 * time.Second)
		r.restartOn(r.disk.Crash())
		assert.Equal(t, 3, r.pusher(0).drain())
	})
}

func TestALiveConsumerReadsARecreatedTopicWhole(t *testing.T) {
	for _, sent := range []int{10, 50, 60} {
		for _, restart := range []bool{false, true} {
			withReader(t, noneYoung(), func(t *testing.T, r *rig) {
				live := r.pusher(0)
				r.sendTo(0, 50)
				require.Equal(t, 50, live.drain())
				r.sendTo(0, 2)
				r.recreate()
				assert.Equal(t, map[skips.Reason]int64{skips.Deleted: 2}, r.skipped())
				r.sendTo(0, sent)
				if restart {
					r.restartOn(r.disk.Crash())
				}
				live.commit()
				assert.EqualValues(t, sent, r.lagOfG())
				assert.Equal(t, sent, live.drain())
				assert.NotContains(t, r.skipped(), skips.Commit)
			})
		}
	}
}

func TestEveryBroadcastMemberReadsARecreatedTopicWhole(t *testing.T) {
	withReader(t, nil, func(t *testing.T, r *rig) {
		members := []*client{r.client, r.dial(r.Addr())}
		r.sendTo(0, 5)
		for i, c := range members {
			beat := body.Heartbeat{ClientID: fmt.Sprint(i), Consumers: []body.ConsumerData{{Group: "g", MessageModel: body.Broadcasting}}}
			require.NoError(t, c.ask(protocol.Heartbeat, nil, &beat).Err())
			require.Len(t, c.read("t"), 5)
		}
		r.recreate()
		r.sendTo(0, 8)
		for _, c := range members {
			resp := c.ask(protocol.PullMessage, pulling("t", 5, "*"), nil)
			assert.Equal(t, protocol.PullOffsetMoved, resp.Code)
			assert.Equal(t, "0", resp.Fields.Get("nextBeginOffset"))
			assert.Len(t, c.read("t"), 8)
			assert.Len(t, bodies(t, c.ask(protocol.PullMessage, pulling("t", 5, "*"), nil)), 3)
		}
	})
}

func TestALiveConsumerReadsAQueueThatWasCleanedAway(t *testing.T) {
	withReader(t, expiring(nil), func(t *testing.T, r *rig) {
		live := r.pusher(0)
		r.sendTo(0, 5)
		require.Equal(t, 5, live.drain())
		r.sendTo(0, 2)
		r.pad(1)
		time.Sleep(62 * time.Minute)
		require.NoError(t, r.ask(protocol.CleanExpiredConsumeQueue, nil, nil).Err())
		r.sendTo(0, 8)
		live.commit()
		assert.Equal(t, 8, live.drain())
		assert.Equal(t, map[skips.Reason]int64{skips.Expired: 2}, r.skipped())
	})
}

func TestASavedOffsetPastTheEndIsTakenBackAtTheStart(t *testing.T) {
	for _, consumer := range []string{"new", "live"} {
		withReader(t, nil, func(t *testing.T, r *rig) {
			r.sendTo(0, 10)
			require.NoError(t, r.Close())
			require.NoError(t, vfs.WriteFile(r.disk, "/store/config/consumerOffset.json", []byte(`{"offsetTable":{"t@g":{0:15}}}`)))
			r.restartOn(r.disk)
			assert.Equal(t, "10", r.committed())
			r.sendTo(0, 8)
			r.restartOn(r.disk.Crash())
			p := &pusher{r: r, offset: 15}
			if consumer == "new" {
				p = r.pusher(0)
			}
			p.commit()
			assert.Equal(t, 8, p.drain(), consumer)
		})
	}
}

func TestAConsumerAheadOfALogThatLostItsEndSkipsNothing(t *testing.T) {
	withReader(t, keys{"flushDiskType": "ASYNC_FLUSH"}, func(t *testing.T, r *rig) {
		live := r.pusher(0)
		r.sendTo(0, 10)
		live.drain()
		time.Sleep(6 * time.Second)
		before := r.disk.Crash()
		r.sendTo(0, 5)
		live.drain()
		r.restartOn(before)
		r.sendTo(0, 8)
		live.commit()
		assert.Equal(t, 8, live.drain())
	})
}

func TestACommitPastTheEndIsIgnored(t *testing.T) {
	withReader(t, nil, func(t *testing.T, r *rig) {
		r.sendTo(0, 10)
		r.commit(4)
		r.commit(15)
		assert.Equal(t, "4", r.committed())
		r.sendTo(0, 8)
		wrong := &pusher{r: r, offset: 15}
		wrong.commit()
		assert.Equal(t, 14, wrong.drain())
	})
}

func TestOnlyAForcedOrExactResetMovesForward(t *testing.T) {
	for name, c := range map[string]struct {
		reset header.ResetOffset
		left  int
	}{
		"unforced to now":   {header.ResetOffset{Time: -1}, 10},
		"unforced to later": {header.ResetOffset{Time: 1 << 50}, 10},
		"unforced back":     {header.ResetOffset{}, 12},
		"forced":            {header.ResetOffset{Time: -1, Force: true}, 0},
		"exact":             {header.ResetOffset{Queue: header.Some[int32](0), Offset: header.Some[int64](9)}, 3},
	} {
		withReader(t, nil, func(t *testing.T, r *rig) {
			r.sendTo(0, 2)
			r.pusher(0).drain()
			r.sendTo(0, 10)
			c.reset.Group, c.reset.Topic = "g", "t"
			require.NoError(t, r.ask(protocol.InvokeBrokerToResetOffset, &c.reset, nil).Err())
			assert.Equal(t, c.left, r.pusher(0).drain(), name)
			assert.EqualValues(t, max(0, 10-c.left), r.skipped()[skips.Reset], name)
		})
	}
}

func TestMessagesBeyondAShrunkTopicShowAsLag(t *testing.T) {
	withReader(t, nil, func(t *testing.T, r *rig) {
		log := new(lockedBuffer)
		r.shape(2)
		r.pusher(0).drain()
		r.sendTo(1, 10)
		r.logger = slog.New(slog.NewTextHandler(log, nil))
		r.restartOn(r.disk)
		r.shape(1)
		assert.EqualValues(t, 10, r.lagOfG())
		assert.Regexp(t, "to reach them, raise it.* topic=t group=g messages=10 readQueueNumsNeeded=2", log.String())
		r.shape(2)
		assert.Equal(t, 10, r.pusher(1).drain())
	})
}

func TestExpiryAndJumpsAreCountedOnce(t *testing.T) {
	withReader(t, expiring(nil), func(t *testing.T, r *rig) {
		p := r.pusher(0)
		r.sendTo(0, 2)
		p.pull() // and never commits
		r.sendTo(0, 5)
		r.pad(1)
		time.Sleep(62 * time.Minute)
		r.sendTo(0, 10)
		p.pull()
		r.pusher(0)
		assert.Equal(t, map[skips.Reason]int64{skips.Expired: 5}, r.skipped())

		p.offset += 4
		assert.Equal(t, 6, p.drain())
		assert.Equal(t, map[skips.Reason]int64{skips.Expired: 5, skips.Commit: 4}, r.skipped())
	})
}

func TestWhatWasReadBeforeARestartIsNoSkip(t *testing.T) {
	withReader(t, nil, func(t *testing.T, r *rig) {
		p := r.pusher(0)
		r.sendTo(0, 5)
		p.pull()
		r.restartOn(r.disk.Crash())
		r.sendTo(0, 3)
		assert.Equal(t, 3, p.drain())
		assert.Empty(t, r.skipped())
	})
}

// crowdDisk fills all 20 segments of a disk with messages of topic t.
func (r *rig) crowdDisk() {
	for r.store.End() < 19*smallSegment {
		r.send("t", strings.Repeat("p", 1500))
	}
	r.holdSegments(20)
}

func TestACrowdedDiskLosesOnlyWhatEveryGroupHasRead(t *testing.T) {
	withReader(t, expiring(nil), func(t *testing.T, r *rig) {
		p := r.pusher(0)
		r.crowdDisk()
		time.Sleep(61 * time.Second)
		assert.EqualValues(t, 20, r.segments())
		assert.ErrorContains(t, r.do(sending("t", "m")).Err(), "group g has not read queue 0 of topic t")

		p.offset, _ = r.store.OffsetFrom(store.QueueID{Topic: "t"}, smallSegment)
		p.commit()
		time.Sleep(10 * time.Second)
		assert.EqualValues(t, 19, r.segments())
		p.drain()
		time.Sleep(10 * time.Second)
		assert.EqualValues(t, 17, r.segments())
		r.send("t", "m")
		assert.NotContains(t, r.skipped(), skips.Expired)
	})
}

func TestWhatWasReadGoesThoughTheOffsetsCannotBeSaved(t *testing.T) {
	withReader(t, expiring(nil), func(t *testing.T, r *rig) {
		p := r.pusher(0)
		r.crowdDisk()
		r.failWrites("config")
		p.drain()
		time.Sleep(61 * time.Second)
		assert.EqualValues(t, 17, r.segments())
		r.disk.Inject(nil)
	})
}

func TestACrowdedDiskKeepsWhatNobodyIsKnownToHaveRead(t *testing.T) {
	withReader(t, expiring(nil), func(t *testing.T, r *rig) {
		r.pad(19)
		r.holdSegments(20)
		time.Sleep(61 * time.Second)
		assert.EqualValues(t, 20, r.segments())
		assert.ErrorContains(t, r.retention.Refusal(), "no group has read topic padding")

		r.read("padding")
		time.Sleep(10 * time.Second)
		assert.EqualValues(t, 20, r.segments())
		assert.ErrorContains(t, r.retention.Refusal(), "group g keeps its own offsets in topic padding")
	})
}

func TestAStartFinishesADeletionThatACrashCutShort(t *testing.T) {
	withReader(t, nil, func(t *testing.T, r *rig) {
		live := r.pusher(0)
		r.sendTo(0, 5)
		live.drain()
		time.Sleep(6 * time.Second)
		var mu sync.Mutex
		var images []*crashfs.FS
		disk := r.disk
		disk.Inject(func(op crashfs.Op, _ string) error {
			mu.Lock()
			defer mu.Unlock()
			if op != crashfs.OpRead {
				images = append(images, disk.Crash())
			}
			return nil
		})
		require.NoError(t, r.ask(protocol.DeleteTopicInBroker, &header.TopicName{Topic: "t"}, nil).Err())
		synctest.Wait()
		disk.Inject(nil)
		deleted := 0
		for i, image := range images {
			r.restartOn(image)
			if _, exists := r.topics.Get("t"); exists {
				assert.Len(t, r.stored("t"), 5, "step %d", i)
				continue
			}
			deleted++
			r.shape(1)
			r.sendTo(0, 7)
			assert.Equal(t, 7, (&pusher{r: r, offset: live.offset}).drain(), "step %d", i)
			assert.Len(t, r.stored("t"), 7, "step %d", i)
		}
		assert.Greater(t, deleted, 3)
	})
}

func TestAPushConsumerGetsNoRetriesOfAPoppingNamesake(t *testing.T) {
	withReader(t, nil, func(t *testing.T, r *rig) {
		r.send("t", "popped")
		require.Len(t, r.take(popping(1, time.Second)), 1)
		time.Sleep(5 * time.Second)
		require.Len(t, r.stored("%RETRY%g_t"), 1)
		h := pulling("%RETRY%g_t", 0, "*")
		h.Group = "g_t"
		resp := r.ask(protocol.PullMessage, h, nil)
		assert.Equal(t, protocol.PullRetryImmediately, resp.Code)
		assert.Empty(t, resp.Body)
	})
}

func TestACopyOfOffsetsLeavesAGroupItsPlaceInOtherQueues(t *testing.T) {
	withReader(t, noneYoung(), func(t *testing.T, r *rig) {
		r.shape(2)
		r.sendTo(1, 3)
		r.pusher(1).commit()
		(&pusher{r, 1, 1}).commit()
		r.commitAt("from", "t", 0)
		require.NoError(t, r.ask(protocol.CloneGroupOffset, &header.CloneOffsets{From: "from", To: "g", Topic: "t", Offline: true}, nil).Err())
		r.restartOn(r.disk.Crash())
		assert.Equal(t, 2, r.pusher(1).drain())
	})
}
