package conf

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/protocol/certs"
)

const defaultTLSFile = "/etc/rocketmq/tls.properties"

// LoadTLS reads Java's tls.* settings for a tool, from where mqadmin would get
// them. enabled says whether they ask for TLS on outgoing connections.
func LoadTLS(getenv func(string) string) (settings certs.Settings, enabled bool, err error) {
	l := &loader{getenv: getenv, options: jvmOptions(getenv)}
	settings, _ = l.tls()
	l.option(boolean(&enabled), "tls.enable", "")
	return settings, enabled, errors.Join(l.errs...)
}

// tls reads the -D options and then the file that they name, which beats them as
// on Java. outgoing is the default of useTLS.
func (l *loader) tls() (s certs.Settings, outgoing bool) {
	s = certs.Defaults()
	if l.getenv == nil {
		return s, false
	}
	l.option(choice(&s.Mode, "disabled", "permissive", "enforcing"), "tls.server.mode", "")
	outgoing = s.Mode == certs.Enforcing
	l.option(boolean(&outgoing), "tls.enable", "")

	var protocols, ciphers string
	values := map[string]value{
		"tls.test.mode.enable": boolean(&s.TestMode), "tls.server.need.client.auth": choice(&s.ClientCerts, "none", "optional", "require"),
		"tls.server.authClient": boolean(&s.Server.Verify), "tls.client.authServer": boolean(&s.Client.Verify),
		"tls.protocols": optionalText(&protocols), "tls.ciphers": optionalText(&ciphers),
	}
	for prefix, end := range map[string]*certs.End{"tls.server.": &s.Server, "tls.client.": &s.Client} {
		values[prefix+"certPath"], values[prefix+"keyPath"] = optionalText(&end.CertPath), optionalText(&end.KeyPath)
		values[prefix+"trustCertPath"] = optionalText(&end.TrustCertPath)
		values[prefix+"keyPassword"] = value{free: true, secret: true, set: func(text string) bool { end.KeyPassword = text; return true }}
	}
	given := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		l.option(values[name], name, "")
		given[name] = l.options[name] != ""
	}
	l.applyTLSFile(values, given, s.Mode == certs.Disabled && !outgoing)
	l.tlsChoices = resolveTLS(&s, given)

	var missing []string
	var err error
	if s.Suites, missing, err = certs.ParseSuites(protocols, ciphers); err != nil {
		l.fail("", "%w", err)
	} else if len(missing) > 0 {
		l.note(slog.LevelWarn, "tls.ciphers", "Goddard does not have these ciphers, and uses the rest: %s", quote(strings.Join(missing, ",")))
	}
	l.warnOfWeakTLS(s)
	return s, outgoing
}

// tlsChoices says which settings are safer than Java's because no source gave them.
type tlsChoices struct{ testMode, authClient, authServer bool }

// resolveTLS uses and verifies the certificates that are configured, unless a source says not to.
func resolveTLS(s *certs.Settings, given map[string]bool) (chosen tlsChoices) {
	if !given["tls.test.mode.enable"] && configured(s) {
		s.TestMode, s.SelfSigned, chosen.testMode = false, true, true
	}
	if s.TestMode {
		return chosen
	}
	if !given["tls.server.authClient"] && s.ClientCerts != certs.None {
		s.Server.Verify, chosen.authClient = true, true
	}
	if !given["tls.client.authServer"] && s.Client.TrustCertPath != "" {
		s.Client.Verify, chosen.authServer = true, true
	}
	return chosen
}

func configured(s *certs.Settings) bool {
	return s.Server != certs.End{} || s.Client != certs.End{} || s.ClientCerts != certs.None
}

// applyTLSFile only warns of an unreadable file if TLS is off.
func (l *loader) applyTLSFile(values map[string]value, given map[string]bool, off bool) {
	named := l.options["tls.config.file"]
	path := cmp.Or(named, defaultTLSFile)
	data, err := readFile(path)
	var entries []entry
	if err == nil {
		entries, err = parse(data)
	}
	if e, found := findBinary(entries); found {
		entries, err = nil, fmt.Errorf("line %d: %w", e.first, errBinary)
	}
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case err == nil, missing && named == "":
	case missing, off:
		l.note(slog.LevelWarn, "-Dtls.config.file", "%s has no effect: %v", quote(path), err)
	default:
		l.fail(path, "cannot read the TLS settings: %w", err)
	}
	for _, e := range entries {
		v, known := values[e.key]
		given[e.key] = true
		text := v.clean(e.value)
		if strings.HasSuffix(e.key, "keyPassword") {
			text = e.value
		}
		switch where := place(path, e); {
		case e.key == "tls.server.mode" || e.key == "tls.enable":
			if !strings.EqualFold(text, l.options[e.key]) {
				l.note(slog.LevelWarn, where, "%s has no effect in this file, as on Java: put -D%s=%s in JAVA_OPT_EXT", e.key, e.key, quote(text))
			}
		case !known: // not shown, since it may be a stray piece of a password
			l.note(slog.LevelWarn, where, "this is not a TLS setting, and has no effect")
		case text == "" && v.choices != nil, text == "" && v.java == javaBool:
			v.set(map[javaType]string{javaBool: "false", javaString: "none"}[v.java]) // as Java reads a blank
		case !validText(text), !v.set(text):
			l.fail(where, "%w", v.describeBad(e.key, text))
		}
	}
}

// warnOfWeakTLS names settings that protect less than they seem to, here as on Java.
func (l *loader) warnOfWeakTLS(s certs.Settings) {
	warn := func(text string) { l.note(slog.LevelWarn, "", "%s", text) }
	switch {
	case s.Mode == certs.Disabled:
	case s.TestMode && configured(&s):
		warn("the TLS certificates and checks have no effect with tls.test.mode.enable=true, as on Java: anyone may connect, and the certificate is self-signed")
	case s.ClientCerts != certs.None && !s.Server.Verify:
		warn("any client certificate is accepted with tls.server.authClient=false, as on Java")
	case s.ClientCerts == certs.None && s.Server.Verify:
		warn("tls.server.authClient has no effect without tls.server.need.client.auth=require, as on Java")
	case s.ClientCerts == certs.Require && s.Mode == certs.Permissive:
		warn("clients without a certificate can still use plain text: -Dtls.server.mode=enforcing stops that")
	}
}
