package failover

// Planned changes of master, under the official clients with their default timeouts and
// periods. Each scenario logs every producer's failures and its longest pause.

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

const (
	// sendGap is the time from one send's end to the next send.
	sendGap = 10 * time.Millisecond
	// sendTimeout is both clients' default, which the suite otherwise lengthens.
	sendTimeout = 3 * time.Second
	// routesRefreshed is how long after its start a client has refreshed its routes, with time to spare.
	routesRefreshed = 33 * time.Second
)

func plannedScenarios() []suite.Scenario {
	return []suite.Scenario{
		{Name: "failover/elect-master", Run: func(t *suite.T) {
			p := startPlanned(t, t.Goddard(), t.Goddard(), t.Goddard())
			p.electSecond()
			p.endsWithNoFailure()
		}},
		{Name: "failover/elect-master-under-java", Run: func(t *suite.T) {
			p := startPlanned(t, t.Java(), t.Goddard(), t.Goddard())
			p.electSecond()
			p.endsWithNoFailure()
		}},
		{Name: "failover/elect-master-to-java", Run: electJava},
		{Name: "failover/elect-master-on-java", Default: suite.FullOnly, Run: func(t *suite.T) {
			p := startPlanned(t, t.Java(), t.Java(), t.Java())
			p.electSecond()
			// Delivery is not checked: Java's former master may acknowledge a send that it then
			// cuts from its log, and its successor gives that queue offset to another message.
			p.stopSending()
			t.Differs(suite.Difference{
				Name:   "A planned change of master fails no send",
				Reason: "After `electMaster`, Java's former master refuses sends until their clients refresh their routes, which takes up to 30 s. Goddard's hands over, and forwards requests to the new master. It does the same at SIGTERM, so a stop can take 35 s.",
			}, p.noneFailed)
		}},
		{Name: "failover/master-stopped", Run: func(t *suite.T) {
			p := startPlanned(t, t.Goddard(), t.Goddard(), t.Goddard())
			p.nodes[0].Stop(t)
			p.endsWithNoFailure()
		}},
	}
}

// javaStalled matches the log of a Java slave that took 5 s to become the master. Its
// replication thread sleeps that long if a frame reaches it while it is being stopped.
var javaStalled = regexp.MustCompile(`join thread\[AutoSwitchHAClient\], elapsed time: [5-9]\d{3}ms`)

// electJava allows each producer one failure, since Java's successor does not wait for
// the send that is on its way. If it stalls for longer than a client waits, the failures
// until its first send are its own.
func electJava(t *suite.T) {
	p := startPlanned(t, t.Goddard(), t.Goddard(), t.Java())
	p.electSecond()
	p.end()
	stalled := javaStalled.MatchString(p.nodes[1].Log(t))
	for _, s := range p.senders {
		failures := s.failures
		if stalled {
			t.Logf("Java stalled, and %d sends of the %s client failed before it stored one", s.failedBefore, s.name)
			failures = failures[s.failedBefore:]
		}
		assert.LessOrEqual(t, len(failures), 1, "%s: %v", s.name, errors.Join(failures...))
	}
}

// planned is a group of two, to which the Go client and Java's send steadily.
type planned struct {
	*group
	topic    *suite.Topic
	senders  []*sender
	consumer *suite.Consumer
}

func startPlanned(t *suite.T, controller oracle.Server, brokers ...oracle.Server) *planned {
	t.AddNameServer(controller, nil)
	g := startGroup(t, t.AddControllers(controller, 1, nil), brokers...)
	g.traffic.Stop()
	p := &planned{group: g, topic: &suite.Topic{Name: g.Topic}}
	java := t.As(driver.Kind{Java: t.Version()})
	p.consumer = java.Consumer(p.topic)
	p.senders = []*sender{startSender(t, "Go", p.topic), startSender(java, "Java", p.topic)}
	p.awaitSends(g.nodes[0])
	return p
}

func (p *planned) electSecond() {
	p.askLeader(protocol.ControllerElectMaster, &header.ElectMaster{BrokerGroup: p.named(), BrokerID: 2, Designate: true})
}

