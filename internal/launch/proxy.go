package launch

import (
	"cmp"
	"errors"
	"io"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/logging"
)

// Proxy is mqproxy. This package lies below the servers, so it is handed its own.
type Proxy struct {
	// Start starts a proxy in cluster mode. In local mode, Broker starts it.
	Start  func(*conf.Proxy, *slog.Logger) (Server, error)
	Broker Broker
}

func proxyOptions() []option {
	return []option{
		{"pm", "proxyMode", "MODE", "cluster, or local to run the broker in this process"},
		{"pc", "proxyConfigPath", "FILE", "read the proxy's settings from this JSON file"},
		{"bc", "brokerConfigPath", "FILE", "in local mode, read the broker's settings from this file"},
	}
}

// Run is the whole life of the program, and returns its exit code.
func (x Proxy) Run(process Process) int {
	p := &program{Process: process, name: "mqproxy", options: slices.Concat(
		[]option{{"n", "namesrvAddr", "ADDRESSES", "use these name servers: 'host:port;host:port'"}},
		proxyOptions(),
		slices.DeleteFunc(commonOptions(), func(o option) bool { return o.short == "c" }),
	)}
	return p.run(func() int { return x.main(p) })
}

func (x Proxy) main(p *program) int {
	cfg, code := p.loadProxy(p.flags.values["pm"])
	switch {
	case code != 0:
		return code
	case cfg.Mode == conf.LocalMode:
		return x.Broker.main(p, cfg)
	case p.onlyPrints():
		return p.print(cfg.Listing())
	case len(cfg.NamesrvAddr) == 0:
		return p.fail(exitProxy, errors.New("a proxy in cluster mode needs name servers: use -n, namesrvAddr or NAMESRV_ADDR"))
	}
	server, err := x.Start(cfg, p.log)
	if err != nil {
		return p.fail(exitProxy, err)
	}
	return p.serve(server, proxyBootLine())
}

// loadProxy returns the proxy's settings, or an exit code.
func (p *program) loadProxy(mode string) (*conf.Proxy, int) {
	cfg, report, err := conf.LoadProxy(conf.ProxySources{
		Sources: conf.Sources{Getenv: p.Getenv, File: p.flags.values["pc"], NamesrvAddr: p.flags.values["n"]},
		Mode:    mode, BrokerFile: cmp.Or(p.flags.values["bc"], p.flags.values["c"]),
	})
	p.logNotes(report)
	if err != nil {
		return nil, p.fail(exitProxy, err)
	}
	return cfg, 0
}

// proxyBootLine starts with the date, as Java's Date writes it.
func proxyBootLine() string {
	return time.Now().Format("Mon Jan 02 15:04:05 MST 2006") + " rocketmq-proxy startup successfully"
}

// join completes the settings of a proxy in local mode.
func (p *program) join(proxy *conf.Proxy, broker *conf.Broker) {
	if len(proxy.NamesrvAddr) > 0 && !slices.Equal(proxy.NamesrvAddr, broker.NamesrvAddr) {
		p.log.Warn("the name servers in the broker's file are used, where Java would use those of the proxy's file or the environment",
			"used", strings.Join(broker.NamesrvAddr, ";"), "notUsed", strings.Join(proxy.NamesrvAddr, ";"))
	}
	proxy.Join(broker)
}

// serveLocal is serve for a broker with a proxy inside, which Java's scripts and guides take for either.
func (p *program) serveLocal(s Server, brokerLine string) int {
	lines := []string{brokerLine, proxyBootLine()}
	if p.role() == "proxy" {
		defer p.writePIDFile("broker")()
	} else {
		defer p.writePIDFile("proxy")()
		p.tellProxyLog(lines)
	}
	return p.serve(s, lines...)
}

// tellProxyLog adds lines to the file in which Apache's guides say to look for them.
func (p *program) tellProxyLog(lines []string) {
	if !p.scripted() {
		return
	}
	settings := logging.Settings{
		Dir: cmp.Or(p.Getenv("GODDARD_LOG_DIR"), p.javaLogDir()), FileFormat: logging.Java,
		MaxBytes: 1 << 62, // an mqproxy may have the file, and rotates it
	}
	sinks, err := settings.Open(io.Discard, "proxy.log")
	if err != nil {
		return // the lines are in the broker's own log, which has said so if the folder is unusable
	}
	defer sinks.Close()
	for _, line := range lines {
		sinks.File.Info(line)
	}
}
