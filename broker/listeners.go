package broker

// Extra listeners. A client that came through one is shown that listener's
// advertised address wherever it would be shown the store host, since it dials
// the address in an offset message id. What is stored does not change.

import (
	"net"
	"net/netip"
	"strconv"

	"github.com/goddard-mq/goddard/broker/internal/discovery"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol/message"
)

// networks is how the broker is reached, and how it reaches name servers.
type networks struct {
	extra      conf.Bound
	extraHosts map[string]netip.AddrPort // by a listener's name
	finder     *discovery.Finder
}

func (b *Broker) listenExtra(open func(string) (net.Listener, error)) (err error) {
	if b.extra, err = b.cfg.ListenExtra(open); err != nil {
		return err
	}
	b.extraHosts = map[string]netip.AddrPort{}
	for _, l := range b.cfg.AdvertisedListeners {
		host, digits, _ := net.SplitHostPort(l.Addr) // conf has checked it
		port, _ := strconv.Atoi(digits)
		b.extraHosts[l.Name] = b.resolveHost("advertisedListeners", host, port)
	}
	return nil
}

// shownHost returns the store host for this client.
func (s *session) shownHost() netip.AddrPort {
	if s.extraHost.IsValid() {
		return s.extraHost
	}
	return s.live().storeHost
}

// shown returns records for this client. It may change them in place.
func (s *session) shown(records []byte) []byte {
	if s.extraHost.IsValid() {
		return message.Rehost(records, s.extraHost)
	}
	return records
}
