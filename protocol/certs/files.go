package certs

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"time"
)

const (
	// recheckInterval is how long handshakes go by what the files last held.
	recheckInterval = time.Second
	// maxFileSize is several times a system's whole list of authorities.
	maxFileSize = 4 << 20
)

// files is one end's certificate, key and authorities. A handshake reads them
// again, which needs no watcher and sees through renames and links.
type files struct {
	End
	prefix string // of the settings' names
	log    *slog.Logger
	build  func(own []tls.Certificate, trusted *x509.CertPool) *tls.Config

	mu      sync.Mutex
	checked time.Time
	last    contents // whether or not they were usable
	trouble string   // the last complaint, which is not repeated
	config  *tls.Config
}

type contents struct{ cert, key, trust string }

func follow(prefix string, end End, log *slog.Logger, build func([]tls.Certificate, *x509.CertPool) *tls.Config) (Source, error) {
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	if !end.Verify {
		end.TrustCertPath = ""
	}
	f := &files{End: end, prefix: prefix, log: log, build: build}
	if _, err := f.refresh(); err != nil {
		return nil, err
	}
	return f.current, nil
}

func (f *files) current() (*tls.Config, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.checked) < recheckInterval {
		return f.config, nil
	}
	switch changed, err := f.refresh(); {
	case err != nil && err.Error() != f.trouble:
		f.trouble = err.Error()
		f.log.Error("the TLS files have changed and are unusable; the last good ones stay in use", "error", err)
	case changed:
		f.trouble = ""
		f.log.Info("reloaded the TLS files", "settings", f.prefix+"*")
	}
	return f.config, nil
}

func (f *files) refresh() (changed bool, err error) {
	f.checked = time.Now()
	read := func(setting, path string) (text string) {
		if err == nil && path != "" {
			if text, err = readFile(path); err != nil {
				err = fmt.Errorf("%s%s: %w", f.prefix, setting, err)
			}
		}
		return text
	}
	now := contents{read("certPath", f.CertPath), read("keyPath", f.KeyPath), read("trustCertPath", f.TrustCertPath)}
	if err != nil || (now == f.last && f.config != nil) {
		return false, err
	}
	f.last = now
	var own []tls.Certificate
	if f.CertPath != "" {
		key, err := plainKey([]byte(now.key), f.KeyPassword)
		if err != nil {
			return false, fmt.Errorf("%skeyPath %q: %w", f.prefix, f.KeyPath, err)
		}
		pair, err := tls.X509KeyPair([]byte(now.cert), key)
		if err != nil {
			return false, fmt.Errorf("%scertPath %q with keyPath %q: %w", f.prefix, f.CertPath, f.KeyPath, err)
		}
		if own = append(own, pair); pair.Leaf != nil && f.checked.After(pair.Leaf.NotAfter) {
			f.log.Warn("a TLS certificate has expired", "file", f.CertPath, "on", pair.Leaf.NotAfter)
		}
	}
	var trusted *x509.CertPool
	if f.TrustCertPath != "" {
		if trusted = x509.NewCertPool(); !trusted.AppendCertsFromPEM([]byte(now.trust)) {
			return false, fmt.Errorf("%strustCertPath %q holds no PEM certificate", f.prefix, f.TrustCertPath)
		}
	}
	f.config = f.build(own, trusted)
	return true, nil
}

func readFile(path string) (string, error) {
	// Opening a pipe would wait for its writer.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return "", fmt.Errorf("%q is not a regular file", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close() //nolint:errcheck // only read
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if len(data) > maxFileSize {
		return "", fmt.Errorf("%q is over %d bytes", path, maxFileSize)
	}
	return string(data), err
}
