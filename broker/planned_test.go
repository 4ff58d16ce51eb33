package broker

// Planned changes of master: the handover, and the stop that begins with one.

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/role"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// planned is brokers 1, the master, 2 and 3, with a controller that elects whom it is
// asked to and tells nobody, and a name server.
type planned struct {
	*scripted
	one, two, three *rig

	routesMu   sync.Mutex
	routes     map[int64]string
	masterless bool // the routes have lost their master at some time
}

func withPlanned(t *testing.T, extra keys, test func(*testing.T, *planned)) {
	withRig(t, keys{"listenPort": "5911"}, func(t *testing.T, r *rig) {
		p := &planned{scripted: &scripted{addrs: map[int64]string{}}, routes: map[int64]string{}}
		r.mock(controllerAddr, p.asController)
		r.mock(nameServerA, p.asNameServer)
		all := keys{"enableControllerMode": "true", "controllerAddr": controllerAddr, "namesrvAddr": nameServerA, "serverChannelMaxIdleTimeSeconds": "0"}
		maps.Copy(all, extra)
		p.one, p.two, p.three = r.beside(10911, all), r.beside(20911, all), r.beside(30911, all)
		time.Sleep(time.Second)
		require.ElementsMatch(t, []int64{1, 2, 3}, p.inSync())
		require.NoError(t, p.one.createTopic("t").Err())
		time.Sleep(mirrorPeriod)
		test(t, p)
	})
}

func (p *planned) asController(req *protocol.Frame) *protocol.Frame {
	var h header.ElectMaster
	if req.Code == protocol.ControllerElectMaster && header.Decode(req.Fields, &h) == nil && h.Designate {
		p.with(func() {
			if !p.down {
				p.elect(h.BrokerID)
			}
		})
	}
	return p.answer(req)
}

func (p *planned) asNameServer(req *protocol.Frame) *protocol.Frame {
	p.routesMu.Lock()
	defer p.routesMu.Unlock()
	var h header.RegisterBroker
	switch req.Code {
	case protocol.GetBrokerMemberGroup:
		return success(nil, &body.MemberGroup{Group: body.Members{Addrs: p.routes}})
	case protocol.RegisterBroker, protocol.UnregisterBroker:
		_ = header.Decode(req.Fields, &h) // both name the broker alike
		addr, hadMaster := req.Fields.Get("brokerAddr"), p.routes[0] != ""
		maps.DeleteFunc(p.routes, func(_ int64, listed string) bool { return listed == addr })
		if req.Code == protocol.RegisterBroker {
			p.routes[h.BrokerID] = addr
		}
		p.masterless = p.masterless || hadMaster && p.routes[0] == ""
	}
	return success(nil, nil)
}

func (p *planned) assertAlwaysRouted(t *testing.T) {
	p.routesMu.Lock()
	defer p.routesMu.Unlock()
	assert.False(t, p.masterless, "a client could have got a route without a master")
}

// electTelling elects a broker, and gives the controller's notice to some.
func (p *planned) electTelling(id int64, told ...*rig) {
	p.with(func() { p.elect(id) })
	for _, r := range told {
		r.group.RoleChanged()
	}
}

// A steady producer keeps several sends on their way, on one connection.
type steady struct {
	stopping atomic.Bool
	running  sync.WaitGroup
	sent     []string
	failures []error
	longest  time.Duration // that a send took
}

func (c *client) sendSteadily(name string) *steady {
	s := new(steady)
	s.running.Go(func() {
		for ; !s.stopping.Load(); time.Sleep(7 * time.Millisecond) {
			began := time.Now()
			var texts []string
			for i := range 4 {
				texts = append(texts, fmt.Sprint(name, len(s.sent)+i))
			}
			for _, resp := range c.sendTogether(texts...) {
				if resp.Err() != nil {
					s.failures = append(s.failures, resp.Err())
				}
			}
			s.sent, s.longest = append(s.sent, texts...), max(s.longest, time.Since(began))
		}
	})
	return s
}

func (c *client) sendTogether(texts ...string) (replies []*protocol.Frame) {
	var waits []func()
	for _, text := range texts {
		call, err := c.conn.Start(sending("t", text))
		require.NoError(c.t, err)
		waits = append(waits, func() {
			resp, err := call.Wait(c.t.Context())
			require.NoError(c.t, err)
			replies = append(replies, resp)
		})
	}
	for _, wait := range waits {
		wait()
	}
	return replies
}

func (s *steady) stop() {
	s.stopping.Store(true)
	s.running.Wait()
}

// assertStoredOnceInOrder stops the producer.
func (s *steady) assertStoredOnceInOrder(t *testing.T, name string, on *rig) {
	s.stop()
	time.Sleep(time.Second)
	assert.Empty(t, s.failures)
	assert.Less(t, s.longest, 500*time.Millisecond)
	assert.Equal(t, s.sent, slices.DeleteFunc(texts(on.stored("t")), func(text string) bool { return !strings.HasPrefix(text, name) }))
}

