package certs

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/testca"
)

const password = "pâss word"

// meet returns what the client saw of a handshake, or the error of either end.
func meet(t *testing.T, server, client Source) (tls.ConnectionState, error) {
	theirs, err := server()
	require.NoError(t, err)
	ours, err := client()
	require.NoError(t, err)
	near, far := net.Pipe()
	// A pipe has no buffer, so two ends that both write would wait for ever.
	require.NoError(t, near.SetDeadline(time.Now().Add(time.Millisecond)))
	go func() {
		_, _ = tls.Server(far, theirs).Write([]byte("!"))
		_ = far.Close()
	}()
	defer near.Close() //nolint:errcheck // a pipe's never fails
	conn := tls.Client(near, ours)
	_, err = conn.Read(make([]byte, 1))
	return conn.ConnectionState(), err
}

func sources(t *testing.T, s Settings, log *slog.Logger) (server, client Source) {
	server, err := s.ForServer(log)
	require.NoError(t, err)
	client, err = s.ForClient(log)
	require.NoError(t, err)
	return server, client
}

func end(pair testca.Pair, trust string) End {
	return End{CertPath: pair.Cert, KeyPath: pair.Key, Verify: trust != "", TrustCertPath: trust}
}

func TestWhoIsLetIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca, other := testca.New(t, "ours"), testca.New(t, "theirs")
		server, good, stranger := ca.Issue("server"), ca.Issue("client"), other.Issue("client")
		for name, c := range map[string]struct {
			Settings
			in bool
		}{
			"no checks":               {Settings{Server: end(server, "")}, true},
			"both checked":            {Settings{Server: end(server, ca.Cert), ClientCerts: Require, Client: end(good, ca.Cert)}, true},
			"no certificate":          {Settings{Server: end(server, ca.Cert), ClientCerts: Require}, false},
			"a stranger's":            {Settings{Server: end(server, ca.Cert), ClientCerts: Require, Client: end(stranger, "")}, false},
			"optional":                {Settings{Server: end(server, ca.Cert), ClientCerts: Optional}, true},
			"any certificate":         {Settings{Server: end(server, ""), ClientCerts: Require, Client: end(stranger, "")}, true},
			"any, but not none":       {Settings{Server: end(server, ""), ClientCerts: Require}, false},
			"an untrusted server":     {Settings{Server: end(server, ""), Client: end(good, other.Cert)}, false},
			"self-signed, and checks": {Settings{SelfSigned: true, Server: end(testca.Pair{}, ca.Cert), ClientCerts: Require, Client: end(good, "")}, true},
			"self-signed, a stranger": {Settings{SelfSigned: true, Server: end(testca.Pair{}, ca.Cert), ClientCerts: Require, Client: end(stranger, "")}, false},
			"test mode ignores files": {Settings{TestMode: true, Server: End{CertPath: "absent"}, ClientCerts: Require, Client: end(good, other.Cert)}, true},
		} {
			c.Mode = Enforcing
			server, client := sources(t, c.Settings, nil)
			_, err := meet(t, server, client)
			assert.Equal(t, c.in, err == nil, "%s: %v", name, err)
		}
	})
}

func TestReload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca := testca.New(t, "ours")
		live, next := ca.Issue("first"), ca.Issue("second")
		var log strings.Builder
		server, client := sources(t, Settings{Mode: Permissive, Server: end(live, "")}, slog.New(slog.NewTextHandler(&log, nil)))
		served := func() string {
			time.Sleep(recheckInterval)
			state, err := meet(t, server, client)
			require.NoError(t, err)
			return state.PeerCertificates[0].Subject.CommonName
		}
		assert.Equal(t, "first", served())
		require.NoError(t, os.Rename(next.Cert, live.Cert))
		assert.Equal(t, "first", served(), "half of a change")
		require.NoError(t, os.Remove(live.Key))
		assert.Equal(t, "first", served())
		assert.Equal(t, "first", served())
		assert.Equal(t, 2, strings.Count(log.String(), "last good ones"), "each trouble is told once")
		require.NoError(t, os.Rename(next.Key, live.Key))
		assert.Equal(t, "second", served())
		assert.Contains(t, log.String(), "reloaded")
	})
}

