package raw

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/broker/standalone"
	"github.com/goddard-mq/goddard/conformance/harness/compatibility"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/report"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
)

// Fresh scenarios start servers of their own on loopback, since they change a
// server for good, or need to know its directory or to be its name server.
func freshScenarios() []suite.Scenario {
	fresh := func(name string, run func(*suite.T)) suite.Scenario {
		return suite.Scenario{Name: group + "/fresh/" + name, On: suite.OwnCluster, Run: run}
	}
	return []suite.Scenario{fresh("namesrv", freshNameServer), fresh("broker", freshBroker)}
}

// reserve returns a folder and a port that are the scenario's until it ends.
func reserve(t *suite.T) (dir string, port int) {
	dir, err := os.MkdirTemp("", "goddard-raw-")
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	reserved, err := oracle.ReservePort()
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(reserved.Release)
	return dir, reserved.Number
}

// launch starts a server of each side.
func launch(t *suite.T, role report.Role, nodes [2]oracle.Node) ([2]oracle.Node, [2]*oracle.Process) {
	var processes [2]*oracle.Process
	for side, server := range []oracle.Server{t.Java(), t.Goddard()} {
		nodes[side].Dir, nodes[side].Port = reserve(t)
		command := server.NameServer
		if role == report.Broker {
			command = server.Broker
		}
		process, err := oracle.Start(t.Context(), command(nodes[side]))
		if err != nil {
			on(t, side).Fatalf("%v", err)
		}
		on(t, side).Launched(server, role, nodes[side])
		t.Cleanup(func() {
			process.Kill()
			if log, err := os.ReadFile(filepath.Clean(process.LogPath())); err == nil && t.Failed() {
				t.Logf("the log of %s ends:\n%s", server.Name(), log[max(0, len(log)-2000):])
			}
		})
		processes[side] = process
	}
	return nodes, processes
}

func addresses(nodes [2]oracle.Node) [2]string {
	return [2]string{nodes[java].Addr(), nodes[ours].Addr()}
}

func freshNameServer(t *suite.T) {
	nodes, _ := launch(t, report.NameServer, [2]oracle.Node{})
	s := newSession(t, servers{nameServer: addresses(nodes), goddard: isGoddard(t)}, protocol.JSON)
	s.comparer.Declare(nodes[java].Dir, nodes[ours].Dir)
	s.play(func(s *session) {
		n := s.dialNameServer()
		lists := []request{
			ask(protocol.GetAllTopicListFromNameServer), ask(protocol.GetTopicsByCluster, "cluster=C"),
			ask(protocol.GetUnitTopicList), ask(protocol.GetHasUnitSubTopicList), ask(protocol.GetHasUnitSubUnunitTopicList),
		}
		settings, update := ask(protocol.GetNamesrvConfig), ask(protocol.UpdateNamesrvConfig)
		n.ok(lists...)
		n.ok(clusterInfo(), ask(protocol.GetSystemTopicListFromNS), settings, update, update.body("orderMessageEnable=true\n"), settings)
		s.join(member("a", 0).topics("T~:1:6 U~:1:6"))
		n.ok(ask(protocol.PutKVConfig, "namespace=ORDER_TOPIC_CONFIG key=T~ value=a~:1"), route("T~"))
		if s.since("5") {
			n.ok(update.body("enableAllTopicList=false\nenableTopicList=false\nreturnOrderTopicConfigToBroker=false\ndeleteTopicWithBrokerRegistration=true\n"))
			for _, r := range lists {
				n.gets(protocol.SystemError, r)
			}
			if s.since("5.1.4") {
				s.join(member("a", 0).topics("U~:1:6 V~:1:6").counter(2)).gets(protocol.TopicNotExist, route("T~"))
			}
		}
		for _, key := range []string{"kvConfigPath", "configStorePath"} {
			n.gets(protocol.NoPermission, update.body(key+"=elsewhere\n"))
		}
		n.gets(protocol.NoPermission, update.body("noSuchKey=1\n"))
		n.gets(protocol.SystemError, update.body("orderMessageEnable=perhaps\n"))
		n.checkServedCodes(standalone.NamesrvCodes())
	})
}

