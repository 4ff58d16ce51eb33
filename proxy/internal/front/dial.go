package front

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/pires/go-proxyproto"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/acl"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

const (
	// withPolicies is 5.3.0, the first release whose policies can name source addresses.
	withPolicies protocol.Version = 473
	// maxVetted is how many accounts a connection remembers, and maxHints how many brokers a dialer does.
	maxVetted, maxHints = 8, 4096
)

// A dialer opens connections on which a client has none of the rights of the proxy's address.
//
//   - A Goddard broker is told the client's address by header.SpeakForCode.
//   - Java's is told by a PROXY header, from 5.3.0 on.
//   - An older one cannot be told, and goes by addresses only in the white lists of ACL 1.0. It
//     gets no request that it would let pass for coming from the proxy.
type dialer struct {
	wire remoting.Config // which does not sign
	sign func(*protocol.Frame)

	// takesHeader has the brokers that last took a PROXY header. That saves a connection, and
	// is safe when stale: a broker believes the header or closes the connection.
	mu          sync.Mutex
	takesHeader map[string]bool
}

func newDialer(wire remoting.Config) *dialer {
	d := &dialer{wire: wire, sign: wire.Sign, takesHeader: map[string]bool{}}
	d.wire.Sign, d.wire.Observe = nil, nil
	if d.wire.Dial == nil {
		d.wire.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", addr)
		}
	}
	return d
}

// An upstream is a connection to a broker, for one client.
type upstream struct {
	*remoting.Conn
	// vetsAccounts is set if the broker has ACL 1.0 and does not know the client's address.
	vetsAccounts bool

	mu     sync.Mutex
	vetted []string // access keys
}

type acceptor = func(*remoting.Conn) remoting.Handler

func (d *dialer) dial(ctx context.Context, addr string, client netip.AddrPort, accept acceptor) (*upstream, error) {
	if d.isHinted(addr) {
		conn, err := d.dialWithHeader(ctx, addr, client, accept)
		if err != nil {
			d.doubt(addr)
			return nil, err
		}
		return &upstream{Conn: conn}, nil
	}
	plain, err := remoting.Dial(ctx, addr, d.wire, accept)
	if err != nil {
		return nil, err
	}
	u, err := d.introduce(ctx, plain, addr, client, accept)
	if err != nil || u.Conn != plain {
		_ = plain.Close()
	}
	return u, err
}

// introduce finds what kind of broker a new connection leads to.
func (d *dialer) introduce(ctx context.Context, plain *remoting.Conn, addr string, client netip.AddrPort, accept acceptor) (*upstream, error) {
	greeting, err := probe(ctx, plain, header.SpeakForCode, nil)
	if err != nil {
		return nil, err
	}
	if greeting.Code == protocol.Success {
		return &upstream{Conn: plain}, d.speakFor(ctx, plain, client, greeting)
	}
	if greeting.Version >= withPolicies {
		if conn := d.tryHeader(ctx, addr, client, accept); conn != nil {
			return &upstream{Conn: conn}, nil
		}
	}
	settings, err := probe(ctx, plain, protocol.GetBrokerConfig, nil)
	switch {
	case err != nil:
		return nil, err
	case settings.Code == protocol.Success && checksAccess(settings):
		return nil, whiteListed(addr)
	case settings.Code != protocol.Success && greeting.Version >= withPolicies:
		return nil, protocol.Errorf(protocol.NoPermission, "the broker at %s has access control on, and takes no PROXY header, so it would judge the client by the proxy's address", addr)
	}
	return &upstream{Conn: plain, vetsAccounts: settings.Code != protocol.Success}, nil
}

func (d *dialer) speakFor(ctx context.Context, conn *remoting.Conn, client netip.AddrPort, greeting *protocol.Frame) error {
	h := header.SpeakFor{ClientAddr: client.String()}
	if err := header.Decode(greeting.Fields, &h); err != nil {
		return err
	}
	req := protocol.NewRequest(header.SpeakForCode, header.Encode(&h), nil)
	if d.sign != nil {
		d.sign(req)
	}
	resp, err := conn.Call(ctx, req)
	if err != nil {
		return err
	}
	return resp.Err()
}

// tryHeader returns a connection that began with a PROXY header, or nil if the broker does not answer on one.
func (d *dialer) tryHeader(ctx context.Context, addr string, client netip.AddrPort, accept acceptor) *remoting.Conn {
	conn, err := d.dialWithHeader(ctx, addr, client, accept)
	if err != nil {
		return nil
	}
	if _, err := probe(ctx, conn, header.SpeakForCode, nil); err != nil {
		_ = conn.Close()
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.takesHeader) >= maxHints {
		clear(d.takesHeader)
	}
	d.takesHeader[addr] = true
	return conn
}

func (d *dialer) dialWithHeader(ctx context.Context, addr string, client netip.AddrPort, accept acceptor) (*remoting.Conn, error) {
	wire := d.wire
	wire.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
		socket, err := d.wire.Dial(ctx, addr)
		if err != nil {
			return nil, err
		}
		source := net.TCPAddrFromAddrPort(client) // and the destination, which must be of its family and is not used
		if _, err := proxyproto.HeaderProxyFromAddrs(2, source, source).WriteTo(socket); err != nil {
			_ = socket.Close()
			return nil, err
		}
		return socket, nil
	}
	return remoting.Dial(ctx, addr, wire, accept)
}

func (d *dialer) isHinted(addr string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.takesHeader[addr]
}

// doubt says that another kind of broker may now be at an address.
func (d *dialer) doubt(addr string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.takesHeader, addr)
}

// vet returns a refusal if the account that a request names has the proxy on its own white
// list. The broker would not check the signature, and shows that by taking a wrong one.
func (u *upstream) vet(ctx context.Context, req *protocol.Frame) error {
	if !u.vetsAccounts {
		return nil
	}
	key := req.Fields.Get(acl.AccessKeyField)
	u.mu.Lock()
	vetted := slices.Contains(u.vetted, key)
	u.mu.Unlock()
	if vetted {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookupPatience)
	defer cancel()
	resp, err := probe(ctx, u.Conn, protocol.GetBrokerConfig, protocol.Fields{}.With(acl.AccessKeyField, key).With(acl.SignatureField, "none"))
	if err != nil {
		return err
	}
	if resp.Code == protocol.Success {
		return whiteListed(u.RemoteAddr().String())
	}
	const longestKey = 256
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(key) <= longestKey {
		u.vetted = append(u.vetted[max(0, len(u.vetted)-maxVetted+1):], key)
	}
	return nil
}

// probe makes a request with no rights, and fails if the reply does not show what the broker thinks of that.
func probe(ctx context.Context, conn *remoting.Conn, code protocol.Code, fields protocol.Fields) (*protocol.Frame, error) {
	resp, err := conn.Call(ctx, protocol.NewRequest(code, fields, nil))
	if err == nil && (resp.Code == protocol.SystemBusy || resp.Code == protocol.GoAway) {
		return nil, fmt.Errorf("it is busy or stopping: %w", resp.Err())
	}
	return resp, err
}

func checksAccess(settings *protocol.Frame) bool {
	lines := strings.Fields(string(settings.Body))
	return slices.Contains(lines, "aclEnable=true") || slices.Contains(lines, "authorizationEnabled=true")
}

func whiteListed(addr string) error {
	return protocol.Errorf(protocol.NoPermission, "the broker at %s has the proxy on a white list, which would give the client the proxy's rights; take it off that list", addr)
}
