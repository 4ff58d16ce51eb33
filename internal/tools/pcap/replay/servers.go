package replay

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/internal/logging"
	"github.com/goddard-mq/goddard/internal/tools/compare"
	"github.com/goddard-mq/goddard/internal/tools/pcap/record"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

// A server is a captured name server, a group's master, or its slaves.
type server struct {
	isBroker, isSlave bool
	// isController says that it is neither a name server nor a broker, and is not replayed.
	isController  bool
	name, cluster string
	// addrs are those by which the capture knows it. None is ever dialled.
	addrs     []string
	haAddr    string
	addressed bool // some connection goes to it
	// blank says that the capture shows a broker start with nothing.
	blank bool
	// lossy says that some of its traffic is missing.
	lossy bool
	// ahead is how far its clock is ahead of the capture's.
	ahead time.Duration
	// away are the times when name servers did not have the broker.
	away []period
	// outages and releases are in order.
	outages  []outage
	releases []release
	stalls   []*stall
	// sent holds when each message was first sent to it, by the message's identity.
	sent   map[string]time.Time
	topics map[string]*history
	groups map[string]*history

	// addr is where its traffic is replayed, or empty.
	addr string
	// levels are the delay levels of the broker there.
	levels []time.Duration
	// builtin holds the topics that the broker there had at first.
	builtin  map[string]bool
	comparer *compare.Comparer
	rewriter rewriter
}

type period struct{ from, to time.Time }

func (s *server) String() string {
	if s.isController {
		return "controller " + logging.Printable(s.name)
	}
	if !s.isBroker {
		return "name server " + logging.Printable(s.name)
	}
	if s.isSlave {
		return "a slave of " + logging.Printable(s.name)
	}
	return logging.Printable(s.name)
}

func (s *server) isMaster() bool { return s.isBroker && !s.isSlave }

func (s *server) knownAs(addr string) {
	if addr = goAddress(addr); !slices.Contains(s.addrs, addr) {
		s.addrs = append(s.addrs, addr)
	}
}

// goAddress adds the brackets that Java leaves off an IPv6 host.
func goAddress(addr string) string {
	if colon := strings.LastIndexByte(addr, ':'); strings.Count(addr, ":") > 1 && addr[0] != '[' {
		if parsed, err := netip.ParseAddrPort("[" + addr[:colon] + "]" + addr[colon:]); err == nil {
			return parsed.String()
		}
	}
	return addr
}

func isNameServerCode(code protocol.Code) bool {
	switch code {
	case protocol.PutKVConfig, protocol.GetKVConfig, protocol.DeleteKVConfig, protocol.GetKVListByNamespace,
		protocol.WipeWritePermOfBroker, protocol.AddWritePermOfBroker, protocol.DeleteTopicInNamesrv,
		protocol.UpdateNamesrvConfig, protocol.GetNamesrvConfig:
		return true
	}
	return isRouteQuery(code) || isRegistration(code)
}

func isControllerCode(code protocol.Code) bool {
	return code >= protocol.ControllerAlterSyncStateSet && code <= protocol.RaftBrokerHeartbeatEventRequest &&
		code != protocol.GetBrokerEpochCache && code != protocol.NotifyBrokerRoleChanged
}

// isBetweenGoddards reports whether a request is one of those that only Goddard has, and only its replicas make.
func isBetweenGoddards(code protocol.Code) bool { return code > 30000 && code < 30100 }

func isRouteQuery(code protocol.Code) bool {
	switch code {
	case protocol.GetRouteInfoByTopic, protocol.GetBrokerClusterInfo, protocol.GetAllTopicListFromNameServer, protocol.GetTopicsByCluster,
		protocol.GetSystemTopicListFromNS, protocol.GetUnitTopicList, protocol.GetHasUnitSubTopicList, protocol.GetHasUnitSubUnunitTopicList:
		return true
	}
	return false
}

// isRegistration reports whether a request is one that only brokers make of a name server.
func isRegistration(code protocol.Code) bool {
	switch code {
	case protocol.RegisterBroker, protocol.UnregisterBroker, protocol.QueryDataVersion, protocol.BrokerHeartbeat,
		protocol.RegisterTopicInNamesrv, protocol.GetBrokerMemberGroup:
		return true
	}
	return false
}

