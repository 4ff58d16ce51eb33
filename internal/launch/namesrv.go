package launch

import (
	"fmt"
	"log/slog"
	"net"

	"github.com/goddard-mq/goddard/internal/conf"
)

// Namesrv is mqnamesrv. This package lies below the servers, so it is handed its own.
type Namesrv struct {
	Start func(*conf.Namesrv, *slog.Logger) (Server, error)
}

// Run is the whole life of the program, and returns its exit code.
func (n Namesrv) Run(process Process) int {
	p := &program{Process: process, name: "mqnamesrv", options: append([]option{
		{"n", "namesrvAddr", "ADDRESSES", "has no effect on a name server, as on Java"},
	}, commonOptions()...)}
	return p.run(func() int { return n.main(p) })
}

func (n Namesrv) main(p *program) int {
	if p.flags.has("n") {
		p.log.Warn("-n has no effect on a name server, as on Java; bindAddress and listenPort say where it listens")
	}
	cfg, report, err := conf.LoadNamesrv(p.sources())
	if code := p.announce(report, err); code != 0 {
		return code
	}
	if p.flags.has("p") {
		return p.print(cfg.Listing())
	}
	home := cfg.StateDir()
	if err := report.CheckFirstStart(home); err != nil {
		return p.fail(exitFailure, err)
	}
	server, err := n.Start(cfg, p.log)
	if err != nil {
		// Java exits so for a busy port and for a damaged kvConfig.json alike.
		return p.fail(exitFailure, err)
	}
	if cfg.EnableController || home.Used || len(report.Lockouts()) > 0 { // otherwise it may keep nothing on disk
		p.noteStart(home, report)
	}
	_, port, _ := net.SplitHostPort(server.Addr())
	lines := []string{fmt.Sprintf("The Name Server boot success. serializeType=%s, address %s:%s", cfg.Codec, cfg.BindAddress, port)}
	if cfg.EnableController {
		lines = append(lines, fmt.Sprintf("The ControllerManager boot success. serializeType=%s", cfg.Codec))
	}
	return p.serve(server, lines...)
}
