package launch

// What a server does about the machine or container that it has been started in.

import (
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/container"
	"github.com/goddard-mq/goddard/internal/pidfile"
)

// homeEnv is set by an archive's scripts to the folder that holds them.
const homeEnv = "GODDARD_HOME"

func (p *program) scripted() bool { return p.Getenv(homeEnv) != "" }

// javaLogDir is where Java's servers write.
func (p *program) javaLogDir() string { return conf.UnderHome(p.Getenv, "logs", "rocketmqlogs") }

// record lets mqshutdown find this process, until the returned function is called.
func (p *program) record() (remove func()) {
	if !p.scripted() {
		return func() {}
	}
	dir, err := pidfile.Dir(p.Getenv)
	var r *pidfile.Record
	if err == nil {
		r, err = pidfile.Write(dir, p.role())
	}
	if err != nil {
		p.log.Warn("mqshutdown will not find this process: stop it with SIGTERM, or set GODDARD_RUN_DIR", "cause", err)
		return func() {}
	}
	return r.Remove
}

// fit holds the heap to half of a memory limit. The rest is for the page cache, which
// counts against the limit too. Go's runtime follows a CPU limit by itself.
func (p *program) fit() {
	if limit := container.MemoryLimit(os.DirFS("/")); limit > 0 && p.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(limit / 2)
		p.log.Info("fitted to a memory limit", "limitMiB", limit>>20, "heapMiB", limit>>21, "cpus", runtime.GOMAXPROCS(0))
	}
}

// checkVolume takes a folder that exists.
func (p *program) checkVolume(dir string) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err == nil && p.scripted() && container.Ephemeral(os.DirFS("/"), p.Getenv, dir) {
		p.log.Warn("the store is not on a volume, and will be lost with this container", "path", dir)
	}
}
