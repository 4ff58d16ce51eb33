package remoting

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pires/go-proxyproto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
)

func serverTLS(t testing.TB) func() (*tls.Config, error) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	require.NoError(t, err)
	config := &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}, SessionTicketsDisabled: true}
	return func() (*tls.Config, error) { return config, nil }
}

func clientTLS() (*tls.Config, error) {
	return &tls.Config{InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}}, nil
}

func loopbackOnly() []netip.Prefix { return []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")} }

// after returns a client's settings that send preamble, a byte at a time, before all else.
func (r *rig) after(preamble string, secure bool) Config {
	cfg := Config{Dial: func(ctx context.Context, addr string) (net.Conn, error) {
		socket, err := r.network.Dial(ctx, addr)
		for i := 0; i < len(preamble) && err == nil; i++ {
			_, err = io.WriteString(socket, preamble[i:i+1])
		}
		return socket, err
	}}
	if secure {
		cfg.ClientTLS = clientTLS
	}
	return cfg
}

// echoes makes one call, and returns the peer that the server saw.
func (r *rig) echoes(cfg Config, body []byte) (netip.AddrPort, error) {
	c, err := Dial(r.t.Context(), addr, cfg, nil)
	if err != nil {
		return netip.AddrPort{}, err
	}
	defer synctest.Wait()
	defer c.Abort(ErrClosed)
	resp, err := c.Call(r.t.Context(), protocol.NewRequest(echo, nil, body))
	if err != nil {
		return netip.AddrPort{}, err
	}
	assert.Equal(r.t, string(body), string(resp.Body))
	return r.appendConns(nil)[0].RemoteAddr(), nil
}

func TestTLSModes(t *testing.T) {
	for name, c := range map[string]struct {
		cfg           Config
		plain, secure error
	}{
		"disabled":   {Config{Proxies: loopbackOnly()}, nil, protocol.ErrMalformed},
		"permissive": {Config{ServerTLS: serverTLS(t)}, nil, nil},
		"enforcing":  {Config{ServerTLS: serverTLS(t), RequireTLS: true}, ErrPlainText, nil},
	} {
		for secure, want := range map[bool]error{false: c.plain, true: c.secure} {
			withRig(t, c.cfg, func(t *testing.T, r *rig) {
				_, err := r.echoes(r.after("", secure), []byte(strings.Repeat("large ", 50_000)))
				if assert.Equal(t, want != nil, err != nil, "%s, TLS %t: %v", name, secure, err); want != nil {
					assert.ErrorIs(t, <-r.reasons, want, name)
				}
			})
		}
	}
}

func TestTLSOutlivesTheSweep(t *testing.T) {
	withRig(t, Config{ServerTLS: serverTLS(t)}, func(t *testing.T, r *rig) {
		c, err := Dial(t.Context(), addr, r.after("", true), nil)
		require.NoError(t, err)
		defer c.Abort(ErrClosed)
		for range 3 {
			resp, err := c.Call(t.Context(), protocol.NewRequest(echo, nil, make([]byte, 50_000)))
			require.NoError(t, err)
			assert.Len(t, resp.Body, 50_000)
			time.Sleep(2 * greetingTimeout)
			assert.Zero(t, r.budget.memory(), "a quiet connection keeps a large buffer")
		}
	})
}

func proxyHeader(t testing.TB, version byte, source string) string {
	from := net.TCPAddrFromAddrPort(netip.MustParseAddrPort(source))
	text, err := proxyproto.HeaderProxyFromAddrs(version, from, from).Format()
	require.NoError(t, err)
	return string(text)
}

func TestProxyHeaderNamesThePeer(t *testing.T) {
	withRig(t, Config{ServerTLS: serverTLS(t), Proxies: loopbackOnly()}, func(t *testing.T, r *rig) {
		for _, source := range []string{"192.0.2.7:4000", "[2001:db8::7]:4000"} {
			for version := byte(1); version <= 2; version++ {
				for _, secure := range []bool{false, true} {
					peer, err := r.echoes(r.after(proxyHeader(t, version, source), secure), []byte("x"))
					require.NoError(t, err)
					assert.Equal(t, source, peer.String())
				}
			}
		}
		for _, own := range []string{"", "PROXY UNKNOWN\r\n", proxyV2 + "\x20\x00\x00\x00"} {
			peer, err := r.echoes(r.after(own, false), []byte("x"))
			require.NoError(t, err)
			assert.True(t, peer.Addr().IsLoopback(), "%q", own)
		}
	})
}

func TestBadGreetingsAreNamed(t *testing.T) {
	trusting := Config{Proxies: loopbackOnly(), ServerTLS: serverTLS(t)}
	elsewhere := Config{Proxies: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}}
	header := proxyHeader(t, 1, "192.0.2.7:4000")
	for _, c := range []struct {
		cfg          Config
		input, cause string
	}{
		{Config{}, header, "trustedProxies"},
		{elsewhere, header, "trustedProxies"},
		{elsewhere, proxyHeader(t, 2, "192.0.2.7:4000"), "trustedProxies"},
		{trusting, header + header, "trustedProxies"},
		{trusting, "PROXY TCP4 nonsense\r\n", "bad PROXY header"},
		{trusting, "PROXY " + strings.Repeat("x", 200), "over 107 bytes"},
		{trusting, proxyV2 + "\x21\x11\xff\xff", "over the limit"},
		{trusting, "PROXY TCP4", "took over 10s"},
		{trusting, tlsRecord, "took over 10s"},
		{trusting, tlsRecord + "\x01\x00\x04\x09\x00\x00\x00", "TLS handshake"},
	} {
		withRig(t, c.cfg, func(t *testing.T, r *rig) {
			socket, err := r.network.Dial(t.Context(), addr)
			require.NoError(t, err)
			_, _ = io.WriteString(socket, c.input)
			_, _ = io.Copy(io.Discard, socket)
			assert.ErrorContains(t, <-r.reasons, c.cause, "%q", c.input)
		})
	}
}

