package raw

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
)

// A broker is one that a name server is told of. Nothing dials its address.
type broker struct {
	request
	table, filters string
	count, state   int
}

// member is a broker of the group name~ in cluster C~.
func member(name string, id int) broker {
	port := 100*int(name[0]-'a'+1) + 2*id
	return broker{count: 1, request: ask(protocol.RegisterBroker, fmt.Sprintf(
		"clusterName=C~ brokerName=%s~ brokerId=%d brokerAddr=host~:%d haServerAddr=host~:%d compressed=false", name, id, port, port+1))}
}

func (b broker) with(fields ...string) broker { b.request = b.request.with(fields...); return b }

func (b broker) in(cluster string) broker { return b.with("clusterName=" + cluster) }

// topics takes words of the form name:queues:perm, or name:queues:perm:sysFlag.
func (b broker) topics(words string) broker { b.table = words; return b }

func (b broker) filterServers(items string) broker { b.filters = items; return b }

func (b broker) counter(n int) broker { b.count = n; return b }

func (b broker) stateVersion(n int) broker { b.state = n; return b }

func (b broker) dataVersion() string {
	return fmt.Sprintf(`{"counter":%d,"stateVersion":%d,"timestamp":1700000000000}`, b.count, b.state)
}

func (b broker) topicTable() string {
	return fmt.Sprintf(`{"dataVersion":%s,"topicConfigTable":{%s}}`, b.dataVersion(), list(b.table, func(word string) string {
		part := strings.Split(word+":0", ":")
		return fmt.Sprintf(`"%[1]s":{"topicName":"%[1]s","readQueueNums":%[2]s,"writeQueueNums":%[2]s,"perm":%s,"topicSysFlag":%s}`,
			part[0], part[1], part[2], part[3])
	}))
}

func (b broker) header(code protocol.Code) request {
	return b.as(code).with("-haServerAddr -compressed")
}

func (b broker) unregister() request { return b.header(protocol.UnregisterBroker) }

func (b broker) queryVersion() request {
	return b.header(protocol.QueryDataVersion).body(b.dataVersion())
}

func (b broker) register() request { return b.registerAs(body.Plain) }

func (b broker) registerAs(form body.Form) request {
	r := b.json(`{"filterServerList":[%s],"topicConfigSerializeWrapper":%s}`, b.filters, b.topicTable())
	r.finish = func(f *protocol.Frame) {
		if form != body.Plain {
			if plain, err := body.DecodeRegistration(f.Body, 0, protocol.Current); err == nil {
				f.Body, _ = plain.Encode(form)
				f.Fields = f.Fields.With("compressed", "true")
			}
		}
		if _, given := f.Fields.Lookup("bodyCrc32"); !given {
			f.Fields = f.Fields.With("bodyCrc32", strconv.Itoa(int(message.CRC(f.Body))))
		}
	}
	return r
}

// join registers a broker on a connection of its own, and returns that.
func (s *session) join(b broker) *conn {
	n := s.dialNameServer()
	n.ok(b.register())
	return n
}

// leave unregisters a broker. Java 5 only queues that, so a marker follows it
// through the queue.
func (c *conn) leave(r request) {
	c.do(r)
	marker := member("z", 0).in("Marker~")
	for side := range c.links {
		c.aside(side, marker.register())
		c.aside(side, marker.unregister())
	}
	c.until(clusterInfo(), c.omits("Marker~"))
}

func registrationScenarios() []suite.Scenario {
	return []suite.Scenario{
		cases("namesrv/register", register),
		cases("namesrv/register-forms", registrationForms),
		cases("namesrv/register-errors", registrationErrors),
		cases("namesrv/data-version", dataVersions),
		cases("namesrv/unregister", unregister),
		from("5", cases("namesrv/failover", failover)),
		from("5", strict(slow("namesrv/expiry", expiry))),
	}
}