func TestElectionFailsNoSendAndStoresEachOnceInOrder(t *testing.T) {
	for name, settings := range map[string]keys{
		"defaults":             nil,
		"without allAck":       {"allAckInSyncStateSet": "false"},
		"minInSyncReplicas=2":  {"minInSyncReplicas": "2"},
		"flushed by the clock": {"flushDiskType": "ASYNC_FLUSH"},
	} {
		for _, told := range []string{"old master", "successor", "other slave"} {
			t.Run(name+"/"+told+" hears first", func(t *testing.T) {
				withPlanned(t, settings, func(t *testing.T, p *planned) {
					a, b := p.one.sendSteadily("a"), p.one.dial(p.one.Addr()).sendSteadily("b")
					time.Sleep(70 * time.Millisecond) // so that sends are on their way
					p.electTelling(2, map[string]*rig{"old master": p.one, "successor": p.two, "other slave": p.three}[told])
					time.Sleep(time.Second)
					a.assertStoredOnceInOrder(t, "a", p.two)
					b.assertStoredOnceInOrder(t, "b", p.one)
					assert.Equal(t, []role.State{role.Slave, role.Master}, []role.State{p.one.role.State(), p.two.role.State()})
					p.assertAlwaysRouted(t)
				})
			})
		}
	}
}

func TestForwardingFollowsFurtherElections(t *testing.T) {
	withPlanned(t, nil, func(t *testing.T, p *planned) {
		a := p.one.sendSteadily("a")
		for _, id := range []int64{2, 3, 1, 2} {
			time.Sleep(700 * time.Millisecond)
			require.Contains(t, p.inSync(), id)
			p.electTelling(id, p.one, p.two, p.three)
		}
		time.Sleep(time.Second)
		a.assertStoredOnceInOrder(t, "a", p.two)
		p.assertAlwaysRouted(t)
	})
}

func TestSendThatPassedTheCheckOfTheRoleReachesTheSuccessor(t *testing.T) {
	withPlanned(t, keys{"allAckInSyncStateSet": "false", "flushDiskType": "ASYNC_FLUSH"}, func(t *testing.T, p *planned) {
		// Making a topic holds the send up between the check and the log.
		var once sync.Once
		p.one.disk.Inject(func(_ crashfs.Op, path string) error {
			if strings.Contains(path, "topics.json") {
				once.Do(func() {
					p.electTelling(2, p.one, p.two)
					time.Sleep(200 * time.Millisecond)
				})
			}
			return nil
		})
		p.one.send("new", "slow")
		time.Sleep(time.Second)
		require.True(t, p.two.role.IsMaster())
		assert.Equal(t, []string{"slow"}, texts(p.two.stored("new")))
	})
}

func TestSendThatWaitsForTheDiskIsAcknowledged(t *testing.T) {
	withPlanned(t, keys{"flushDiskType": "SYNC_FLUSH"}, func(t *testing.T, p *planned) {
		p.one.send("t", "first")
		var once sync.Once
		p.one.disk.Inject(func(op crashfs.Op, path string) error {
			if op == crashfs.OpSync && strings.Contains(path, "commitlog") {
				once.Do(func() {
					p.electTelling(2, p.one, p.two)
					time.Sleep(200 * time.Millisecond)
				})
			}
			return nil
		})
		p.one.send("t", "slow")
		time.Sleep(time.Second)
		require.True(t, p.two.role.IsMaster())
		assert.Equal(t, []string{"first", "slow"}, texts(p.two.stored("t")))
	})
}

func TestHandoverRepeatsNothing(t *testing.T) {
	withPlanned(t, nil, func(t *testing.T, p *planned) {
		require.NoError(t, p.one.createTopic("T").Err())
		p.one.send("T", "first")
		p.one.consumedTo(0)
		p.one.send("T", "delayed", "DELAY", "1")
		p.one.send("T", "timer", message.PropTimerDelayMs, "1000")
		for len(p.one.stored("T")) < 3 {
			time.Sleep(10 * time.Millisecond)
		}
		p.one.consumedTo(3)
		p.handOver(t)
		assert.EqualValues(t, 3, p.two.committedOffset())
		time.Sleep(time.Minute)
		assert.ElementsMatch(t, []string{"first", "delayed", "timer"}, texts(p.two.stored("T")))
	})
}

func TestMasterWithAHungDiskForwards(t *testing.T) {
	withPlanned(t, nil, func(t *testing.T, p *planned) {
		// The second delivery comes too soon after the first to be saved before the handover.
		p.one.send("t", "first", "DELAY", "1")
		time.Sleep(100 * time.Millisecond)
		p.one.send("t", "second", "DELAY", "1")
		for len(p.one.stored("t")) < 2 {
			time.Sleep(10 * time.Millisecond)
		}
		hung, stalled := make(chan struct{}), new(atomic.Bool)
		defer close(hung)
		p.one.disk.Inject(func(_ crashfs.Op, path string) error {
			if strings.Contains(path, "delayOffset") {
				stalled.Store(true)
				<-hung
			}
			return nil
		})
		p.electTelling(2, p.one, p.two)
		synctest.Wait()
		p.one.send("t", "forwarded")
		assert.Equal(t, role.HandingOver, p.one.role.State())
		assert.True(t, stalled.Load())
		assert.Subset(t, texts(p.two.stored("t")), []string{"first", "second", "forwarded"})
	})
}