// checkServedCodes sends every named code without fields. Each server must say "not
// supported" to exactly those that it is not listed as serving.
func (c *conn) checkServedCodes(goddard []protocol.Code) {
	if !c.goddard {
		return
	}
	for side, served := range [2][]protocol.Code{compatibility.JavaCodes(c.role, c.t.Version()), goddard} {
		if served == nil {
			continue // This Java is no reference.
		}
		l, opaques := c.links[side], map[protocol.Code]int32{}
		for _, code := range protocol.RequestCodes() {
			f := c.prepare(ask(code)).halves[side].Request
			opaques[code] = f.Opaque
			l.send(f)
		}
		c.fence()
		// Silence is how a 4.x name server refuses, and how others take some requests.
		mute := side == java && c.role == report.NameServer && !c.since("5")
		for code, opaque := range opaques {
			listed, limit := slices.Contains(served, code), time.Duration(0)
			if listed == mute {
				limit = suite.Patience / 10
			}
			reply := l.reply(c.t.Context(), limit, opaque)
			if refused := (reply == nil && mute) || (reply != nil && reply.Code == protocol.RequestCodeNotSupported); refused == listed {
				c.failOn(side, "case", "%s is listed with served=%t for %s, but does otherwise", l.name, listed, code.RequestName())
			}
		}
	}
}

// A registry stands in for a broker's name server.
type registry struct {
	addr string
	mu   sync.Mutex
	seen []*protocol.Frame
}

func newRegistry(t *suite.T, name string) *registry {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	r := &registry{addr: listener.Addr().String()}
	go func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			go r.serve(t, name, socket)
		}
	}()
	return r
}

// serve ends when the broker does.
func (r *registry) serve(t *suite.T, name string, socket net.Conn) {
	defer func() { _ = socket.Close() }()
	for {
		f, err := readFrame(socket)
		if err != nil {
			return
		}
		t.Wire().Record(name, false, f)
		r.mu.Lock()
		r.seen = append(r.seen, f)
		r.mu.Unlock()
		reply := protocol.NewResponse(protocol.Success, protocol.Fields{}, nil)
		if f.Code != protocol.RegisterBroker && f.Code != protocol.UnregisterBroker {
			reply.Code = protocol.RequestCodeNotSupported
		}
		if reply.Opaque = f.Opaque; !f.IsOneWay() {
			_, _ = socket.Write(reply.AppendTo(nil))
		}
	}
}

// first waits for a request with that code, whose body mentions text.
func (r *registry) first(t *suite.T, code protocol.Code, text string) (found *protocol.Frame) {
	t.Eventually(code.RequestName()+" from a broker", func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, f := range r.seen {
			if f.Code == code && strings.Contains(string(f.Body), text) {
				found = f
				return nil
			}
		}
		return os.ErrNotExist
	})
	return found
}

func freshBroker(t *suite.T) {
	registries := [2]*registry{newRegistry(t, "java-registry"), newRegistry(t, "goddard-registry")}
	var nodes [2]oracle.Node
	for side, r := range registries {
		nodes[side] = oracle.Node{NameServers: []string{r.addr}, Settings: oracle.Idling()}
		nodes[side].Settings["mappedFileSizeCommitLog"] = "67108864"
	}
	nodes, processes := launch(t, report.Broker, nodes)
	s := newSession(t, servers{
		nameServer: [2]string{registries[java].addr, registries[ours].addr}, broker: addresses(nodes), goddard: isGoddard(t),
	}, protocol.JSON)
	s.comparer.Declare(nodes[java].Dir, nodes[ours].Dir)
	told := func(code protocol.Code, text, when string) {
		pair := [2]*protocol.Frame{registries[java].first(t.JavaSide(), code, s.name(text)), registries[ours].first(t, code, s.name(text))}
		s.judge(label(code.RequestName()+" "+when), code, pair, s.comparer.Requests(pair[java], pair[ours]))
	}
	s.play(func(s *session) {
		told(protocol.RegisterBroker, "", "at the start")
		b := s.dialBroker()
		topics, groups := ask(protocol.GetAllTopicConfig), ask(protocol.GetAllSubscriptionGroupConfig)
		b.ok(ask(protocol.GetBrokerConfig), topics, groups, ask(protocol.GetAllConsumerOffset))
		b.gets(protocol.QueryNotFound, query())
		b.peerRequests()
		b.ok(createTopic("T~", 2, "order=true"))
		told(protocol.RegisterBroker, "T~", "after a topic is made")
		if s.since("5.5") {
			for _, page := range []string{"topicSeq=0 maxTopicNum=3", "topicSeq=3 maxTopicNum=3", "topicSeq=99 maxTopicNum=3", `topicSeq=3 maxTopicNum=3 dataVersion={"counter":77}`} {
				b.ok(topics.with(page), groups.with(strings.NewReplacer("topic", "group", "Topic", "Group").Replace(page)))
			}
			b.gets(protocol.SystemError, topics.with("topicSeq=3 maxTopicNum=3 dataVersion=stale"))
			b.gets(protocol.SystemError, groups.with("groupSeq=3 maxGroupNum=3 dataVersion=stale"))
		}
		b.checkServedCodes(standalone.BrokerCodes())
		for _, p := range processes {
			t.Go(func() { _ = p.Stop(t.Context()) })
		}
		told(protocol.UnregisterBroker, "", "at SIGTERM")
	})
}
