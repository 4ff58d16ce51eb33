package conf

// From flags, the environment and rmq-proxy.json to a Proxy.

import (
	"cmp"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/goddard-mq/goddard/protocol/acl"
	"github.com/goddard-mq/goddard/protocol/certs"
)

// ProxySources are where a proxy's settings come from. File is -pc; without it,
// conf/rmq-proxy.json in the proxy's home is read, if there is one.
type ProxySources struct {
	Sources
	Mode       string // the -pm flag
	BrokerFile string // the -bc flag
}

// LoadProxy reads a proxy's settings from src. The report is never nil. In local mode,
// [Proxy.Join] completes them.
func LoadProxy(src ProxySources) (*Proxy, *Report, error) {
	p, l := loadProxy(src)
	if err := l.finish(); err != nil {
		return nil, &l.report, err
	}
	return p, &l.report, nil
}

func loadProxy(src ProxySources) (*Proxy, *loader) {
	p := DefaultProxy()
	l := newLoader(p.keys(), src.Sources)
	p.given = l.given
	p.Codec, p.MaxFrame = l.wire()
	p.TLS, p.UseTLS = l.tls()

	home := l.proxyHome()
	l.applyJSONFile(cmp.Or(src.File, l.options["com.rocketmq.proxy.configPath"], ifPresent(home, "conf", "rmq-proxy.json")))
	for _, flag := range []struct{ name, key, value string }{
		{"-n", "namesrvAddr", src.NamesrvAddr}, {"-pm", "proxyMode", src.Mode}, {"-bc", "brokerConfigPath", src.BrokerFile},
	} {
		if strings.TrimSpace(flag.value) != "" {
			l.apply(flag.name, flag.key, flag.value)
		}
	}
	l.applyMap(src.Settings)

	p.resolve(l)
	p.resolveTLS(l, home)
	if p.Mode == LocalMode {
		p.resolveLocal(l, home)
	} else {
		p.resolveCluster(l)
	}
	return p, l
}

// proxyHome returns the directory that holds conf/, or "".
func (l *loader) proxyHome() string {
	if l.getenv == nil {
		return ""
	}
	_, home := l.lookup("rocketmq.home.dir", "ROCKETMQ_HOME")
	return cmp.Or(l.getenv("RMQ_PROXY_HOME"), l.options["RMQ_PROXY_HOME"], home, l.programHome())
}

// ifPresent returns a path under home, or "" if nothing is there.
func ifPresent(home string, elements ...string) string {
	path := filepath.Join(home, filepath.Join(elements...))
	// A link that leads nowhere is a file that someone meant to give.
	if _, err := os.Lstat(path); home == "" || errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	return path
}

// applyJSONFile is applyFile for rmq-proxy.json.
func (l *loader) applyJSONFile(path string) {
	if path == "" {
		return
	}
	data, err := readFile(path)
	if err != nil {
		l.fail("", "read the config file: %w", err)
		return
	}
	entries, err := parseJSON(data)
	if err != nil {
		l.fail(path, "%w", err)
		return
	}
	// RocketMQ up to 5.3.3 matches keys without regard to case, '_' and '-'.
	byLetters := map[string]*key{}
	for i, k := range l.keys {
		byLetters[letters(k.name)] = &l.keys[i]
	}
	for old, name := range renamedProxyKeys() {
		byLetters[letters(old)] = l.keys.find(name)
	}
	noted := map[string]bool{}
	for i, e := range entries {
		k := byLetters[letters(e.key)]
		if k == nil {
			continue
		}
		if k.name != e.key && !noted[k.name] {
			noted[k.name] = true
			l.note(slog.LevelWarn, place(path, e), "%s is read as %s; Java 5.5 would ignore it", quote(e.key), k.name)
		}
		entries[i].key = k.name
		if k.java == javaBool && (e.value == "0" || e.value == "1") {
			entries[i].value = strconv.FormatBool(e.value == "1")
		}
	}
	// A blank is how a template leaves a setting out.
	entries = slices.DeleteFunc(entries, func(e entry) bool { return e.value == "" && l.keys.find(e.key) != nil })
	l.applyEntries(path, entries)
}

func letters(name string) string { return strings.Join(words(name), "") }

