package broker

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// wiped returns an empty disk, or one that holds only a broker's identity.
func wiped(t *testing.T, r *replica, keepIdentity bool) *crashfs.FS {
	disk := crashfs.New(9)
	if keepIdentity {
		identity, err := vfs.ReadFile(r.disk, "/store/brokerIdentity")
		require.NoError(t, err)
		require.NoError(t, vfs.MkdirAll(disk, "/store"))
		require.NoError(t, vfs.WriteFile(disk, "/store/brokerIdentity", identity))
	}
	return disk
}

func TestBrokerThatComesBackShortDoesNotLead(t *testing.T) {
	stops := map[string]func(s *site, short, full *replica){
		"stopped first": func(_ *site, short, full *replica) { short.stop(); full.stop() },
		"stopped last":  func(_ *site, short, full *replica) { full.stop(); short.stop() },
		"killed first":  func(_ *site, short, full *replica) { short.kill(); time.Sleep(time.Second); full.kill() },
		"killed last":   func(_ *site, short, full *replica) { full.kill(); time.Sleep(time.Second); short.kill() },
		"killed at once": func(_ *site, short, full *replica) {
			time.Sleep(150 * time.Millisecond) // for one heartbeat
			killAll(short, full)
		},
		"killed with the controllers": func(s *site, short, full *replica) {
			time.Sleep(150 * time.Millisecond)
			s.stopControllers()
			killAll(short, full)
			s.startControllers()
		},
	}
	losses := map[string]func(*testing.T, *replica) *crashfs.FS{
		"backup":       func(_ *testing.T, r *replica) *crashfs.FS { return r.disk.Kill() },
		"wiped":        func(t *testing.T, r *replica) *crashfs.FS { return wiped(t, r, false) },
		"wiped but id": func(t *testing.T, r *replica) *crashfs.FS { return wiped(t, r, true) },
	}
	for stopName, stop := range stops {
		for lossName, loss := range losses {
			for _, who := range []string{"master", "slave"} {
				t.Run(who+"/"+lossName+"/"+stopName, func(t *testing.T) {
					withControllers(t, 1, nil, func(t *testing.T, s *site) {
						short, full := s.pair()
						master := short
						if who == "slave" {
							short, full = full, short
						}
						s.send(master, 10)
						older := loss(t, short)
						s.send(master, 20)
						stop(s, short, full)

						began := time.Now()
						short.bootOn(older)
						assert.Less(t, time.Since(began), 4*time.Second, "the start")
						s.requireNotMaster(short, 25*time.Second)
						full.boot()
						s.requireWhole(full, short)
					})
				})
			}
		}
	}
}

func TestColdBackupDoesNotLeadUnderThreeControllers(t *testing.T) {
	withControllers(t, 3, nil, func(t *testing.T, s *site) {
		one, two := s.pair()
		s.send(one, 10)
		two.stop()
		one.stop()
		backup := one.disk.Kill()
		one.boot()
		two.boot()
		s.requireWhole(one, two)
		s.send(one, 20)
		two.stop()
		one.stop()
		s.stopControllers()
		s.startControllers()

		one.bootOn(backup)
		s.requireNotMaster(one, time.Minute)
		assert.ErrorContains(t, s.electMaster(1), "came back with less")
		assert.Contains(t, s.log.String(), "brokers [2] are down, and may hold messages that no other has")
		two.boot()
		s.requireWhole(two, one)
	})
}

func TestTailLostInAPowerCutIsCopiedBack(t *testing.T) {
	withControllers(t, 1, keys{"flushDiskType": "ASYNC_FLUSH"}, func(t *testing.T, s *site) {
		one, two := s.pair()
		s.stopControllers() // so that they never see the master go
		s.send(one, 50)
		end, afterCut := one.store.End(), one.disk.Crash()
		killAll(one, two)
		s.startControllers()
		one.bootOn(afterCut)
		require.Less(t, one.store.End(), end)
		two.boot()
		s.requireWhole(two, one)
	})
}

func TestOperatorCanGiveUpOnTheFullerBroker(t *testing.T) {
	withControllers(t, 1, nil, func(t *testing.T, s *site) {
		one, two := s.pair()
		s.send(one, 10)
		backup := one.disk.Kill()
		s.send(one, 20)
		two.stop()
		one.stop()
		one.bootOn(backup)
		s.requireNotMaster(one, 15*time.Second)

		require.NoError(t, s.cleanBroker("2", false))
		s.sent = s.sent[:10]
		s.requireWhole(one)
		assert.Contains(t, s.log.String(), "the new master has less than was confirmed")
		epoch := s.epoch()
		time.Sleep(15 * time.Second)
		assert.Equal(t, epoch, s.epoch(), "what was given up is no longer asked of it")
	})
}

