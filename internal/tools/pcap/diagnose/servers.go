package diagnose

import (
	"bytes"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/display"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/traffic"
	"github.com/goddard-mq/goddard/internal/tools/pcap/record"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
)

const (
	nameServerPort, brokerPort = 9876, 10911
	// stopTime is how long a clean stop may take, from its first sign to the closing of the ports.
	stopTime = time.Minute
)

// servers is what the capture says about who is at each address.
type servers struct {
	byAddress *table[netip.AddrPort, server]
	// byPort has the brokers that a route names by a host name, which a capture does not resolve.
	byPort *table[uint16, advertised]
	stores *table[string, storeID] // by broker name
	lastID storeID
	// stops has the last sign of a broker's clean stop on each host.
	stops *table[netip.Addr, mark]
	// hasRegistrations says that the capture has brokers' own traffic with name servers.
	hasRegistrations bool
}

// A server is one listening address. A broker's VIP port is a server of its own.
type server struct {
	address      netip.AddrPort
	advertised   advertised
	isNameServer bool
	isProxy      bool     // it has served gRPC
	member       memberID // if it is a DLedger port
	stopping     mark     // the last sign of a clean stop
	store        storeID
	reach
}

// advertised is a broker's entry in a route, or its own registration.
type advertised struct {
	broker, address string
	by              netip.AddrPort // the name server
	frame           int64
	routed          bool // clients were given it
}

// A storeID stands for the queues that a master and its slaves share. 0 is none.
type storeID int

func newServers(l *losses) *servers {
	return &servers{
		byAddress: newTable[netip.AddrPort, server](l, "server addresses"),
		byPort:    newTable[uint16, advertised](l, "server addresses"),
		stores:    newTable[string, storeID](l, "brokers"),
		stops:     &table[netip.Addr, mark]{},
	}
}

func (s *servers) at(address netip.AddrPort) *server {
	v := s.byAddress.use(address)
	v.address = address
	return v
}

func (v *server) servesNames() bool { return v.isNameServer || v.address.Port() == nameServerPort }

func (v *server) isMember() bool { return v.member.id != "" }

// addressed takes a DLedger request, which names its receiver.
func (s *servers) addressed(e *capture.Event) {
	if v := s.at(e.Conn.Server); !v.isMember() {
		v.member = memberID{traffic.Clip(e.DLedger.Group), traffic.Clip(e.DLedger.To)}
	}
}

func above(address netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(address.Addr(), address.Port()+record.VIPBelow)
}

// main returns the broker whose VIP port v is, or else v.
func (s *servers) main(v *server) *server {
	if v.advertised.broker == "" && !v.isNameServer {
		if m := s.byAddress.peek(above(v.address)); m != nil && (m.advertised.broker != "" || m.address.Port() == brokerPort) {
			return m
		}
	}
	return v
}

// advertisement returns how a server was given out, and whether v is its VIP port.
func (s *servers) advertisement(v *server) (a advertised, isVIP bool) {
	if m := s.main(v); m.advertised.broker != "" {
		return m.advertised, m != v
	}
	for _, offset := range []uint16{0, record.VIPBelow} {
		if a := s.byPort.peek(v.address.Port() + offset); a != nil {
			return *a, offset != 0
		}
	}
	return advertised{}, false
}

// name returns a server's name for the start of a sentence.
func (s *servers) name(v *server) string {
	switch m := s.main(v); {
	case m.advertised.broker != "":
		return "Broker " + display.Word(m.advertised.broker) + " at " + v.address.String()
	case v.isMember():
		return "Member " + display.Word(v.member.id) + " of DLedger group " + display.Word(v.member.group) + " at " + v.address.String()
	case v.isProxy:
		return "The proxy at " + v.address.String()
	case v.servesNames():
		return "The name server at " + v.address.String()
	}
	return "The server at " + v.address.String()
}

// storeOf returns the queues that an address serves. Once given, the answer does not change.
func (s *servers) storeOf(address netip.AddrPort) storeID {
	v := s.main(s.at(address))
	if v.store == 0 && v.advertised.broker != "" {
		v.store = *s.stores.use(v.advertised.broker)
	}
	if v.store == 0 {
		s.lastID++
		v.store = s.lastID
		s.share(v)
	}
	return v.store
}

// share lets the other replicas of a broker find its queues.
func (s *servers) share(v *server) {
	if v.advertised.broker == "" {
		return
	}
	if shared := s.stores.use(v.advertised.broker); *shared == 0 {
		*shared = v.store
	}
}

