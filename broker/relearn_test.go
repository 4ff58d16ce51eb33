package broker

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/store/vfs"
)

// failedOver returns a pair whose master is broker 2, in the second epoch.
func failedOver(t *testing.T, s *site) (one, two *replica) {
	one, two = s.pair()
	s.send(one, 5)
	require.NoError(t, s.electMaster(2))
	s.requireWhole(two, one)
	return one, two
}

func TestQuorumLearnsAGroupFromItsServingMaster(t *testing.T) {
	for name, forget := range map[string]func(t *testing.T, s *site, backup string){
		"empty stores":  func(t *testing.T, s *site, _ string) { s.replaceControllers(t.TempDir()) },
		"an old backup": func(_ *testing.T, s *site, backup string) { s.replaceControllers(backup) },
		"group removed": func(t *testing.T, s *site, _ string) { require.NoError(t, s.cleanBroker("", true)) },
	} {
		t.Run(name, func(t *testing.T) {
			withControllers(t, 3, nil, func(t *testing.T, s *site) {
				one, two := s.pair()
				s.stopControllers()
				backup := t.TempDir()
				require.NoError(t, os.CopyFS(backup, os.DirFS(s.dir)))
				s.startControllers()
				time.Sleep(5 * time.Second)
				require.NoError(t, s.electMaster(2))
				s.requireWhole(two, one)

				forget(t, s, backup)
				for range 50 {
					s.send(two, 1)
					time.Sleep(200 * time.Millisecond)
				}
				assert.EqualValues(t, 2, s.epoch())
				s.requireWhole(two, one)
				two.kill()
				s.requireWhole(one)
				two.boot()
				s.requireWhole(one, two, s.add(3))
			})
		})
	}
}

func TestEmptyQuorumWaitsForTheFullestOfBrokersThatRestart(t *testing.T) {
	withControllers(t, 1, nil, func(t *testing.T, s *site) {
		one, two := failedOver(t, s)
		one.stop()
		s.send(two, 5)
		two.stop()
		s.replaceControllers(t.TempDir())

		one.boot()
		newcomer := s.add(3)
		s.requireNotMaster(one, 30*time.Second)
		assert.False(t, newcomer.role.IsMaster())
		two.boot()
		s.requireWhole(two, one, newcomer)
	})
}

func TestOperatorEndsARecoveryWithoutRosters(t *testing.T) {
	withControllers(t, 1, nil, func(t *testing.T, s *site) {
		one, two := failedOver(t, s)
		one.stop()
		s.send(two, 5)
		two.stop()
		s.replaceControllers(t.TempDir())
		require.NoError(t, vfs.WriteFile(two.disk, "/store/lock", []byte("lock"))) // as Java leaves it

		one.boot()
		two.boot()
		s.requireNotMaster(two, 15*time.Second)
		assert.Contains(t, s.log.String(), "with mqadmin electMaster; of brokers [1 2], that is 2")
		assert.ErrorContains(t, s.electMaster(1), "has a longer log")
		require.NoError(t, s.electMaster(2))
		s.requireWhole(two, one)
	})
}

func TestEmptyQuorumWaitsForTheServingMastersSet(t *testing.T) {
	withControllers(t, 1, nil, func(t *testing.T, s *site) {
		one, two := failedOver(t, s)
		s.stopControllers()
		one.kill()
		s.replaceControllers(t.TempDir())
		time.Sleep(30 * time.Second)
		assert.Zero(t, s.epoch(), "broker 1 may have replaced it")
		one.boot()
		s.requireWhole(two, one)
		assert.EqualValues(t, 2, s.epoch())
	})
}

func TestNewBrokerThatTookTheFirstIDGivesWay(t *testing.T) {
	for _, first := range []string{"master", "slave"} {
		t.Run(first+" returns first", func(t *testing.T) {
			withControllers(t, 1, nil, func(t *testing.T, s *site) {
				one, two := s.pair()
				s.send(one, 5)
				s.stopControllers()
				killAll(one, two)
				s.replaceControllers(t.TempDir())
				newcomer := s.add(3)
				require.True(t, newcomer.role.IsMaster(), "nothing shows that the group is old")

				order := []*replica{one, two}
				if first == "slave" {
					order = []*replica{two, one}
				}
				for _, r := range order {
					r.boot()
					time.Sleep(15 * time.Second)
				}
				require.NoError(t, s.electMaster(1))
				s.requireWhole(one, two, newcomer)
			})
		})
	}
}
