package packet

import (
	"encoding/binary"
	"net/netip"
	"time"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
)

// Segment is a TCP segment.
type Segment struct {
	Time               time.Time
	Src, Dst           netip.AddrPort
	Seq, Ack           uint32
	SYN, ACK, FIN, RST bool
	Window             uint16 // not scaled
	Payload            []byte
	Missing            int // bytes after Payload that the snap length cut off
}

// Link types, as tcpdump.org numbers them.
const (
	linkNull      = 0
	linkEthernet  = 1
	linkRawBSD    = 12
	linkRawOpen   = 14
	linkRaw       = 101
	linkLoop      = 108
	linkLinuxSLL  = 113
	linkIPv4      = 228
	linkIPv6      = 229
	linkLinuxSLL2 = 276
)

// A verdict is what a packet turned out to be.
type verdict uint8

const (
	isSegment verdict = iota
	notTCP
	unreadable // its headers are cut short or malformed
	fragment
	unknownLink
)

const maxTunnels = 4

// A dissector takes a packet's layers apart without allocating.
type dissector struct {
	ethernet layers.Ethernet
	vlan     layers.Dot1Q
	ip4      layers.IPv4
	tcp      layers.TCP

	cut     int // bytes of this packet that were not captured
	tunnels int
}

func (d *dissector) dissect(r *record, s *Segment) verdict {
	*s = Segment{Time: r.time}
	d.cut, d.tunnels = max(0, r.length-len(r.data)), 0
	b := r.data
	switch r.link {
	case linkEthernet:
		return d.frame(b, s)
	case linkRaw, linkRawBSD, linkRawOpen, linkIPv4, linkIPv6:
		return d.ip(b, s)
	case linkNull, linkLoop:
		// The family's number and byte order depend on the system, so IP's own version decides.
		return d.ip(b[min(4, len(b)):], s)
	case linkLinuxSLL:
		if len(b) < 16 {
			return unreadable
		}
		return d.typed(layers.EthernetType(binary.BigEndian.Uint16(b[14:])), b[16:], s)
	case linkLinuxSLL2:
		if len(b) < 20 {
			return unreadable
		}
		return d.typed(layers.EthernetType(binary.BigEndian.Uint16(b)), b[20:], s)
	}
	return unknownLink
}

func (d *dissector) frame(b []byte, s *Segment) verdict {
	if d.ethernet.DecodeFromBytes(b, gopacket.NilDecodeFeedback) != nil {
		return unreadable
	}
	return d.typed(d.ethernet.EthernetType, d.ethernet.Payload, s)
}

func (d *dissector) typed(kind layers.EthernetType, b []byte, s *Segment) verdict {
	const oldQinQ = 0x9100
	for kind == layers.EthernetTypeDot1Q || kind == layers.EthernetTypeQinQ || kind == oldQinQ {
		if len(b) < 4 || d.vlan.DecodeFromBytes(b, gopacket.NilDecodeFeedback) != nil {
			return unreadable
		}
		kind, b = d.vlan.Type, d.vlan.Payload
	}
	if kind != layers.EthernetTypeIPv4 && kind != layers.EthernetTypeIPv6 {
		return notTCP
	}
	return d.ip(b, s)
}

func (d *dissector) ip(b []byte, s *Segment) verdict {
	if d.tunnels++; len(b) == 0 || d.tunnels > maxTunnels {
		return unreadable
	}
	switch b[0] >> 4 {
	case 4:
		return d.ipv4(b, s)
	case 6:
		return d.ipv6(b, s)
	}
	return notTCP
}

func (d *dissector) ipv4(b []byte, s *Segment) verdict {
	ip := &d.ip4
	if ip.DecodeFromBytes(b, gopacket.NilDecodeFeedback) != nil {
		return unreadable
	}
	if ip.FragOffset != 0 {
		return fragment
	}
	payload, length := ip.Payload, int(ip.Length)-len(ip.Contents)
	if binary.BigEndian.Uint16(b[2:]) == 0 { // segmentation offload leaves the length out
		payload = b[len(ip.Contents):]
		length = len(payload) + d.cut
	}
	return d.transport(ip.Protocol, netip.AddrFrom4([4]byte(ip.SrcIP)), netip.AddrFrom4([4]byte(ip.DstIP)), payload, length, s)
}

// ipv6 does without gopacket, which refuses the length 0 of segmentation offload.
func (d *dissector) ipv6(b []byte, s *Segment) verdict {
	if len(b) < 40 {
		return unreadable
	}
	src, dst := netip.AddrFrom16([16]byte(b[8:])), netip.AddrFrom16([16]byte(b[24:]))
	next, length := layers.IPProtocol(b[6]), int(binary.BigEndian.Uint16(b[4:]))
	if b = b[40:]; length == 0 {
		length = len(b) + d.cut
	}
	b = b[:min(length, len(b))]
	for {
		size := 8
		switch next {
		case layers.IPProtocolIPv6HopByHop, layers.IPProtocolIPv6Routing, layers.IPProtocolIPv6Destination:
			if len(b) >= size {
				size += 8 * int(b[1])
			}
		case layers.IPProtocolIPv6Fragment:
			if len(b) >= size && binary.BigEndian.Uint16(b[2:])>>3 != 0 {
				return fragment
			}
		default:
			return d.transport(next, src, dst, b, length, s)
		}
		if len(b) < size {
			return unreadable
		}
		next, b, length = layers.IPProtocol(b[0]), b[size:], length-size
	}
}

// transport reads an IP payload of the given length, of which b was captured.
func (d *dissector) transport(protocol layers.IPProtocol, src, dst netip.Addr, b []byte, length int, s *Segment) verdict {
	const vxlanPort, linuxVXLANPort, vxlanHeaders = 4789, 8472, 16
	switch protocol {
	case layers.IPProtocolTCP:
	case layers.IPProtocolIPv4, layers.IPProtocolIPv6:
		return d.ip(b, s)
	case layers.IPProtocolUDP:
		if len(b) > vxlanHeaders {
			if port := binary.BigEndian.Uint16(b[2:]); port == vxlanPort || port == linuxVXLANPort {
				return d.frame(b[vxlanHeaders:], s)
			}
		}
		return notTCP
	default:
		return notTCP
	}
	if len(b) < 20 {
		return unreadable
	}
	// Any error is about the options, which a short snap length cuts and we do not need.
	tcp := &d.tcp
	_ = tcp.DecodeFromBytes(b, gopacket.NilDecodeFeedback)
	start := int(tcp.DataOffset) * 4
	if start < 20 || start > length || length > maxPacket {
		return unreadable
	}
	s.Src, s.Dst = netip.AddrPortFrom(src, uint16(tcp.SrcPort)), netip.AddrPortFrom(dst, uint16(tcp.DstPort))
	s.Seq, s.Ack, s.Window = tcp.Seq, tcp.Ack, tcp.Window
	s.SYN, s.ACK, s.FIN, s.RST = tcp.SYN, tcp.ACK, tcp.FIN, tcp.RST
	s.Payload = b[min(start, len(b)):]
	s.Missing = length - start - len(s.Payload)
	return isSegment
}