// parseAddress reads an address as Java writes it, with no brackets around an IPv6 host.
// For a host name the result has only the port.
func parseAddress(text string) netip.AddrPort {
	colon := strings.LastIndexByte(text, ':')
	port, _ := strconv.ParseUint(text[colon+1:], 10, 16)
	host, _ := netip.ParseAddr(strings.Trim(text[:max(colon, 0)], "[]"))
	return netip.AddrPortFrom(host.Unmap(), uint16(port))
}

func (s *servers) advertise(a advertised) {
	address := parseAddress(a.address)
	var known *advertised
	if address.IsValid() {
		v := s.at(address)
		known = &v.advertised
		defer s.share(v)
	} else {
		known = s.byPort.use(address.Port())
	}
	if known.broker != a.broker || a.routed && !known.routed {
		*known = a
	}
}

// routed takes the brokers in a name server's reply.
func (s *servers) routed(e *capture.Event, brokers []body.BrokerData) {
	for _, b := range brokers {
		for _, id := range slices.Sorted(maps.Keys(b.Addrs)) {
			s.advertise(advertised{traffic.Clip(b.BrokerName), traffic.Clip(b.Addrs[id]), e.Conn.Server, e.Number, true})
		}
	}
}

func (s *servers) listed(e *capture.Event) {
	s.at(e.Conn.Server).isNameServer = true
	var cluster body.ClusterInfo
	traffic.Unmarshal(e.Frame, &cluster)
	for _, name := range slices.Sorted(maps.Keys(cluster.Brokers)) {
		s.routed(e, []body.BrokerData{cluster.Brokers[name]})
	}
}

func (s *servers) registered(e *capture.Event) {
	s.hasRegistrations = true
	s.at(e.Conn.Server).isNameServer = true
	s.advertise(advertised{text(e.Frame, "brokerName"), text(e.Frame, "brokerAddr"), e.Conn.Server, e.Number, false})
}

func (s *servers) unregistered(e *capture.Event) {
	if address := parseAddress(text(e.Frame, "brokerAddr")); address.IsValid() {
		s.registered(e)
		s.stopping(s.at(address), e)
	}
}

// refused looks at a failed reply for a server's word that it is stopping.
func (s *servers) refused(e *capture.Event) {
	if e.Frame.Code == protocol.GoAway || e.Frame.Code == protocol.ServiceNotAvailable && bytes.Contains(e.Frame.Remark, []byte("is stopping")) {
		s.stopping(s.main(s.at(e.Conn.Server)), e)
	}
}

// goingAway takes the notice with which a gRPC server begins a clean stop. It also retires a single
// connection in that way, which is then taken for a stop only if the server dies within stopTime.
func (s *servers) goingAway(e *capture.Event) {
	if v := s.at(e.Conn.Server); !e.FromClient && e.Graceful {
		v.stopping = at(e)
	}
}

func (s *servers) stopping(v *server, e *capture.Event) {
	v.stopping = at(e)
	*s.stops.use(v.address.Addr()) = v.stopping
}

// stopSign returns the sign of a clean stop that came no more than stopTime before t, or the zero mark.
func (s *servers) stopSign(v *server, t time.Time) mark {
	sign := s.main(v).stopping
	// A name server or a DLedger port gives no sign, but one that goes with a broker of its host was stopped with it.
	if beside := s.stops.peek(v.address.Addr()); beside != nil && (v.servesNames() || v.isMember()) {
		sign = *beside
	}
	if sign.isSet() && t.Sub(sign.time) <= stopTime {
		return sign
	}
	return mark{}
}

// stopIsOver reports whether the outage that a sign announced has been judged already.
func (v *server) stopIsOver(sign mark) bool { return v.lastOutage != nil && v.lastOutage.stop == sign }

// isAway reports whether a server is known to be stopping, stopped or down.
func (s *servers) isAway(v *server, now time.Time) bool {
	sign := s.main(v).stopping
	stopped := sign.isSet() && v.lastHeard.time.Sub(sign.time) <= stopTime && !v.stopIsOver(sign)
	return stopped || s.stopSign(v, now).isSet() || v.silence != nil && v.silence.isOutage(now)
}

// isStopping reports whether a reply comes from a server that has begun a clean stop, and has not started again.
func (s *servers) isStopping(v *server, e *capture.Event) bool {
	sign := s.stopSign(v, e.Time)
	return sign.isSet() && !v.stopIsOver(sign)
}
