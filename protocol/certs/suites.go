package certs

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Suites are what tls.protocols and tls.ciphers allow. The zero value is TLS 1.2
// and 1.3, with Go's choice of ciphers.
type Suites struct {
	oldest, newest uint16
	ciphers        []uint16
}

// ParseSuites reads the two lists, either of which may be empty. Ciphers have
// their standard names or OpenSSL's; unsupported are those that Go does not have.
func ParseSuites(protocols, ciphers string) (s Suites, unsupported []string, err error) {
	var versions []uint16
	for _, name := range words(protocols) {
		i := slices.Index([]string{"TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"}, name)
		if i < 0 {
			return s, nil, fmt.Errorf("tls.protocols: %.40q is not TLSv1, TLSv1.1, TLSv1.2 or TLSv1.3", name)
		}
		versions = append(versions, tls.VersionTLS10+uint16(i))
	}
	if versions == nil {
		versions = []uint16{tls.VersionTLS12, tls.VersionTLS13}
	}
	if names := words(ciphers); names != nil {
		known, usable := slices.Concat(tls.CipherSuites(), tls.InsecureCipherSuites()), []uint16(nil)
		for _, name := range names {
			if i := slices.IndexFunc(known, func(c *tls.CipherSuite) bool { return name == c.Name || name == openSSLName(c.Name) }); i >= 0 {
				s.ciphers, usable = append(s.ciphers, known[i].ID), append(usable, known[i].SupportedVersions...)
			} else {
				unsupported = append(unsupported, name)
			}
		}
		// Go would go on offering TLS 1.3, whose ciphers it lets nobody choose.
		if versions = slices.DeleteFunc(versions, func(v uint16) bool { return !slices.Contains(usable, v) }); len(versions) == 0 {
			return s, unsupported, errors.New("tls.ciphers names no cipher that Goddard has for the versions in tls.protocols")
		}
	}
	s.oldest, s.newest = slices.Min(versions), slices.Max(versions)
	return s, unsupported, nil
}

func words(list string) []string {
	if found := strings.Fields(strings.ReplaceAll(list, ",", " ")); len(found) > 0 {
		return found
	}
	return nil
}

func openSSLName(standard string) string {
	return strings.NewReplacer("TLS_RSA_WITH_", "", "TLS_", "", "WITH_", "", "CBC_", "", "AES_", "AES", "POLY1305_SHA256", "POLY1305", "_", "-").Replace(standard)
}

// base has no session tickets, with which a peer could outlast its certificate.
func (s Suites) base() *tls.Config {
	return &tls.Config{MinVersion: s.oldest, MaxVersion: s.newest, CipherSuites: s.ciphers, SessionTicketsDisabled: true}
}
