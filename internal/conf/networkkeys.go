package conf

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/protocol/certs"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// Transport holds what all servers know of their connections.
type Transport struct {
	TLS            certs.Settings // from the environment, not from keys
	UseTLS         bool
	TrustedProxies []netip.Prefix
	ExtraListeners header.Listeners
}

// Network holds the broker's settings of listeners and of finding name servers.
type Network struct {
	Transport
	AdvertisedListeners header.Listeners // one for each name among ExtraListeners

	FetchNameSrvAddrByDNSLookup     bool
	UpdateNameServerAddrPeriod      time.Duration
	FetchNamesrvAddrByAddressServer bool
	FetchNamesrvAddrInterval        time.Duration
	RMQAddressServerDomain          string
	RMQAddressServerSubGroup        string
}

func (t *Transport) securityKeys() table {
	return table{
		derive("useTLS", boolean(&t.UseTLS), "the value of `-Dtls.enable` if it is set, otherwise `true` only if TLS is enforced",
			"Use TLS for the connections that this server opens to other servers."),
		honour("trustedProxies", prefixes(&t.TrustedProxies), "",
			"The IP addresses and CIDR ranges of the load balancers that may send [PROXY protocol](networks.md#the-proxy-protocol) headers.").onlyOurs(),
	}
}

func (t *Transport) transportKeys() table {
	return append(t.securityKeys(),
		honour("extraListeners", listeners(&t.ExtraListeners), "",
			"[Additional addresses](networks.md#extra-listeners) to listen on, as `name://host:port;name://host:port`.").onlyOurs())
}

func (b *Broker) networkKeys() table {
	return slices.Concat(b.transportKeys(), table{
		honour("advertisedListeners", listeners(&b.AdvertisedListeners), "",
			"The address that is advertised to clients for each name in `extraListeners`, in the same form.").onlyOurs(),
		honour("fetchNameSrvAddrByDnsLookup", boolean(&b.FetchNameSrvAddrByDNSLookup), "false",
			"Register with every IP address of each host name in `namesrvAddr`."),
		honour("updateNameServerAddrPeriod", millis(&b.UpdateNameServerAddrPeriod, 1), "120000",
			"Milliseconds between the DNS look-ups of `fetchNameSrvAddrByDnsLookup`."),
		honour("fetchNamesrvAddrByAddressServer", boolean(&b.FetchNamesrvAddrByAddressServer), "false",
			"If `namesrvAddr` is not set, fetch the list of name servers from an HTTP address server."),
		honour("fetchNamesrvAddrInterval", longMillis(&b.FetchNamesrvAddrInterval, 1), "10000", "Milliseconds between requests to the address server."),
		honour("rmqAddressServerDomain", checked(&b.RMQAddressServerDomain, "host or host:port", func(s string) bool {
			_, err := ParseAddresses(withWebPort(s))
			return s == "" || (err == nil && madeOf(s, "._-:[]"))
		}), "", "The address server, as `host:port`, or as `host` for port 8080. Goddard never falls back on Java's default host."),
		honour("rmqAddressServerSubGroup", checked(&b.RMQAddressServerSubGroup, "the end of a URL's path", func(s string) bool {
			return s != "" && madeOf(s, "._-/?=&")
		}), "nsaddr", "The part of the address server's URL that follows `/rocketmq/`."),
	})
}

func withWebPort(domain string) string {
	if strings.LastIndexByte(domain, ':') > strings.LastIndexByte(domain, ']') {
		return domain
	}
	return domain + ":8080"
}

// AddressServer returns the URL that lists the name servers, or "" if none is to be asked.
func (n *Network) AddressServer() string {
	if !n.FetchNamesrvAddrByAddressServer || n.RMQAddressServerDomain == "" {
		return ""
	}
	return "http://" + withWebPort(n.RMQAddressServerDomain) + "/rocketmq/" + n.RMQAddressServerSubGroup
}

// ParseAddresses reads a list of name servers, as namesrvAddr does.
func ParseAddresses(s string) (list []string, err error) {
	if v := addresses(&list); !v.set(s) {
		return nil, fmt.Errorf("%s is not %s", quote(s), v.form)
	}
	return list, nil
}

// defaultNetwork applies the environment, which keys then override.
func (b *Broker) defaultNetwork(l *loader) {
	b.TLS, b.UseTLS = l.tls()
	for option, name := range map[string]string{"rocketmq.namesrv.domain": "rmqAddressServerDomain", "rocketmq.namesrv.domain.subgroup": "rmqAddressServerSubGroup"} {
		if where, s := l.lookup(option, ""); s != "" {
			l.apply(where, name, s)
		}
	}
}

