// Package testca is a certificate authority for tests. It writes PEM files in the
// forms that Java's servers read too.
package testca

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Pair is the paths of a certificate and of its key.
type Pair struct{ Cert, Key string }

// Authority issues certificates. Its own is the one to trust.
type Authority struct {
	Pair
	t    testing.TB
	cert *x509.Certificate
	key  crypto.Signer
}

// New returns an authority whose files last as long as the test.
func New(t testing.TB, name string) *Authority {
	a := &Authority{t: t, cert: &x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}}
	a.key, a.Key = a.newKey()
	a.Cert = a.sign(a.cert, name, a.key)
	return a
}

// Issue returns a certificate for a server or a client, which names no host.
func (a *Authority) Issue(name string) Pair {
	key, path := a.newKey()
	return Pair{a.sign(new(x509.Certificate), name, key), path}
}

// IssueLoopback returns a certificate that names localhost and 127.0.0.1.
func (a *Authority) IssueLoopback() Pair {
	key, path := a.newKey()
	cert := &x509.Certificate{DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	return Pair{a.sign(cert, "localhost", key), path}
}

// Certify is Issue for the PKCS #8 key in a file, and returns the certificate's path.
func (a *Authority) Certify(name, keyPath string) string {
	text, err := os.ReadFile(keyPath)
	require.NoError(a.t, err)
	block, _ := pem.Decode(text)
	key, err := x509.ParsePKCS8PrivateKey(block.Bytes)
	require.NoError(a.t, err)
	return a.sign(new(x509.Certificate), name, key.(crypto.Signer))
}

func (a *Authority) newKey() (key crypto.Signer, path string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(a.t, err)
	der, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(a.t, err)
	return key, a.write("PRIVATE KEY", der)
}

func (a *Authority) sign(cert *x509.Certificate, name string, key crypto.Signer) (path string) {
	cert.Subject, cert.NotBefore, cert.NotAfter = pkix.Name{CommonName: name}, time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	der, err := x509.CreateCertificate(rand.Reader, cert, a.cert, key.Public(), a.key)
	require.NoError(a.t, err)
	return a.write("CERTIFICATE", der)
}

func (a *Authority) write(kind string, der []byte) (path string) {
	path = filepath.Join(a.t.TempDir(), "file.pem")
	require.NoError(a.t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
	return path
}
