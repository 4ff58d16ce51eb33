package launch

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/downgrade"
	"github.com/goddard-mq/goddard/store/vfs"
)

// Broker is mqbroker. This package lies below the servers, so it is handed its own.
type Broker struct {
	Start func(*conf.Broker, *slog.Logger) (Server, error)
	// Served reports whether Goddard has served the store at root.
	Served func(root string) bool
}

// Run is the whole life of the program, and returns its exit code.
func (b Broker) Run(process Process) int {
	p := &program{Process: process, name: "mqbroker", options: append([]option{
		{"n", "namesrvAddr", "ADDRESSES", "register with these name servers: 'host:port;host:port'"},
		{"m", "printImportantConfig", "", "print the important settings and exit"},
	}, commonOptions()...)}
	beside := p.takeProxyFlags()
	if beside != nil {
		if err := beside.available(); err != nil {
			p.Complain(p.name, err)
			return exitUsage
		}
	}
	return p.run(func() int { return b.main(p, beside) })
}

func (b Broker) main(p *program, beside *proxy) int {
	cfg, report, err := conf.LoadBroker(p.sources())
	if code := p.announce(report, err); code != 0 {
		return code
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
	if beside != nil {
		defer beside.discard()
		if err := beside.prepare(cfg); err != nil {
			return p.fail(exitFailure, err)
		}
	}
	server, err := b.Start(cfg, p.log)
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
	if beside != nil {
		return beside.serve(server, line)
	}
	return p.serve(server, line)
}
