package launch

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/goddard-mq/goddard/internal/conf"
)

// Controller is mqcontroller. This package lies below the servers, so it is handed its own.
type Controller struct {
	Start func(*conf.Controller, *slog.Logger) (Server, error)
}

// Run is the whole life of the program, and returns its exit code.
func (c Controller) Run(process Process) int {
	p := &program{Process: process, name: "mqcontroller", options: append([]option{
		{"n", "namesrvAddr", "ADDRESSES", "has no effect on a controller, as on Java"},
	}, commonOptions()...)}
	return p.run(func() int { return c.main(p) })
}

func (c Controller) main(p *program) int {
	if p.flags.has("n") {
		p.log.Warn("-n has no effect on a controller, as on Java")
	}
	cfg, report, err := conf.LoadController(p.sources())
	if p.flags.has("p") && cfg != nil && errors.Is(err, conf.ErrNoQuorum) {
		err = nil // the defaults name none, and are worth printing
	}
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
	server, err := c.Start(cfg, p.log)
	if err != nil {
		return p.fail(exitFailure, err)
	}
	p.noteStart(home, report)
	p.checkVolume(cfg.StorePath)
	return p.serve(server, fmt.Sprintf("The Controller Server boot success. serializeType=%s", cfg.Codec))
}