func TestUnusableFilesAreNamed(t *testing.T) {
	ca := testca.New(t, "ours")
	a, b := ca.Issue("a"), ca.Issue("b")
	for cause, e := range map[string]End{
		"needs tls.server.certPath":      {},
		"tls.server.keyPath: open":       {CertPath: a.Cert, KeyPath: a.Key + "x"},
		"not a regular file":             {CertPath: t.TempDir(), KeyPath: a.Key},
		"holds no PEM private key":       {CertPath: a.Cert, KeyPath: a.Cert},
		"does not match":                 {CertPath: a.Cert, KeyPath: b.Key},
		"holds no PEM certificate":       end(a, a.Key),
		"keyPassword is not set":         {CertPath: a.Cert, KeyPath: "testdata/aes256.sealed"},
		"convert it with `openssl pkcs8": {CertPath: a.Cert, KeyPath: "testdata/rc2.key", KeyPassword: password},
	} {
		_, err := Settings{Mode: Permissive, Server: e}.ForServer(nil)
		assert.ErrorContains(t, err, cause)
	}
}

func read(t testing.TB, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func sealedKeys(t testing.TB) []string {
	paths, err := filepath.Glob("testdata/*.sealed")
	require.NoError(t, err)
	require.Len(t, paths, 10)
	return paths
}

func TestKeysThatOpenSSLEncrypted(t *testing.T) {
	parse := func(text []byte) any {
		block, _ := pem.Decode(text)
		key, err := x509.ParsePKCS8PrivateKey(block.Bytes)
		if err != nil {
			key, err = x509.ParseECPrivateKey(block.Bytes)
		}
		require.NoError(t, err)
		return key
	}
	want := parse(read(t, "testdata/plain.key"))
	for _, path := range sealedKeys(t) {
		plain, err := plainKey(read(t, path), password)
		require.NoError(t, err, path)
		assert.Equal(t, want, parse(plain), path)
		_, err = plainKey(read(t, path), "wrong")
		assert.ErrorIs(t, err, errPassword, path)
	}
}

func FuzzEncryptedKey(f *testing.F) {
	for _, path := range sealedKeys(f) {
		block, _ := pem.Decode(read(f, path))
		f.Add(block.Bytes)
	}
	f.Fuzz(func(t *testing.T, der []byte) {
		if plain, err := decryptPKCS8(der, password); err == nil {
			assert.Less(t, len(plain), len(der))
		}
	})
}

func TestSuites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, c := range []struct {
			protocols, ciphers string
			version, cipher    uint16
		}{
			{"", "", tls.VersionTLS13, 0},
			{"TLSv1.1, TLSv1.2", "", tls.VersionTLS12, 0},
			{"", "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384", tls.VersionTLS12, tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384},
			{"", "ECDHE-ECDSA-AES128-SHA", tls.VersionTLS12, tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA},
		} {
			s := Defaults()
			_, client := sources(t, s, nil)
			var err error
			s.Suites, _, err = ParseSuites(c.protocols, c.ciphers)
			require.NoError(t, err)
			server, _ := sources(t, s, nil)
			state, err := meet(t, server, client)
			require.NoError(t, err, c)
			assert.Equal(t, c.version, state.Version, c)
			assert.True(t, c.cipher == 0 || c.cipher == state.CipherSuite, c)
		}
	})
	_, unsupported, err := ParseSuites("TLSv1.2", "TLS_AES_128_GCM_SHA256,TLS_DHE_RSA_WITH_AES_128_GCM_SHA256")
	assert.ErrorContains(t, err, "names no cipher")
	assert.Equal(t, []string{"TLS_DHE_RSA_WITH_AES_128_GCM_SHA256"}, unsupported)
	_, _, err = ParseSuites("SSLv3", "")
	assert.ErrorContains(t, err, "SSLv3")
}
