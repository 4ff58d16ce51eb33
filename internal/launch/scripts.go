package launch

// What a server does when one of the archive's scripts has started it.

import (
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/pidfile"
)

// homeEnv is set by an archive's scripts to the folder that holds them.
const homeEnv = "GODDARD_HOME"

func (p *program) scripted() bool { return p.Getenv(homeEnv) != "" }

// javaLogDir is where Java's servers write.
func (p *program) javaLogDir() string { return conf.UnderHome(p.Getenv, "logs", "rocketmqlogs") }

// writePIDFile lets mqshutdown find this process under a role, until the returned function is called.
func (p *program) writePIDFile(role string) (remove func()) {
	if !p.scripted() {
		return func() {}
	}
	dir, err := pidfile.Dir(p.Getenv)
	var r *pidfile.Record
	if err == nil {
		r, err = pidfile.Write(dir, role)
	}
	if err != nil {
		p.log.Warn("mqshutdown will not find this process: stop it with SIGTERM, or set GODDARD_RUN_DIR", "cause", err)
		return func() {}
	}
	return r.Remove
}