// awaitSends waits until a broker has stored 100 more sends of each producer.
func (p *planned) awaitSends(n *suite.Node) {
	for _, s := range p.senders {
		s.watch(p.t.AddrOf(n), n.Addr())
	}
	for _, s := range p.senders {
		p.t.Within(healing, fmt.Sprintf("%s's sends to reach %s", s.name, n.Name), s.arrived)
	}
}

// stopSending first lets the producers go on past a refresh of their routes.
func (p *planned) stopSending() {
	p.awaitSends(p.nodes[1])
	time.Sleep(time.Until(p.senders[len(p.senders)-1].started.Add(routesRefreshed)))
	for _, s := range p.senders {
		s.stop()
		p.t.Logf("%s client: %d sends succeeded and %d failed; the longest pause was %d ms", s.name, len(s.sent), len(s.failures), s.longest.Milliseconds())
	}
}

// end stops the producers, and checks that every acknowledged message is consumed.
func (p *planned) end() {
	p.stopSending()
	for _, s := range p.senders {
		p.t.Within(healing, s.name+"'s messages to be consumed", func() error { return suite.Missing(s.sent, p.consumer.Received()) })
	}
}

func (p *planned) noneFailed(t *suite.T) {
	for _, s := range p.senders {
		if len(s.failures) > 0 {
			t.Errorf("%d sends of the %s client failed, the first with: %v", len(s.failures), s.name, s.failures[0])
		}
	}
}

func (p *planned) endsWithNoFailure() {
	p.end()
	p.noneFailed(p.t)
	places := map[string]driver.Receipt{}
	for _, r := range p.consumer.Received() {
		if first, seen := places[string(r.Body)]; seen {
			require.Equal(p.t, first.Offset, r.Offset, "%s was stored twice", r.Body)
			require.Equal(p.t, first.Queue, r.Queue, "%s was stored twice", r.Body)
		}
		places[string(r.Body)] = r.Receipt
	}
}

// A sender is one producer's steady stream.
type sender struct {
	name     string
	started  time.Time
	stopping atomic.Bool
	ended    <-chan struct{}
	// hosts are the addresses of the broker that is watched, and stored counts its sends.
	hosts  atomic.Pointer[[]string]
	stored atomic.Int64

	// These may be read once it has stopped.
	sent     []suite.Sent
	failures []error
	longest  time.Duration // between two sends that succeeded
	// failedBefore counts the failures before the watched broker's first send.
	failedBefore int
}

func startSender(t *suite.T, name string, topic *suite.Topic) *sender {
	producer := t.ProducerWith(driver.ProducerOptions{TimeoutMillis: int(sendTimeout.Milliseconds())})
	s := &sender{name: name, started: time.Now()}
	s.watch()
	s.ended = t.Go(func() {
		var last time.Time
		for i := 0; !s.stopping.Load() && t.Context().Err() == nil; i++ {
			sent, err := producer.TrySend(topic.Message(fmt.Sprint(name, " ", i)))
			if err == nil {
				s.note(sent, last)
				last = time.Now()
			} else {
				s.failures = append(s.failures, err)
			}
			time.Sleep(sendGap)
		}
	})
	t.Cleanup(s.stop)
	return s
}

func (s *sender) note(sent suite.Sent, last time.Time) {
	if !last.IsZero() {
		s.longest = max(s.longest, time.Since(last))
	}
	s.sent = append(s.sent, sent)
	id, _ := message.ParseOffsetID(sent.OffsetID) // a bad one names no broker
	if slices.Contains(*s.hosts.Load(), id.Host.String()) && s.stored.Add(1) == 1 {
		s.failedBefore = len(s.failures)
	}
}

func (s *sender) watch(hosts ...string) {
	s.hosts.Store(&hosts)
	s.stored.Store(0)
}

func (s *sender) arrived() error {
	if count := s.stored.Load(); count < 100 {
		return fmt.Errorf("it has stored %d", count)
	}
	return nil
}

func (s *sender) stop() {
	s.stopping.Store(true)
	<-s.ended
}
