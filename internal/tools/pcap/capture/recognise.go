package capture

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

// What a client may send first.
const (
	proxyV1      = "PROXY "
	proxyV2      = "\r\n\r\n\x00\r\nQUIT\n"
	http2Preface = messaging.Preface
	tlsHello     = "\x16\x03"
)

const (
	maxProxyHeader = 4 << 10
	maxServers     = 1 << 12
	// http2Segments is how many segments in a row must look like HTTP/2, without its preface and without a gRPC message.
	http2Segments = 3
)

// clues are what a connection has shown before its protocol is known.
type clues struct {
	past    [2]bool // the side is beyond its first bytes
	origin  netip.AddrPort
	http2   int   // segments in a row that look like it
	greeted int64 // the bytes of HTTP/2 that the server sent before the client's preface
	replica *replicaClues
}

// recognise looks at a side's next bytes for any protocol but remoting, whose
// frames are searched for afterwards. It returns the bytes that are still to be read.
func (s *stream) recognise(from int, at time.Time, b []byte) []byte {
	d := &s.sides[from]
	if !s.clues.past[from] && s.flow.Opened(from) {
		d.why = Malformed
		if is, _ := isHTTP2(b); is && from != s.client && !s.clues.past[1-from] {
			s.clues.greeted += int64(len(b))
			return nil
		}
		if from == s.client {
			b = append(d.buffer, b...)
			s.setBuffer(d, nil)
			var more bool
			if b, more = s.greeting(at, b); more {
				s.setBuffer(d, bytes.Clone(b))
				return nil
			}
		}
	}
	s.clues.past[from] = true
	if s.conn != nil || d.synced {
		return b
	}
	is, hasMessage := isHTTP2(b)
	if s.clues.http2++; !is {
		s.clues.http2 = 0
	}
	if hasMessage || is && !s.flow.Opened(from) && (s.clues.http2 == http2Segments || s.r.servers[s.ends[0]] == GRPC || s.r.servers[s.ends[1]] == GRPC) {
		s.open(GRPC, s.guessClient(from, nil), at)
		return b
	}
	if isTLS(b) && !s.flow.Opened(from) {
		s.open(TLS, s.guessClient(from, nil), at)
		return b
	}
	s.recogniseReplication(from, at, b)
	return b
}

// greeting reads the first bytes of a client. It returns those after any PROXY
// header, and whether it needs more to tell what they are.
func (s *stream) greeting(at time.Time, b []byte) (rest []byte, more bool) {
	size, origin := proxyHeader(b)
	if size > len(b) {
		return b, size <= maxProxyHeader
	} else if size > 0 {
		s.clues.origin, b = origin, b[size:]
	}
	switch {
	case bytes.HasPrefix(b, []byte(tlsHello)):
		s.open(TLS, s.client, at)
	case bytes.HasPrefix(b, []byte(http2Preface)):
		s.open(GRPC, s.client, at)
		s.r.stats.ControlBytes += int64(len(http2Preface))
		return b[len(http2Preface):], false
	default:
		return b, slices.ContainsFunc([]string{proxyV1, proxyV2, http2Preface, tlsHello}, func(start string) bool {
			return len(b) < len(start) && start[:len(b)] == string(b)
		})
	}
	return b, false
}

// proxyHeader returns the size of the PROXY header that b starts with, which is
// more than len(b) if it is not whole, and the client that it names.
func proxyHeader(b []byte) (size int, origin netip.AddrPort) {
	be := binary.BigEndian
	switch {
	case bytes.HasPrefix(b, []byte(proxyV1)):
		line, _, whole := bytes.Cut(b, []byte("\r\n"))
		if !whole {
			return len(b) + 1, origin
		}
		if words := strings.Fields(string(line)); len(words) == 6 && !strings.Contains(words[2], "%") {
			if words[1] == "TCP6" {
				words[2] = "[" + words[2] + "]"
			}
			origin, _ = netip.ParseAddrPort(words[2] + ":" + words[4])
		}
		return len(line) + 2, origin
	case !bytes.HasPrefix(b, []byte(proxyV2)):
		return 0, origin
	case len(b) < 16:
		return 16, origin
	}
	const tcp4, tcp6 = 0x11, 0x21
	switch size = 16 + int(be.Uint16(b[14:])); {
	case size > len(b):
	case b[13] == tcp4 && size >= 28:
		origin = netip.AddrPortFrom(netip.AddrFrom4([4]byte(b[16:])), be.Uint16(b[24:]))
	case b[13] == tcp6 && size >= 52:
		origin = netip.AddrPortFrom(netip.AddrFrom16([16]byte(b[16:])), be.Uint16(b[48:]))
	}
	return size, origin
}

// isTLS reports whether b is whole TLS records of application data.
func isTLS(b []byte) bool {
	for len(b) >= 5 && string(b[:3]) == "\x17\x03\x03" {
		size := 5 + int(binary.BigEndian.Uint16(b[3:]))
		if size >= len(b) {
			return size == len(b)
		}
		b = b[size:]
	}
	return false
}

// guessClient returns the side that dialled. The frame, if there is one, is the
// connection's first, and was sent by side from.
func (s *stream) guessClient(from int, f *protocol.Frame) int {
	const firstEphemeral = 32768
	src, dst := s.ends[from], s.ends[1-from]
	switch {
	case s.client != nobody:
		return s.client
	case (s.r.servers[src] == "") != (s.r.servers[dst] == ""):
		return either(s.r.servers[dst] != "", from)
	case f != nil && !f.IsResponse():
		switch f.Code {
		case protocol.CheckTransactionState, protocol.NotifyConsumerIDsChanged, protocol.ResetConsumerClientOffset,
			protocol.GetConsumerStatusFromClient, protocol.PushReplyMessageToClient, protocol.NotifyUnsubscribeLite:
			return 1 - from
		case protocol.GetConsumerRunningInfo, protocol.ConsumeMessageDirectly: // a broker gets these, and passes them on
		default:
			return from
		}
	case f != nil && (src.Port() < firstEphemeral || dst.Port() >= firstEphemeral):
		return 1 - from
	}
	return either(src.Port() > dst.Port(), from)
}

// either returns the side from if it is the one, and otherwise its peer.
func either(is bool, from int) int {
	if is {
		return from
	}
	return 1 - from
}

// open reports the connection.
func (s *stream) open(p Protocol, client int, at time.Time) {
	r := s.r
	r.conns++
	s.conn = &Conn{
		ID: r.conns, Client: s.ends[client], Server: s.ends[1-client], Protocol: p, Start: s.start,
		MidStream: !s.flow.Opened(client), Origin: s.clues.origin,
	}
	s.client, s.clues.replica = client, nil
	if len(r.servers) < maxServers {
		r.servers[s.conn.Server] = p
	}
	r.recognised[p]++
	if p == TLS || p == GRPC {
		for i := range s.sides {
			d := &s.sides[i]
			d.skipped += int64(len(d.buffer))
			d.synced, d.size, d.detail = p == GRPC && s.flow.Opened(i) && !s.clues.past[i], 0, ""
			if p == TLS {
				d.why = Encrypted
			}
			s.setBuffer(d, nil)
		}
	}
	if p == GRPC {
		s.calls = &calls{}
		r.stats.ControlBytes += s.clues.greeted
	}
	s.emit(client, &Event{Kind: Opened, Time: at})
}