func TestSuccessorDoesNotWaitForADeadMaster(t *testing.T) {
	withPlanned(t, nil, func(t *testing.T, p *planned) {
		p.one.Hurry()
		require.NoError(t, p.one.Close())
		p.electTelling(2, p.two)
		time.Sleep(10 * time.Millisecond)
		assert.True(t, p.two.role.IsMaster())
	})
}

func TestChangeOfRoleAnswersLongPolls(t *testing.T) {
	withPlanned(t, nil, func(t *testing.T, p *planned) {
		pop := popping(1, time.Minute)
		pop.PollMillis = 60_000
		replies := make(chan string, 5)
		hold := func(name string, r *rig, code protocol.Code, h header.Header) {
			go func() { replies <- name + ": " + r.ask(code, h, nil).Name() }()
		}
		hold("pop", p.one, protocol.PopMessage, pop)
		hold("notification", p.one, protocol.Notification, &pop.Notification)
		for name, r := range map[string]*rig{"old master": p.one, "successor": p.two, "other slave": p.three} {
			hold(name, r, protocol.PullMessage, pulling("t", 0, "*"))
		}
		time.Sleep(time.Second)
		require.Empty(t, replies)
		p.electTelling(2, p.one, p.two, p.three)
		time.Sleep(100 * time.Millisecond)
		require.Len(t, replies, 5)
		got := []string{<-replies, <-replies, <-replies, <-replies, <-replies}
		assert.Subset(t, got, []string{"pop: POLLING_TIMEOUT", "notification: SUCCESS", "old master: PULL_RETRY_IMMEDIATELY"})
	})
}

func TestFencedMasterHandsOutNothing(t *testing.T) {
	withPlanned(t, keys{"allAckInSyncStateSet": "false"}, func(t *testing.T, p *planned) {
		p.one.send("t", "confirmed")
		time.Sleep(time.Second)
		p.with(func() { p.down = true })
		require.NoError(t, p.two.Close())
		p.one.send("t", "on the lease alone")
		time.Sleep(10 * time.Second)
		require.True(t, p.one.role.IsFenced())
		pop := popping(1, time.Minute)
		assert.Equal(t, protocol.ServiceNotAvailable, p.one.ask(protocol.PopMessage, pop, nil).Code)
		assert.Equal(t, []string{"confirmed"}, p.one.read("t"))
	})
}

func TestStoppingMasterHandsOverAndStaysWhileSendsCome(t *testing.T) {
	for name, c := range map[string]struct {
		sendsFor, hurryAfter, want time.Duration
	}{
		"nobody sends":      {want: 0},
		"producers move on": {sendsFor: 8 * time.Second, want: 13 * time.Second},
		"one never does":    {sendsFor: time.Minute, want: 35 * time.Second},
		"a second signal":   {sendsFor: time.Minute, hurryAfter: 3 * time.Second, want: 3 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			withPlanned(t, nil, func(t *testing.T, p *planned) {
				var sent []string
				var producer sync.WaitGroup
				began := time.Now()
				producer.Go(func() {
					for ; time.Since(began) < min(c.sendsFor, c.want); time.Sleep(100 * time.Millisecond) {
						sent = append(sent, fmt.Sprint(len(sent)))
						p.one.send("t", sent[len(sent)-1])
					}
				})
				if c.hurryAfter > 0 {
					time.AfterFunc(c.hurryAfter, p.one.Hurry)
				}
				synctest.Wait()
				require.NoError(t, p.one.Close())
				assert.InDelta(t, c.want.Seconds(), time.Since(began).Seconds(), 0.5)
				producer.Wait()
				require.True(t, p.two.role.IsMaster())
				assert.Equal(t, sent, texts(p.two.stored("t")))
				p.assertAlwaysRouted(t)
			})
		})
	}
}

func TestMasterThatCannotHandOverStopsAtOnce(t *testing.T) {
	for name, hinder := range map[string]func(*planned){
		"no controller": func(p *planned) { p.with(func() { p.down = true }) },
		"no successor":  func(p *planned) { _, _ = p.two.Close(), p.three.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			withPlanned(t, nil, func(t *testing.T, p *planned) {
				p.one.send("t", "just now")
				hinder(p)
				synctest.Wait()
				began := time.Now()
				require.NoError(t, p.one.Close())
				assert.Less(t, time.Since(began), 500*time.Millisecond)
				p.with(func() { assert.EqualValues(t, 1, p.epoch) })
			})
		})
	}
}
