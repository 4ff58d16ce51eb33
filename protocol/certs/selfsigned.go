package certs

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"sync"
	"time"
)

// selfSigned returns the test mode's certificate, made when a client first asks.
// Java's is RSA, which is slow to make and to use, so only a client that can take
// nothing else gets such a one.
func selfSigned() func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	quick := sync.OnceValues(func() (*tls.Certificate, error) { return signItself(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) })
	slow := sync.OnceValues(func() (*tls.Certificate, error) { return signItself(rsa.GenerateKey(rand.Reader, 2048)) })
	return func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		cert, err := quick()
		anyName := *hello
		anyName.ServerName = ""
		if err == nil && anyName.SupportsCertificate(cert) != nil {
			return slow()
		}
		return cert, err
	}
}

func signItself(key crypto.Signer, err error) (*tls.Certificate, error) {
	if err != nil {
		return nil, err
	}
	now := time.Now()
	leaf := &x509.Certificate{Subject: pkix.Name{CommonName: "localhost"}, NotBefore: now.AddDate(-1, 0, 0), NotAfter: now.AddDate(100, 0, 0)}
	der, err := x509.CreateCertificate(rand.Reader, leaf, leaf, key.Public(), key)
	if err != nil {
		return nil, err
	}
	leaf, err = x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}