// An endpoint is an address that clients dialled, with the clues to whose it is.
type endpoint struct {
	addr  netip.AddrPort
	conns []*conn
	// asked counts its requests, and served those that it answered with success.
	asked, served tally
	// storeHost is in the ids that it gave, and recordHost in the records that it returned.
	storeHost, recordHost netip.AddrPort
	brokerName            string
}

// A tally counts requests by the kind of server that they are for.
type tally struct{ nameServer, controller, all int }

func (t *tally) add(code protocol.Code) {
	t.all++
	if isNameServerCode(code) {
		t.nameServer++
	} else if isControllerCode(code) {
		t.controller++
	}
}

func (s *script) findServers() {
	var endpoints []*endpoint
	byAddr := map[netip.AddrPort]*endpoint{}
	for _, c := range s.conns {
		if byAddr[c.Server] == nil {
			byAddr[c.Server] = &endpoint{addr: c.Server}
			endpoints = append(endpoints, byAddr[c.Server])
		}
		byAddr[c.Server].conns = append(byAddr[c.Server].conns, c)
	}
	for _, x := range s.exchanges {
		if x.code() != 0 {
			s.noteBrokers(x)
			byAddr[x.conn.Server].note(x)
			s.registers = s.registers || x.code() == protocol.RegisterBroker
		}
	}
	// A main port comes before the VIP port below it, and a host that stores before one that does not.
	readOnly := map[netip.Addr]int{}
	for _, e := range endpoints {
		if e.storeHost.IsValid() {
			readOnly[e.addr.Addr()] = -1
		}
	}
	slices.SortFunc(endpoints, func(a, b *endpoint) int {
		return cmp.Or(cmp.Compare(readOnly[a.addr.Addr()], readOnly[b.addr.Addr()]), a.addr.Addr().Compare(b.addr.Addr()), cmp.Compare(b.addr.Port(), a.addr.Port()))
	})
	for _, e := range endpoints {
		owner, vip := s.owner(e)
		if !vip {
			owner.knownAs(e.addr.String())
		}
		if e.storeHost.IsValid() {
			owner.knownAs(e.storeHost.String())
		}
		owner.addressed = owner.addressed || e.asked.all > 0
		s.registers = s.registers && (!owner.isBroker || e.asked.all == 0)
		for _, c := range e.conns {
			c.server, c.vip, owner.lossy = owner, vip, owner.lossy || c.lossy
		}
	}
	slices.SortStableFunc(s.servers, func(a, b *server) int { return cmp.Compare(a.name, b.name) })
}

func (e *endpoint) note(x *exchange) {
	e.asked.add(x.code())
	// A controller takes a broker's heartbeats as a name server does.
	if x.succeeded() && x.code() != protocol.BrokerHeartbeat {
		e.served.add(x.code())
	}
	if isNameServerCode(x.code()) {
		return
	}
	if x.reply != nil && !e.recordHost.IsValid() {
		if views := records(x.code(), x.reply.Frame); len(views) > 0 {
			e.recordHost = views[0].StoreHost()
		}
	}
	e.brokerName = cmp.Or(e.brokerName, x.field("bname"))
	if x.reply == nil || !isSend(x.code()) {
		return
	}
	e.brokerName = cmp.Or(e.brokerName, x.field("n"))
	first, _, _ := strings.Cut(x.reply.Frame.Fields.Get("msgId"), ",")
	if id, err := message.ParseOffsetID(first); err == nil && !e.storeHost.IsValid() {
		e.storeHost = id.Host
	}
}

