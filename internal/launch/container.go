package launch

// What a server does about the container that it has been started in.

import (
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"

	"github.com/goddard-mq/goddard/internal/container"
)

// limitHeap holds the heap to half of a memory limit. The rest is for the page cache, which
// counts against the limit too. Go's runtime follows a CPU limit by itself.
func (p *program) limitHeap() {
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