func TestBrokerOutsideTheSetWaitsForOneThatIsMerelyDown(t *testing.T) {
	withControllers(t, 1, nil, func(t *testing.T, s *site) {
		one, two := s.pair()
		s.send(one, 3)
		two.stop()
		s.awaitInSync(1)
		s.send(one, 1) // of which no heartbeat tells
		one.kill()
		two.boot()
		s.requireNotMaster(two, time.Minute)
		one.boot()
		s.requireWhole(one, two)
	})
}

func TestRestartedMasterLeadsOnlyInANewEpoch(t *testing.T) {
	withControllers(t, 1, nil, func(t *testing.T, s *site) {
		one, two := s.pair()
		s.send(one, 3)
		s.stopControllers()
		killAll(one, two)
		s.startControllers()
		one.boot()
		s.requireWhole(one)
		assert.Greater(t, one.epochs()[1].Epoch, int32(1))
	})
}

func TestKilledMasterIsReplacedAtOnce(t *testing.T) {
	withControllers(t, 3, nil, func(t *testing.T, s *site) {
		master, slave := s.pair()
		for range 4 {
			s.send(master, 5)
			epoch := s.epoch()
			var killing sync.WaitGroup
			killing.Go(master.kill)
			s.awaitMaster(slave, 60*time.Millisecond)
			assert.Equal(t, epoch+1, s.epoch())
			killing.Wait()
			s.send(slave, 5)
			master.boot()
			s.awaitInSync(2)
			master, slave = slave, master
		}
		s.requireWhole(master, slave)
	})
}

// Java's controller elects whichever in-sync broker asks, as Goddard's does when it has been
// told nothing of the log.
func TestElectedBrokerPassesTheTermToAFullerOne(t *testing.T) { passTheTerm(t, false) }

// The controller still lists the wiped broker's old id, at the same address.
func TestElectedBrokerPassesTheTermToAFullerOneThatWasOnceWiped(t *testing.T) { passTheTerm(t, true) }

func passTheTerm(t *testing.T, wiped bool) {
	withControllers(t, 1, nil, func(t *testing.T, s *site) {
		one, two := s.pair()
		if wiped {
			two.stop()
			s.awaitInSync(1)
			two.bootOn(crashfs.New(3))
			s.awaitInSync(2)
		}
		s.stopControllers()
		backup := one.disk.Kill()
		s.send(one, 20)
		killAll(one, two)

		// A proxy hides the length of broker 2's log from the controller.
		s.startControllers()
		addrs := two.settings["controllerAddr"]
		const proxy = "127.0.0.1:9900"
		s.base.mock(proxy, func(req *protocol.Frame) *protocol.Frame {
			if req.Code == protocol.BrokerHeartbeat {
				req = with(with(req.Clone(), "maxOffset", "0"), "confirmOffset", "0")
			}
			resp, err := s.admin.Call(t.Context(), addrs, req)
			if err != nil {
				return protocol.ErrorResponse(err)
			}
			return resp
		})
		two.settings["controllerAddr"] = proxy
		two.boot()
		one.bootOn(backup)
		s.requireWhole(two, one)
		assert.Contains(t, s.log.String(), "has passed the term to another")
	})
}

func TestRestartedBrokerCountsItsTimersBeforeItHasARole(t *testing.T) {
	for pause := time.Duration(0); pause < 6*time.Second; pause += 700 * time.Millisecond {
		withControllers(t, 1, nil, func(t *testing.T, s *site) {
			one, two := s.pair()
			one.send("T", "first", message.PropTimerDelaySec, "5")
			time.Sleep(10 * time.Second)
			one.send("T", "second", message.PropTimerDelaySec, "600")
			time.Sleep(pause)
			killAll(one, two)
			one.boot()
			two.boot()
			time.Sleep(time.Minute)
			assert.EqualValues(t, 1, one.timers.Metrics().Topics["T"].Count, pause)
			assert.NotContains(t, s.log.String(), "may be wrong", pause)
		})
	}
}
