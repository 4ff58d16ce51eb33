package containers

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// The pause lets the engine finish what the dead process last asked of it.
const sweep = `read -r _ && exit
sleep 1
docker ps -aq --filter "label=$0" | xargs -r docker rm -f
docker network ls -q --filter "label=$0" | xargs -r docker network rm
docker images -q --filter "label=$0" | xargs -r docker rmi -f`

// tie starts a watcher that does Ryuk's job: if this process dies before it
// calls untie, even by kill -9, the watcher removes all that has the label.
// It has a session of its own, out of reach of Ctrl-C and a closed terminal.
func tie(dockerHost, label string) (untie func(), err error) {
	watcher := exec.Command("/bin/sh", "-c", sweep, label)
	watcher.Env = append(os.Environ(), "DOCKER_HOST="+dockerHost, "DOCKER_CONTEXT=")
	watcher.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	pipe, err := watcher.StdinPipe()
	if err == nil {
		err = watcher.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("watch the containers: %w", err)
	}
	return func() {
		_, _ = pipe.Write([]byte("\n"))
		_ = watcher.Wait()
	}, nil
}