// resolve works out the settings that depend on others.
func (p *Proxy) resolve(l *loader) {
	p.RemotingAccessAddr = cmp.Or(p.RemotingAccessAddr, p.raw.localServeAddr)
	if p.raw.useDelayLevel {
		p.DelayLevels = p.raw.messageDelayLevel
	}
	if p.GRPCServerPort != 0 && p.GRPCServerPort == p.RemotingListenPort {
		l.fail(cmp.Or(l.where("grpcServerPort"), l.where("remotingListenPort")),
			"grpcServerPort and remotingListenPort are both %d: give remotingListenPort another port, or -1 for none", p.GRPCServerPort)
	}
	if p.MinInvisible > p.MaxInvisible {
		l.fail(cmp.Or(l.where("minInvisibleTimeMillsForRecv"), l.where("maxInvisibleTimeMills")),
			"minInvisibleTimeMillsForRecv is above maxInvisibleTimeMills, so every receive would be refused")
	}
}

// resolveTLS lays the file's certificate over Java's tls.* settings.
func (p *Proxy) resolveTLS(l *loader, home string) {
	s, raw := &p.TLS, p.raw
	named := raw.tlsCertPath != "" || raw.tlsKeyPath != ""
	switch chosen := !l.unset("tlsTestModeEnable"); {
	case s.Mode == certs.Disabled:
		return
	case chosen && raw.tlsTestMode:
		if named {
			l.note(slog.LevelWarn, l.where("tlsTestModeEnable"),
				"tlsCertPath and tlsKeyPath have no effect with tlsTestModeEnable=true, as on Java: the certificate is self-signed")
		}
		s.Server.CertPath, s.Server.KeyPath, s.SelfSigned = "", "", true
	case named, chosen && (s.TestMode || s.Server.CertPath == ""):
		if s.TestMode { // in which the other settings had no effect
			*s = certs.Settings{Mode: s.Mode, ClientCerts: certs.None, Suites: s.Suites}
		}
		s.Server.CertPath = cmp.Or(raw.tlsCertPath, filepath.Join(home, "conf", "tls", "rocketmq.crt"))
		s.Server.KeyPath = cmp.Or(raw.tlsKeyPath, filepath.Join(home, "conf", "tls", "rocketmq.key"))
		s.Server.KeyPassword = raw.tlsKeyPassword
		if _, err := s.ForServer(nil); err != nil {
			names := strings.NewReplacer("tls.server.certPath", "tlsCertPath", "tls.server.keyPath", "tlsKeyPath", "keyPath", "tlsKeyPath", "keyPassword", "tlsKeyPassword")
			l.fail(cmp.Or(l.where("tlsCertPath"), l.where("tlsKeyPath"), l.where("tlsTestModeEnable")),
				"%s; to run on a self-signed certificate, set tlsTestModeEnable to true", names.Replace(err.Error()))
		}
	}
	if !s.TestMode && s.ClientCerts == certs.Require {
		l.note(slog.LevelWarn, "", "tls.server.need.client.auth=require holds for gRPC clients too, unlike on Java: those without a certificate cannot use TLS")
	}
}

func (p *Proxy) resolveCluster(l *loader) {
	p.resolveMetrics(l)
	if !l.unset("brokerConfigPath") {
		l.note(slog.LevelWarn, l.where("brokerConfigPath"), "brokerConfigPath has no effect in cluster mode; -pm local runs the broker in this process")
	}
	if p.StateDir == "" && p.GRPCServerPort != 0 && l.getenv != nil {
		p.StateDir = l.underHome(".goddard", "proxy")
	}

	user := &p.InnerClientAuthenticationCredentials
	switch {
	case !p.raw.signs && user.AccessKey != "":
		*user = acl.Credentials{}
		l.note(slog.LevelWarn, l.where("innerClientAuthenticationCredentials"),
			"innerClientAuthenticationCredentials has no effect without enableAclRpcHookForClusterMode=true, as on Java")
	case p.raw.signs && l.unset("innerClientAuthenticationCredentials"):
		var err error
		_, home := l.lookup("rocketmq.home.dir", "ROCKETMQ_HOME")
		if path := ifPresent(cmp.Or(home, l.programHome()), "conf", "tools.yml"); path != "" {
			*user, err = ReadCredentials(path)
		}
		if where := l.where("enableAclRpcHookForClusterMode"); err != nil {
			l.fail(where, "%w", err)
		} else if user.AccessKey == "" {
			l.note(slog.LevelWarn, where, "enableAclRpcHookForClusterMode has no effect without innerClientAuthenticationCredentials or conf/tools.yml")
		}
	}
}

func (p *Proxy) resolveLocal(l *loader, home string) {
	p.BrokerConfigPath = cmp.Or(p.BrokerConfigPath, ifPresent(home, "conf", "broker.conf"))
	if p.MetricsExporterType != ExportNothing {
		l.note(slog.LevelWarn, l.where("metricsExporterType"),
			"metricsExporterType has no effect in local mode, as on Java: set it in the broker's file, whose port shows the proxy's metrics too")
	}
}