// owner finds the server behind an endpoint. Behind NAT, routes give another
// address than the one on the wire, so it falls back on weaker clues.
func (s *script) owner(e *endpoint) (_ *server, vip bool) {
	// A client may ask a server for anything, so what it served says more.
	if kinds := cmp.Or(e.served, e.asked); 2*kinds.nameServer > kinds.all || 2*kinds.controller > kinds.all {
		return s.add(&server{name: e.addr.String(), isController: kinds.controller > kinds.nameServer}), false
	}
	if found := s.brokerAt(e.addr.String()); found != nil {
		return found, false
	}
	main := netip.AddrPortFrom(e.addr.Addr(), e.addr.Port()+record.VIPBelow)
	if found := s.brokerAt(main.String()); found != nil {
		return found, true
	}
	vip = e.storeHost.Port() == main.Port()
	if found := s.brokerAt(e.storeHost.String()); found != nil {
		return found, vip
	}
	// One that stores nothing, and returns what a master in the capture stored, is its slave.
	if master := s.brokerAt(e.recordHost.String()); master != nil && master.addressed && !e.storeHost.IsValid() && e.recordHost.Port() != main.Port() {
		return s.broker(master.name, true), false
	}
	if e.brokerName != "" {
		return s.broker(e.brokerName, false), vip
	}
	samePort := slices.DeleteFunc(slices.Clone(s.servers), func(b *server) bool {
		return !b.isBroker || b.addressed || len(b.addrs) == 0 || !strings.HasSuffix(b.addrs[0], fmt.Sprint(":", e.addr.Port()))
	})
	if len(samePort) == 1 {
		return samePort[0], false
	}
	for n := 0; ; n++ {
		name := "broker-" + string(rune('a'+n%26)) + strings.Repeat("x", n/26)
		if !slices.ContainsFunc(s.servers, func(b *server) bool { return b.name == name }) {
			return s.broker(name, false), vip
		}
	}
}

func (s *script) add(b *server) *server {
	b.topics, b.groups, b.sent = map[string]*history{}, map[string]*history{}, map[string]time.Time{}
	s.servers = append(s.servers, b)
	return b
}

// brokerAt prefers a master, for an address that has had both roles.
func (s *script) brokerAt(addr string) (found *server) {
	addr = goAddress(addr)
	for _, b := range s.servers {
		if b.isBroker && slices.Contains(b.addrs, addr) && (found == nil || found.isSlave) {
			found = b
		}
	}
	return found
}

func (s *script) findBroker(name string, isSlave bool) *server {
	for _, b := range s.servers {
		if b.isBroker && b.name == name && b.isSlave == isSlave {
			return b
		}
	}
	return nil
}

func (s *script) broker(name string, isSlave bool) *server {
	if b := s.findBroker(name, isSlave); b != nil {
		return b
	}
	return s.add(&server{isBroker: true, name: name, isSlave: isSlave})
}

// noteBrokers learns brokers from a registration, a route or a cluster's table.
func (s *script) noteBrokers(x *exchange) {
	if x.code() == protocol.RegisterBroker {
		var h header.RegisterBroker
		if header.Decode(x.request.Frame.Fields, &h) == nil {
			b := s.broker(h.BrokerName, h.BrokerID != body.MasterID)
			b.cluster, b.haAddr = h.ClusterName, h.HAServerAddr
			b.knownAs(h.BrokerAddr)
		}
	}
	for _, group := range x.listedBrokers() {
		for _, id := range slices.Sorted(maps.Keys(group.Addrs)) {
			b := s.broker(group.BrokerName, id != body.MasterID)
			b.cluster = group.Cluster
			b.knownAs(group.Addrs[id])
		}
	}
}

// listedBrokers returns those in a captured route or table.
func (x *exchange) listedBrokers() []body.BrokerData {
	var cluster body.ClusterInfo
	if x.code() == protocol.GetBrokerClusterInfo && x.answered(protocol.Success) && fastjson.Unmarshal(x.reply.Frame.Body, &cluster) == nil {
		return slices.Collect(maps.Values(cluster.Brokers))
	}
	return x.route().Brokers
}

// route returns the captured reply to a request for one, or an empty route.
func (x *exchange) route() (route body.Route) {
	if x.code() == protocol.GetRouteInfoByTopic && x.answered(protocol.Success) {
		// Early 4.x releases misspell the flag.
		_ = fastjson.Unmarshal(bytes.ReplaceAll(x.reply.Frame.Body, []byte(`"topicSynFlag"`), []byte(`"topicSysFlag"`)), &route)
	}
	return route
}