func (b *Broker) resolveNetwork(l *loader) {
	if b.FetchNamesrvAddrByAddressServer && b.RMQAddressServerDomain == "" && len(b.NamesrvAddr) == 0 {
		l.note(slog.LevelWarn, l.where("fetchNamesrvAddrByAddressServer"),
			"fetchNamesrvAddrByAddressServer has no effect without rmqAddressServerDomain: Goddard does not ask Java's default host")
	}
	if l.given["extraListeners"].bad || l.given["advertisedListeners"].bad {
		return
	}
	for _, extra := range b.ExtraListeners {
		if b.AdvertisedListeners.Addr(extra.Name) == "" {
			l.fail(l.where("extraListeners"), "listener %s needs its address for clients in advertisedListeners", extra.Name)
		}
	}
	for i, told := range b.AdvertisedListeners {
		at, _ := netip.ParseAddrPort(told.Addr) // a host name is none of the errors
		switch where := l.where("advertisedListeners"); {
		case b.ExtraListeners.Addr(told.Name) == "":
			l.fail(where, "advertisedListeners names %s, which is not in extraListeners", told.Name)
		case b.AdvertisedListeners[:i].Addr(told.Name) != "":
			l.fail(where, "advertisedListeners names %s twice", told.Name)
		case at.Addr().IsUnspecified():
			l.fail(where, "advertisedListeners gives %s the address %s, which no client can dial", told.Name, told.Addr)
		}
	}
}

// Secure sets the TLS and PROXY fields of wire, whose Log is told of new
// certificates. It fails if the TLS files are unusable.
func (t *Transport) Secure(wire *remoting.Config) error {
	var served, dialled error
	wire.Proxies, wire.RequireTLS = t.TrustedProxies, t.TLS.Mode == certs.Enforcing
	wire.ServerTLS, served = t.TLS.ForServer(wire.Log)
	if t.UseTLS {
		wire.ClientTLS, dialled = t.TLS.ForClient(wire.Log)
	}
	err := cmp.Or(served, dialled)
	if err != nil && t.TLS.SelfSigned { // so tls.test.mode.enable is unset, and Java never read these files
		return fmt.Errorf("%w; to run without the configured certificates, as Java does, add tls.test.mode.enable=true to the TLS settings", err)
	}
	return err
}

// admitsByCertificate reports whether every client must show a certificate.
func (t *Transport) admitsByCertificate() bool {
	return t.TLS.Mode == certs.Enforcing && !t.TLS.TestMode && t.TLS.ClientCerts == certs.Require
}

// Bound is a server's open extra listeners.
type Bound struct {
	All   []net.Listener
	names map[string]string // by address
}

// ListenExtra opens ExtraListeners, all or none. open, unless nil, stands in for the network.
func (t *Transport) ListenExtra(open func(addr string) (net.Listener, error)) (Bound, error) {
	if open == nil {
		open = func(addr string) (net.Listener, error) { return net.Listen("tcp", addr) }
	}
	bound := Bound{names: map[string]string{}}
	for _, extra := range t.ExtraListeners {
		l, err := open(extra.Addr)
		if err != nil {
			return Bound{}, errors.Join(fmt.Errorf("cannot open %s of extraListeners: %w", extra.Name, err), bound.Close())
		}
		bound.All, bound.names[l.Addr().String()] = append(bound.All, l), extra.Name
	}
	return bound, nil
}

// NameOf returns the name of the listener that accepted conn, or "" for a main one.
func (b Bound) NameOf(conn *remoting.Conn) string {
	if len(b.All) == 0 {
		return ""
	}
	return b.names[conn.Listener().String()]
}

// Close is for listeners that no server has taken.
func (b Bound) Close() (err error) {
	for _, l := range b.All {
		err = errors.Join(err, l.Close())
	}
	return err
}

func listeners(p *header.Listeners) value {
	return value{
		java: javaString, form: fmt.Sprintf("name://host:port, up to %d separated by ';', as in outside://0.0.0.0:20911", header.MaxListeners),
		get: func() string { return p.String() },
		set: func(s string) bool {
			var err error
			*p, err = header.ParseListeners(s)
			return err == nil && !slices.ContainsFunc(*p, func(l header.Listener) bool {
				_, err := ParseAddresses(l.Addr)
				return err != nil
			})
		},
	}
}

func prefixes(p *[]netip.Prefix) value {
	return value{
		java: javaString, form: "IP addresses or ranges separated by ';', as in 10.0.0.7;10.1.0.0/16",
		get: func() string {
			texts := make([]string, len(*p))
			for i, prefix := range *p {
				texts[i] = prefix.String()
			}
			return strings.Join(texts, ";")
		},
		set: func(s string) bool {
			*p = nil
			for _, item := range items(s) {
				prefix, _ := netip.ParsePrefix(item)
				if addr, err := netip.ParseAddr(item); err == nil {
					prefix = netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen())
				}
				if !prefix.IsValid() || prefix.Addr().Is4In6() { // peers are never in that form
					return false
				}
				*p = append(*p, prefix)
			}
			return true
		},
	}
}
