package handover

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/internal/downgrade"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/store/vfs"
)

// A handover is one store and what has been promised of it. In each turn a server
// shows that it has what the earlier ones left, and then leaves more.
type handover struct {
	*suite.T
	broker *suite.Node
	clean  bool
	is5    bool // the features of 5.x are in use

	turn  int
	began []time.Time // of each turn, just before its server started
	conn  *remoting.Conn

	plain []plain
	work  []*pendingMessage
	transactions
	pops
	farHandle string         // of the last timer in farTopic
	unknown   map[string]int // how many unknown fields each file was given
}

func handOverStore(t *suite.T, servers []oracle.Server, clean bool) {
	s := &handover{T: t, clean: clean, is5: suite.Versions{From: "5"}.Has(t.Version())}
	t.AddNameServer(t.Goddard(), nil)
	for turn, server := range servers {
		if s.turn, s.began = turn, append(s.began, time.Now()); turn == 0 {
			s.broker = t.AddBroker(server, "broker-a", storeSettings(clean))
			s.connect()
			s.createTopics()
		} else {
			s.broker.Start(t, server)
			s.connect()
			s.checkInherited()
		}
		if turn == len(servers)-1 {
			break
		}
		s.leaveState()
		if s.hangUp(); clean {
			s.broker.Stop(t)
		} else {
			s.broker.Kill(t)
		}
		if s.onJava() {
			s.addUnknownFields()
		} else if turn > 0 {
			s.requireUnknownFields()
		}
	}
	s.awaitAllWork()
	s.checkPlain()
	s.checkDowngrade(servers[0])
}

func (s *handover) onJava() bool {
	_, isJava := s.broker.Server().(oracle.Java)
	return isJava
}

func (s *handover) checkInherited() {
	if s.is5 {
		s.finishPops() // first, as their time is running
	}
	s.endImmune()
	s.checkMetadata()
	s.checkPlain()
	s.checkFilters()
	s.awaitInheritedWork()
}

// leaveState leaves first what can wait for the broker to save it, then what has a
// time, and last what no checkpoint or file can have caught up with.
func (s *handover) leaveState() {
	s.changeMetadata()
	s.checkFilters()
	s.sendPlain(40)
	if s.is5 {
		s.popInOrder()
	}
	s.openTransactions()
	s.awaitSlowFiles()

	// Java 5 goes on delivering for much of its long stop.
	levels := []int{1, 2}
	if s.clean && s.onJava() && s.is5 {
		levels = []int{2, 3}
	}
	for _, level := range levels {
		s.sendTimed("saved", level)
	}
	if s.is5 {
		s.leavePops(levels)
		s.leaveFarTimers()
	}
	s.commitOffset()

	s.sendTimed("last", levels[0])
	s.prepare("last", commit, false)
	s.sendPlain(10)
	s.end(s.prepare("just_committed", commit, false)) // whose record Java 5 has only in memory
}

// name makes a name or a body that is one turn's own.
func name(what string, turn int) string { return fmt.Sprintf("%s_%d", what, turn) }

func (s *handover) root() string { return filepath.Join(s.broker.Dir(), "store") }

func (s *handover) configPath(file string) string { return filepath.Join(s.root(), "config", file) }

// awaitFile waits until the text of a file under config/, without its spaces, passes a test.
func (s *handover) awaitFile(file string, test func(text string) bool) {
	s.await(file+" to be saved", func() error {
		data, err := os.ReadFile(s.configPath(file))
		if text := strings.Join(strings.Fields(string(data)), ""); err == nil && !test(text) {
			err = fmt.Errorf("it holds %.2000s", text)
		}
		return err
	})
}

// await answers the broker's checks while it waits.
func (s *handover) await(what string, try func() error) {
	s.Within(3*suite.Patience, what+" on "+s.broker.Server().Name(), func() error {
		s.answerChecks()
		return try()
	})
}

// awaitSlowFiles waits for those that Java saves every 10 s.
func (s *handover) awaitSlowFiles() {
	if s.onJava() {
		s.awaitFile("consumerFilter.json", func(text string) bool { return strings.Contains(text, fmt.Sprint("n>", s.turn)) })
	}
	if s.is5 {
		s.awaitOrderedPopSaved()
	}
}

func (s *handover) checkDowngrade(first oracle.Server) {
	report, err := downgrade.Inspect(vfs.OS(), s.root())
	require.NoError(s, err)
	assert.Equal(s, !s.is5, report.From4, "whether the store of %s came from 4.x", first.Name())
	if s.is5 {
		return
	}
	assert.Empty(s, report.Uses)
	s.send(laterTopic, 0, "a timer", "TIMER_DELAY_SEC", "3600")
	report, err = downgrade.Inspect(vfs.OS(), s.root())
	require.NoError(s, err)
	require.Len(s, report.Uses, 1)
	assert.Equal(s, downgrade.Timers, report.Uses[0].Feature)
}
