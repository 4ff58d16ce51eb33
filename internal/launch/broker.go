package launch

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/downgrade"
	"github.com/goddard-mq/goddard/store/vfs"
)

// Broker is mqbroker. This package lies below the servers, so it is handed its own.
type Broker struct {
	// Start starts a broker, with a proxy inside it unless that is nil.
	Start func(*conf.Broker, *conf.Proxy, *slog.Logger) (Server, error)
	// Served reports whether Goddard has served the store at root.
	Served func(root string) bool
}

const enableProxy = "enable-proxy"

// Run is the whole life of the program, and returns its exit code.
func (b Broker) Run(process Process) int {
	p := &program{Process: process, name: "mqbroker", options: append([]option{
		{"n", "namesrvAddr", "ADDRESSES", "register with these name servers: 'host:port;host:port'"},
		{"", enableProxy, "", "serve gRPC clients too, and take mqproxy's flags"},
		{"m", "printImportantConfig", "", "print the important settings and exit"},
	}, commonOptions()...)}
	if slices.Contains(p.Args, "--"+enableProxy) { // without it, -pc is -p and -c
		p.options = append(p.options, proxyOptions()...)
	}
	return p.run(func() int {
		if !p.flags.has(enableProxy) {
			return b.main(p, nil)
		}
		if p.flags.has("pm") && !strings.EqualFold(p.flags.values["pm"], string(conf.LocalMode)) {
			return p.fail(exitUsage, errors.New("--enable-proxy means -pm local; mqproxy runs a proxy in cluster mode"))
		}
		proxy, code := p.loadProxy(string(conf.LocalMode))
		if code != 0 {
			return code
		}
		return b.main(p, proxy)
	})
}

// main runs the broker, for mqproxy too. proxy is nil unless the broker has one inside.
func (b Broker) main(p *program, proxy *conf.Proxy) int {
	sources := p.sources()
	if proxy != nil {
		sources.File, sources.ProxyNamesrvAddr = proxy.BrokerConfigPath, proxy.NamesrvAddr
	}
	cfg, report, err := conf.LoadBroker(sources)
	if code := p.announce(report, err); code != 0 {
		return code
	}
	if proxy != nil {
		p.join(proxy, cfg)
	}
	if p.onlyPrints() && p.role() == "proxy" {
		return p.print(proxy.Listing())
	}
	if p.onlyPrints() {
		if back, _ := downgrade.Inspect(vfs.OS(), cfg.StorePathRootDir); back.From4 { // a start reports what cannot be read
			cfg.Inherit4()
		}
		return p.print(cfg.Listing(!p.flags.has("p")))
	}
	home := cfg.StateDir(b.Served)
	if err := errors.Join(report.CheckJavaStore(cfg, b.Served), report.CheckFirstStart(home)); err != nil {
		return p.fail(exitFailure, err)
	}
	server, err := b.Start(cfg, proxy, p.log)
	if _, listening := errors.AsType[*net.OpError](err); listening || errors.Is(err, vfs.ErrLocked) {
		return p.fail(exitFailure, err)
	} else if err != nil {
		return p.fail(exitCannotLoad, err)
	}
	p.noteStart(home, report)
	p.checkVolume(cfg.StorePathRootDir)
	line := fmt.Sprintf("The broker[%s, %s] boot success. serializeType=%s", cfg.BrokerName, server.Addr(), cfg.Codec)
	if len(cfg.NamesrvAddr) > 0 {
		line += " and name server is " + strings.Join(cfg.NamesrvAddr, ";")
	}
	if proxy != nil {
		return p.serveLocal(server, line)
	}
	return p.serve(server, line)
}