func TestSilenceAfterAProxyHeaderIsOnlyIdle(t *testing.T) {
	withRig(t, Config{Proxies: loopbackOnly(), MaxIdle: time.Minute}, func(t *testing.T, r *rig) {
		_, err := r.after(proxyHeader(t, 2, "192.0.2.7:4000"), false).Open(t.Context(), addr)
		require.NoError(t, err)
		assert.ErrorIs(t, <-r.reasons, ErrIdle)
	})
}

func TestStalledHandshakesMakeWay(t *testing.T) {
	withRig(t, Config{ServerTLS: serverTLS(t)}, func(t *testing.T, r *rig) {
		for range maxHandshakes {
			_, err := r.after(tlsRecord, false).Open(t.Context(), addr)
			require.NoError(t, err)
		}
		synctest.Wait()
		start := time.Now()
		_, err := r.echoes(r.after("", false), []byte("x"))
		require.NoError(t, err)
		assert.Zero(t, time.Since(start), "plain text waited for handshakes")
		_, err = r.echoes(r.after("", true), []byte("x"))
		require.NoError(t, err)
		assert.InDelta(t, handshakeGrace, time.Since(start), float64(sweepInterval))
	})
}

func TestDiversion(t *testing.T) {
	for _, secure := range []bool{false, true} {
		taken := make(chan net.Conn, 1)
		divert := Diversion{Prefix: "PRIVATE/1", Take: func(c net.Conn) { taken <- c }}
		withRig(t, Config{ServerTLS: serverTLS(t), RequireTLS: secure, MaxIdle: time.Second, Divert: divert}, func(t *testing.T, r *rig) {
			near, err := r.after("", secure).Open(t.Context(), addr)
			require.NoError(t, err)
			_, err = io.WriteString(near, divert.Prefix+"early, ")
			require.NoError(t, err)
			far := <-taken
			time.Sleep(time.Minute)
			assert.Empty(t, r.appendConns(nil))
			assert.Empty(t, r.reasons, "it was given a handler")
			go func() {
				_, _ = io.WriteString(near, "late")
				_ = near.Close()
			}()
			all, err := io.ReadAll(far)
			require.NoError(t, err)
			assert.Equal(t, "early, late", string(all))

			_, err = r.echoes(r.after("", secure), []byte("x"))
			assert.NoError(t, err)
		})
	}
}

func FuzzGreeting(f *testing.F) {
	for _, seed := range []string{proxyHeader(f, 1, "192.0.2.7:1"), proxyHeader(f, 2, "[::2]:1") + "OTHER", tlsRecord, "\x00"} {
		f.Add([]byte(seed))
	}
	cfg := Config{Proxies: []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0")}, Divert: Diversion{Prefix: "OTHER"}}.withDefaults()
	f.Fuzz(func(t *testing.T, input []byte) {
		near, far := net.Pipe()
		require.NoError(t, near.Close())
		r := reader{Conn: newConn(&cfg, &resumed{Conn: far, peer: netip.MustParseAddrPort("127.0.0.1:1"), unread: input}, newBudget(nil))}
		r.buf = make([]byte, 0, smallBuffer)
		if r.greet() == nil {
			assert.Contains(t, string(input), string(r.buf))
			assert.True(t, r.peer.IsValid())
		}
	})
}
