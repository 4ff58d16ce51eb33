package broker

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/memnet"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// startWith is start for any disk, with a log, and with a timer wheel of the real size.
func (r *rig) startWith(opts Options) error {
	cfg, err := conf.NewBroker(r.settings)
	require.NoError(r.t, err)
	opts.Listen, opts.Dial = r.network.Listen, r.network.Dial
	b, err := Start(cfg, opts)
	if err == nil {
		r.Broker = b
		r.client = r.dial(b.Addr())
	}
	return err
}

// onRealDisk returns a rig that is still to be started, for a store at root.
func onRealDisk(t *testing.T, root string, extra keys) *rig {
	r := &rig{t: t, network: new(memnet.Network), settings: keys{
		"brokerName": "broker-a", "brokerIP1": "127.0.0.1", "brokerIP2": "127.0.0.1", "bindAddress": "127.0.0.1",
		"storePathRootDir": root, "mappedFileSizeConsumeQueue": "200", "maxHashSlotNum": "100", "maxIndexNum": "1000",
		"mappedFileSizeTimerLog": "4096", "serverChannelMaxIdleTimeSeconds": "0", "diskFreeBytesFloor": "1",
	}}
	maps.Copy(r.settings, extra)
	t.Cleanup(func() {
		if r.Broker != nil {
			_ = r.Close() // tests that care close it themselves
		}
	})
	return r
}

// Field report 2471.
func TestADiskStallFailsNoSend(t *testing.T) {
	for mode, stalled := range map[string]crashfs.Op{"ASYNC_FLUSH": crashfs.OpWrite, "SYNC_FLUSH": crashfs.OpSync} {
		withRig(t, keys{"flushDiskType": mode}, func(t *testing.T, r *rig) {
			r.send("t", "first")
			var stall atomic.Bool
			r.disk.Inject(onLog(stalled, func() error {
				if stall.Swap(false) {
					time.Sleep(500 * time.Millisecond)
				}
				return nil
			}))
			var senders sync.WaitGroup
			var slow atomic.Int32
			for i := range 1000 {
				if i == 100 {
					stall.Store(true)
				}
				senders.Go(func() {
					began := time.Now()
					resp, err := r.conn.Call(t.Context(), sending("t", fmt.Sprint(i)))
					if assert.NoError(t, err) && assert.Equal(t, protocol.Success, resp.Code) && time.Since(began) > 200*time.Millisecond {
						slow.Add(1) // Java would have answered "broker busy"
					}
				})
				time.Sleep(time.Millisecond)
			}
			senders.Wait()
			assert.Greater(t, slow.Load(), int32(250), mode)
			assert.Len(t, r.stored("t"), 1001, mode)
		})
	}
}

// Field report 2398, and the same for a disk that fails its writes for a while.
func TestEachKindOfFileIsWrittenAgainWhenTheDiskRecovers(t *testing.T) {
	for _, failure := range []error{syscall.ENOSPC, syscall.EIO} {
		withRig(t, keys{"mappedFileSizeConsumeQueue": "40"}, func(t *testing.T, r *rig) {
			want := []string{"first"}
			r.send("t", "first")
			r.read("t")
			for i, dir := range []string{"commitlog", "consumequeue", "index", "config", "goddard", "checkpoint"} {
				r.disk.Inject(func(op crashfs.Op, path string) error {
					if (op == crashfs.OpWrite || op == crashfs.OpCreate) && strings.HasPrefix(path, "/store/"+dir) {
						return failure
					}
					return nil
				})
				r.commit(int64(i + 1))
				for range 3 {
					resp := r.do(sending("t", dir))
					if assert.Equal(t, dir == "commitlog", resp.Code == protocol.ServiceNotAvailable, dir); resp.Err() == nil {
						want = append(want, dir)
					}
					time.Sleep(5 * time.Second)
					require.Equal(t, want, texts(r.stored("t")))
					require.NotEmpty(t, r.read("t"))
				}
				assert.Equal(t, dir == "config", r.createTopic(dir).Err() != nil, dir)

				r.disk.Inject(nil)
				r.send("t", "after")
				want = append(want, "after")
				require.NoError(t, r.createTopic(dir).Err())
				time.Sleep(10 * time.Second)
				synctest.Wait()
				r.restartOn(r.disk.Crash())
				require.Equal(t, want, texts(r.stored("t")))
				require.Equal(t, fmt.Sprint(i+1), r.committed())
			}
		})
	}
}