func register(s *session) {
	slave, master := member("a", 1).topics("T~:2:6 U~:2:6"), member("a", 0).topics("T~:4:6 U~:1:6")
	early := s.join(slave)
	early.gets(protocol.TopicNotExist, route("T~"))
	n := s.join(master)
	early.ok(slave.register(), route("T~"), clusterInfo())
	n.ok(master.topics("T~:8:4 U~:1:6").register(), route("T~"))
	n.ok(master.topics("T~:8:4 V~:1:6").counter(2).register(), route("T~"), route("U~"), route("V~"))
	n.ok(master.topics("W~:1:6").counter(1).register(), route("W~"), route("T~"))
	n.ok(master.filterServers(`"127.0.0.1:7001"`).register(), route("T~"), master.register(), route("T~"))
	n.ok(master.with("brokerAddr=moved~:1").register(), route("T~"))
	early.ok(slave.with("brokerId=0").counter(5).register(), route("T~"), clusterInfo())
	n.oneWay(member("b", 0).topics("X~:1:6 Y~:1:6").register())
	n.soon(protocol.Success, route("X~"))
}

func registrationForms(s *session) {
	n := s.dialNameServer()
	table := func(name string) broker { return member(name, 0).topics(name + "T~:4:6 " + name + "U~:1:4") }
	n.ok(table("a").filterServers(`"127.0.0.1:7001"`).registerAs(body.Compressed4).by(java4), route("aT~"), table("a").queryVersion())
	s.dialNameServer().ok(table("b").registerAs(body.Compressed), route("bU~"))
	if s.since("5") {
		s.dialNameServer().ok(table("c").registerAs(body.Compressed5), route("cT~"))
	}
	s.dialNameServer().ok(table("d").register().body(table("d").topicTable()).by(protocol.V3_0_11-1), route("dT~"))
	s.dialNameServer().ok(table("e").with("bodyCrc32=0").register(), route("eT~"))
	s.dialNameServer().ok(table("f").body(""), table("f").queryVersion())
	s.dialNameServer().ok(table("g").with("-compressed -haServerAddr").register(), route("gT~"), member("g", 1).register())
	s.dialNameServer().ok(table("h").register().body(`{}`), clusterInfo())
	// A 5.x broker says that it has not compressed what it has.
	lying := table("i").registerAs(body.Compressed5)
	compress := lying.finish
	lying.finish = func(f *protocol.Frame) { compress(f); f.Fields = f.Fields.With("compressed", "false") }
	s.dialNameServer().ok(lying)
}

func registrationErrors(s *session) {
	n := s.dialNameServer()
	a := member("a", 0).topics("T~:4:6 U~:1:6")
	n.each(protocol.SystemError, a.register(), "bodyCrc32=1", "bodyCrc32=-1")
	n.gets(protocol.SystemError, a.register().body(`{"topicConfigSerializeWrapper":`))
	n.gets(protocol.SystemError, a.register().body(`{"topicConfigSerializeWrapper":{"topicConfigTable":{"T~":{"perm":"all"}}}}`))
	n.gets(protocol.SystemError, a.register().with("compressed=true").body("x\x9cnot deflate"))
	n.gets(protocol.TopicNotExist, route("T~"))
	n.ok(clusterInfo())
	n.each(protocol.SystemError, a.register(), "-brokerId", "brokerId=first")
	if s.since("5") { // 4.x would keep a null name, which spoils its tables for good.
		n.each(protocol.SystemError, a.register(), "-clusterName")
	}
	s.join(member("b", 0).topics("Only~:1:6"))
	s.dialNameServer().gets(protocol.SystemError, member("c", 0).with("brokerId=-1").register())
}

func dataVersions(s *session) {
	n := s.dialNameServer()
	a := member("a", 0).topics("T~:4:6 U~:1:6")
	n.ok(a.queryVersion(), a.register(), a.queryVersion(), a.counter(2).queryVersion(), a.counter(0).queryVersion())
	n.ok(a.queryVersion().body(`{"counter":1,"timestamp":1700000000000}`), a.queryVersion().body(`{"counter":1,"timestamp":1}`))
	n.ok(a.queryVersion().with("brokerAddr=other~:1"), a.queryVersion().with("-brokerName -brokerId"))
	if s.since("5") {
		n.ok(a.stateVersion(1).queryVersion(), a.in("Other~").queryVersion())
	}
	n.gets(protocol.SystemError, a.queryVersion().body("{"))
	n.ok(a.queryVersion().body(""))
	n.gets(protocol.SystemError, a.queryVersion().with("-brokerAddr"))
}

