package remotingapi

// The request by which a proxy's remoting front says whose requests a connection carries.
//
// A proxy is believed if it signs with the brokers' own credentials, or may do anything. Its
// client is then judged, listed and stored as the born host by the client's address alone.
// Any other peer may make the claim too, since it gains nothing by it: each request must be
// allowed both at the address that was claimed and at that of the connection.

import (
	"crypto/rand"
	"net/netip"

	"github.com/goddard-mq/goddard/broker/internal/acl"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
)

func (s *session) speakFor(frame *protocol.Frame) (*protocol.Frame, error) {
	var h header.SpeakFor
	if err := header.Decode(frame.Fields, &h); err != nil {
		return nil, err
	}
	if s.claimed.IsValid() || s.peer.spokenFor.Load() != nil {
		return nil, protocol.Errorf(protocol.IllegalOperation, "the connection already speaks for a client")
	}
	if h.ClientAddr == "" {
		s.challenge = rand.Text()
		return reply(&header.SpeakFor{Challenge: s.challenge}, nil, nil)
	}
	client, err := netip.ParseAddrPort(h.ClientAddr)
	if err != nil {
		return nil, protocol.Errorf(protocol.SystemError, "header field clientAddr is %.64q, which is not an IP address and a port", h.ClientAddr)
	}
	if s.challenge == "" || h.Challenge != s.challenge {
		return nil, protocol.Errorf(protocol.NoPermission, "header field challenge is not the one that this connection was given")
	}
	client = netip.AddrPortFrom(client.Addr().Unmap().WithZone(""), client.Port())
	if s.believes(frame) {
		s.peer.spokenFor.Store(&client)
	} else {
		s.claimed = client.Addr()
	}
	return done(nil)
}

func (s *session) believes(frame *protocol.Frame) bool {
	guard := s.api.cfg.Guard
	if guard == nil || s.isSignedByBroker(frame) {
		return true
	}
	proxy, err := guard.Authenticate(&s.verifier, frame, s.conn.RemoteAddr().Addr())
	return err == nil && proxy.Unlimited()
}

// principal finds who signed a request, with the rights that they have at its addresses.
func (s *session) principal(r *request) (acl.Principal, error) {
	guard := s.api.cfg.Guard
	here, err := guard.Authenticate(&s.verifier, r.frame, r.Addr().Addr())
	if err != nil || !s.claimed.IsValid() {
		return here, err
	}
	there, err := guard.Authenticate(&s.verifier, r.frame, s.claimed)
	return here.And(there), err
}

// principalAs is principal for a request with another code.
func (s *session) principalAs(code protocol.Code, r *request) acl.Principal {
	guard := s.api.cfg.Guard
	here := guard.AuthenticateAs(code, r.frame, r.Addr().Addr())
	if !s.claimed.IsValid() {
		return here
	}
	return here.And(guard.AuthenticateAs(code, r.frame, s.claimed))
}