func TestSendThatTheDiskCannotEraseIsNotCalledUnstored(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.send("t", "before")
		r.disk.Inject(func(op crashfs.Op, path string) error {
			if op != crashfs.OpRead && strings.HasPrefix(path, "/store/commitlog") {
				return syscall.EROFS
			}
			return nil
		})
		assert.ErrorContains(t, r.do(sending("t", "begun")).Err(), "SERVICE_NOT_AVAILABLE: the message may be lost")
		assert.ErrorContains(t, r.do(sending("t", "never begun")).Err(), "SERVICE_NOT_AVAILABLE: the message was not stored")
		assert.Equal(t, []string{"before"}, r.read("t"))
	})
}

type lockedBuffer struct {
	mu sync.Mutex
	bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.Buffer.Write(p)
}

// Field reports 1498 and 9328.
func TestAPowerCutsJSONFilesGiveWayToTheirBackups(t *testing.T) {
	damages := []func([]byte) []byte{
		func([]byte) []byte { return nil },
		func(data []byte) []byte { return make([]byte, len(data)) },
		func(data []byte) []byte { return data[:len(data)/2] },
	}
	withRig(t, nil, func(t *testing.T, r *rig) {
		for i, name := range []string{"t", "u"} { // twice, so that each file has a backup
			require.NoError(t, r.createTopic(name).Err())
			group := body.NewGroupConfig([]string{"g", "h"}[i])
			require.NoError(t, r.ask(protocol.UpdateAndCreateSubscriptionGroup, nil, &group).Err())
			r.send("t", name, "DELAY", "1")
			time.Sleep(3 * time.Second)
			r.commit(int64(i + 1))
			time.Sleep(7 * time.Second)
		}
		require.NoError(t, r.Close())
		for _, name := range []string{"topics", "subscriptionGroup", "consumerOffset", "delayOffset"} {
			path := "/store/config/" + name + ".json"
			good, err := vfs.ReadFile(r.disk, path)
			require.NoError(t, err)
			for _, damage := range damages {
				disk, log := r.disk.Kill(), new(lockedBuffer)
				require.NoError(t, vfs.WriteFile(disk, path, damage(good)))
				noCopy := disk.Kill()
				require.NoError(t, r.startWith(Options{FS: disk, Log: slog.New(slog.NewTextHandler(log, nil))}))
				assert.NoError(t, r.ask(protocol.GetTopicConfig, &header.TopicName{Topic: "t"}, nil).Err())
				assert.Contains(t, []string{"1", "2"}, r.committed())
				require.NoError(t, r.Close())
				assert.Regexp(t, "WARN.*backup.*"+path, log.String())

				require.NoError(t, vfs.WriteFile(noCopy, path+".bak", damage(good)))
				assert.ErrorContains(t, r.startWith(Options{FS: noCopy}), "no good copy of "+path)
			}
		}
	})
}

func TestATimerOutlivesDamageToItsQueueEntry(t *testing.T) {
	withRig(t, keys{"mappedFileSizeConsumeQueue": "40"}, func(t *testing.T, r *rig) {
		for _, text := range []string{"a", "b", "c", "d", "e"} {
			r.sendAfter(text, 20*time.Second)
		}
		require.NoError(t, r.Close())
		f, err := r.disk.Edit("/store/consumequeue/rmq_sys_wheel_timer/0/" + vfs.OffsetName(40))
		require.NoError(t, err)
		_, err = f.WriteAt(make([]byte, 20), 20)
		require.NoError(t, errors.Join(err, f.Close(), r.disk.Remove("/store/config/timercheck"), r.start()))
		time.Sleep(21 * time.Second)
		assert.Equal(t, []string{"a", "b", "c", "d", "e"}, texts(r.stored("t")))
	})
}