func unregister(s *session) {
	n := s.dialNameServer()
	master, slave, other := member("a", 0).topics("T~:4:6 U~:1:6"), member("a", 1), member("b", 0).topics("T~:2:6 V~:1:6")
	s.join(master)
	s.join(slave)
	closing := s.join(other)
	n.leave(member("c", 0).unregister())
	n.leave(master.unregister())
	n.ok(route("T~"), route("U~"), clusterInfo(), master.queryVersion())
	n.leave(slave.unregister())
	n.gets(protocol.TopicNotExist, route("U~"))
	n.ok(route("T~"), clusterInfo())
	closing.close()
	n.soon(protocol.TopicNotExist, route("T~"))
	n.ok(clusterInfo())

	// Only the connection of the latest registration speaks for a broker.
	old := s.join(master)
	s.join(master)
	old.close()
	n.fence()
	n.ok(route("T~"))

	// Of two brokers on one connection, Java drops only one when it closes.
	sharing := s.join(member("d", 0).topics("W~:1:6 X~:1:6"))
	sharing.ok(member("e", 0).topics("W~:1:6 X~:1:6").register())
	sharing.close()
	n.until(route("W~"), func(f *protocol.Frame) bool { return s.omits(`"d~"`)(f) || s.omits(`"e~"`)(f) })
	s.differs(sharedConnection, n, route("W~"), func(f *protocol.Frame) bool { return f.Code == protocol.TopicNotExist })
	n.leave(member("d", 0).unregister())
	n.leave(member("e", 0).unregister())

	n.gets(protocol.SystemError, member("c", 0).unregister().with("-brokerName"))
	n.gets(protocol.SystemError, member("c", 0).unregister().with("-brokerAddr"))
}

var sharedConnection = suite.Difference{
	Name: "A closed connection takes all its brokers out of the routes",
	Reason: "If several brokers registered over one connection and it closes, Goddard's name server removes them all. " +
		"Java removes only one, and sends clients to the others until they expire.",
}

var outranked = suite.Difference{
	Name: "An ignored registration changes nothing",
	Reason: "Both name servers ignore a registration if another broker holds the same id with a higher state version. " +
		"Java still moves the broker group to the ignored broker's zone, and Goddard does not.",
}

func failover(s *session) {
	master := member("a", 0).topics("T~:4:6 U~:1:6").stateVersion(2)
	n := s.join(master)
	rival := master.with("brokerAddr=rival~:1").topics("T~:8:6 U~:1:6")
	s.join(rival.stateVersion(1))
	n.ok(route("T~"), rival.queryVersion())
	s.join(rival.stateVersion(1).with("__ZONE_NAME=East"))
	s.differs(outranked, n, route("T~"), s.omits("East"))
	s.join(rival.stateVersion(3))
	n.ok(route("T~"), clusterInfo(), master.queryVersion())
	// A slave that says anything of acting masters brings its topics.
	s.join(member("b", 2).with("enableActingMaster=false").topics("V~:2:6 W~:1:6"))
	s.join(member("b", 3).with("enableActingMaster=false").topics("V~:3:6 W~:1:6"))
	n.ok(route("V~"))
	s.join(member("b", 1).with("enableActingMaster=true").topics("V~:1:6 W~:1:6"))
	n.ok(route("V~"), clusterInfo())
}

func expiry(s *session) {
	n := s.dialNameServer()
	brief := func(name string) broker {
		return member(name, 0).with("heartbeatTimeoutMillis=3000").topics(name + "T~:1:6 " + name + "U~:1:6")
	}
	s.join(brief("a"))
	s.join(brief("b"))
	silent := s.join(brief("c"))
	for began := time.Now(); time.Since(began) < 3500*time.Millisecond; time.Sleep(200 * time.Millisecond) {
		n.ok(brief("a").header(protocol.BrokerHeartbeat), brief("b").queryVersion())
	}
	n.ok(route("aT~"), route("bT~"))
	n.soon(protocol.TopicNotExist, route("cT~"))
	silent.fence()
	if replies := silent.do(clusterInfo()); replies[ours] != nil {
		s.fail("case", "the connection of an expired broker is still open")
	}
}
