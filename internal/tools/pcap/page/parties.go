package page

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/goddard-mq/goddard/internal/logging"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/display"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/traffic"
	"github.com/goddard-mq/goddard/protocol"
)

// parties works out who is at each end of a connection, for the lanes of the
// sequence diagram. It grows only with the rows of the page.
type parties struct {
	conns   map[int]*party
	servers map[netip.AddrPort]lane
	aliases map[netip.AddrPort]netip.AddrPort // a broker's other ports
}

// A party is the client of a connection, by whatever it says of itself.
type party struct {
	conn     *capture.Conn
	clientID string
	producer string
	broker   netip.AddrPort
	member   lane // if it is one of a DLedger group
}

type lane struct {
	Role string `json:"role"`
	Name string `json:"name"`
}

func newParties() parties {
	return parties{conns: map[int]*party{}, servers: map[netip.AddrPort]lane{}, aliases: map[netip.AddrPort]netip.AddrPort{}}
}

func label(text string) string {
	return logging.Printable(string(display.Mask([]byte(text[:min(len(text), 120)]))))
}

// memberLane has no address, since a member dials from another port than the one on which it listens.
func memberLane(group, id string) lane { return lane{"DLedger " + label(group), label(id)} }

func (ps parties) add(e *capture.Event) {
	p := ps.conns[e.Conn.ID]
	if p == nil {
		p = &party{conn: e.Conn}
		ps.conns[e.Conn.ID] = p
	}
	f, server := e.Frame, e.Conn.Server
	if e.Call != nil {
		ps.servers[server] = lane{"proxy", server.String()}
		p.clientID = cmp.Or(p.clientID, label(e.Call.Client))
	}
	if f == nil || f.IsResponse() || !e.FromClient {
		return
	}
	if d := e.DLedger; d != nil && d.To != "" {
		ps.servers[server] = memberLane(d.Group, d.To)
		if d.From != "" {
			p.member = memberLane(d.Group, d.From)
		}
		return
	}
	role := "broker"
	switch f.Code {
	case protocol.RegisterBroker:
		if addr, err := netip.ParseAddrPort(f.Fields.Get("brokerAddr")); err == nil {
			p.broker = addr
			ps.servers[addr] = lane{label(f.Fields.Get("brokerName") + "/" + f.Fields.Get("brokerId")), addr.String()}
			if ha, err := netip.ParseAddrPort(f.Fields.Get("haServerAddr")); err == nil {
				ps.aliases[ha] = addr
			}
		}
		fallthrough
	case protocol.GetRouteInfoByTopic, protocol.GetBrokerClusterInfo, protocol.QueryDataVersion:
		role = "name server"
	case protocol.SendMessage:
		p.producer = label(f.Fields.Get("producerGroup"))
	case protocol.SendMessageV2, protocol.SendBatchMessage:
		p.producer = label(f.Fields.Get("a"))
	case protocol.Heartbeat, protocol.PullMessage, protocol.LitePullMessage, protocol.PopMessage, protocol.UpdateConsumerOffset:
	default:
		role = ""
	}
	if _, known := ps.servers[server]; !known && role != "" {
		ps.servers[server] = lane{role, server.String()}
	}
	if p.clientID == "" {
		p.clientID = label(traffic.ClientID(e))
	}
}

func (ps parties) server(addr netip.AddrPort) lane {
	if main, ok := ps.aliases[addr]; ok {
		addr = main
	}
	l, known := ps.servers[addr]
	// A broker's fast port is 2 below its main one.
	if main, ok := ps.servers[netip.AddrPortFrom(addr.Addr(), addr.Port()+2)]; ok && l.Role == "broker" && main.Role != "name server" {
		return main
	} else if !known {
		return lane{"server", addr.String()}
	}
	return l
}

func (ps parties) client(p *party) lane {
	host := p.conn.Client.Addr().String()
	switch {
	case p.member != lane{}:
		return p.member
	case p.broker.IsValid():
		return ps.server(p.broker)
	case p.clientID != "":
		return lane{"client", p.clientID}
	case p.producer != "":
		return lane{"producer " + p.producer, host}
	case p.conn.Protocol == capture.ClassicHA || p.conn.Protocol == capture.ControllerHA:
		return lane{"slave", host}
	}
	return lane{"other clients", host}
}

// lanes returns the lanes, and for each connection those of its client and its server.
func (ps parties) lanes() (lanes []lane, conns map[int][2]int) {
	index, conns := map[lane]int{}, map[int][2]int{}
	number := func(l lane) int {
		if _, ok := index[l]; !ok {
			index[l], lanes = len(lanes), append(lanes, l)
		}
		return index[l]
	}
	for _, id := range slices.Sorted(maps.Keys(ps.conns)) {
		p := ps.conns[id]
		conns[id] = [2]int{number(ps.client(p)), number(ps.server(p.conn.Server))}
	}
	return lanes, conns
}
