// Package certs turns Java's tls.* settings into the TLS of a remoting server or
// client. It reads PEM files, decrypts keys, and follows changes to the files.
package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"slices"
)

// Mode is tls.server.mode.
type Mode string

// The modes.
const (
	Disabled   Mode = "disabled"   // plain text only
	Permissive Mode = "permissive" // each client chooses
	Enforcing  Mode = "enforcing"  // TLS only
)

// Need is tls.server.need.client.auth: whether clients are asked for a certificate.
type Need string

// The values of Need.
const (
	None     Need = "none"
	Optional Need = "optional"
	Require  Need = "require"
)

// Settings are Java's tls.* settings.
type Settings struct {
	Mode Mode
	// TestMode makes a server use a self-signed certificate, and both ends trust
	// anyone. Server, Client and ClientCerts then have no effect.
	TestMode bool
	// SelfSigned lets a server that has no certificate use such a one outside the test mode.
	SelfSigned     bool
	Server, Client End
	ClientCerts    Need
	Suites
}

// End is the tls.server.* or the tls.client.* settings. Files are PEM.
type End struct {
	CertPath, KeyPath, KeyPassword string
	// Verify, which is authClient or authServer, accepts only a certificate that
	// leads to one in TrustCertPath or, without that, to one that the system trusts.
	Verify        bool
	TrustCertPath string
}

// Defaults returns Java's.
func Defaults() Settings { return Settings{Mode: Permissive, TestMode: true, ClientCerts: None} }

// Source returns the configuration for one handshake, which nobody may change.
type Source = func() (*tls.Config, error)

// ForServer returns remoting.Config.ServerTLS, which is nil if TLS is disabled.
// The files must be usable now. Later changes to them are told to log, unless it is nil.
func (s Settings) ForServer(log *slog.Logger) (Source, error) {
	if s.Mode != Permissive && s.Mode != Enforcing {
		return nil, nil
	}
	if s.TestMode {
		config := s.base()
		config.GetCertificate = selfSigned()
		acceptHTTP2(config)
		return func() (*tls.Config, error) { return config, nil }, nil
	}
	end := s.Server
	var fallback func(*tls.ClientHelloInfo) (*tls.Certificate, error)
	switch {
	case (end.CertPath == "") != (end.KeyPath == ""):
		return nil, errors.New("tls.server.certPath and tls.server.keyPath need each other")
	case end.CertPath != "":
	case s.SelfSigned:
		fallback = selfSigned()
	default:
		return nil, errors.New("tls.test.mode.enable=false needs tls.server.certPath and tls.server.keyPath, unless -Dtls.server.mode=disabled")
	}
	auth := tls.NoClientCert
	switch {
	case s.ClientCerts == Require && end.Verify:
		auth = tls.RequireAndVerifyClientCert
	case s.ClientCerts == Require:
		auth = tls.RequireAnyClientCert
	case s.ClientCerts == Optional && end.Verify:
		auth = tls.VerifyClientCertIfGiven
	case s.ClientCerts == Optional:
		auth = tls.RequestClientCert
	}
	return follow("tls.server.", end, log, func(own []tls.Certificate, trusted *x509.CertPool) *tls.Config {
		config := s.base()
		config.Certificates, config.ClientAuth, config.ClientCAs = own, auth, trusted
		config.GetCertificate = fallback
		acceptHTTP2(config)
		return config
	})
}

// acceptHTTP2 lets a gRPC client go on, to be served or to be told that it has the wrong
// port. A client that offers only other protocols is not refused for that.
func acceptHTTP2(config *tls.Config) {
	offering := config.Clone()
	offering.NextProtos = []string{"h2"}
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if slices.Contains(hello.SupportedProtos, "h2") {
			return offering, nil
		}
		return nil, nil
	}
}

// ForClient returns remoting.Config.ClientTLS, as ForServer does. As on Java, a
// server's certificate need not name the host: brokers are known by address.
func (s Settings) ForClient(log *slog.Logger) (Source, error) {
	end := s.Client
	if s.TestMode {
		end = End{}
	}
	if (end.CertPath == "") != (end.KeyPath == "") {
		return nil, errors.New("tls.client.certPath and tls.client.keyPath need each other")
	}
	return follow("tls.client.", end, log, func(own []tls.Certificate, trusted *x509.CertPool) *tls.Config {
		config := s.base()
		config.Certificates, config.InsecureSkipVerify = own, true
		if end.Verify {
			config.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state.PeerCertificates, trusted) }
		}
		return config
	})
}

func verifyChain(chain []*x509.Certificate, trusted *x509.CertPool) error {
	if len(chain) == 0 {
		return errors.New("the server showed no certificate")
	}
	between := x509.NewCertPool()
	for _, cert := range chain[1:] {
		between.AddCert(cert)
	}
	if _, err := chain[0].Verify(x509.VerifyOptions{Roots: trusted, Intermediates: between}); err != nil {
		return fmt.Errorf("the server's certificate fails tls.client.authServer: %w", err)
	}
	return nil
}
