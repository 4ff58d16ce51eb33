// Package testca is a certificate authority for tests. It writes PEM files in the
// forms that Java's servers read too.
package testca

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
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
	key  *ecdsa.PrivateKey
}

// New returns an authority whose files last as long as the test.
func New(t testing.TB, name string) *Authority {
	a := &Authority{t: t}
	a.Pair = a.issue(&x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}, name)
	return a
}

// Issue returns a certificate for a server or a client, which names no host.
func (a *Authority) Issue(name string) Pair { return a.issue(new(x509.Certificate), name) }

func (a *Authority) issue(cert *x509.Certificate, name string) Pair {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(a.t, err)
	cert.Subject, cert.NotBefore, cert.NotAfter = pkix.Name{CommonName: name}, time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	if a.cert == nil {
		a.cert, a.key = cert, key
	}
	signed, err := x509.CreateCertificate(rand.Reader, cert, a.cert, key.Public(), a.key)
	require.NoError(a.t, err)
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(a.t, err)
	stem := filepath.Join(a.t.TempDir(), name)
	pair := Pair{stem + ".pem", stem + ".key"}
	require.NoError(a.t, os.WriteFile(pair.Cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}), 0o600))
	require.NoError(a.t, os.WriteFile(pair.Key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret}), 0o600))
	return pair
}
