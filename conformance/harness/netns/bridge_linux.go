package netns

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

var errOutside = errors.New("this process has no namespaces of its own")

// AddBridge joins this namespace to a second one, in which nothing runs, so that
// [RefusingHost] and [SilentHost] can be dialled. The second namespace lasts until ctx
// ends. It needs the program ip, from iproute2, and nsenter, from util-linux.
func AddBridge(ctx context.Context) error {
	if !Inside() {
		return errOutside
	}
	// A namespace needs a process to keep it, and cat waits for as long as its input is open.
	keeper := exec.CommandContext(ctx, "cat")
	keeper.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET}
	if _, err := keeper.StdinPipe(); err != nil {
		return err
	}
	if err := keeper.Start(); err != nil {
		return fmt.Errorf("make a second namespace: %w", err)
	}
	go func() { _ = keeper.Wait() }()

	pid := strconv.Itoa(keeper.Process.Pid)
	there := "nsenter --net --target " + pid + " "
	for _, line := range []string{
		"ip link add near type veth peer name far netns " + pid,
		"ip address add 172.17.0.1/16 dev near",
		"ip link set near up",
		there + "ip address add " + RefusingHost + "/16 dev far",
		there + "ip link set far up",
		// Packets go out to a hardware address that nobody has. Without this entry
		// ARP would fail, and the kernel would send no SYN.
		"ip neighbour add " + SilentHost + " lladdr 02:00:00:00:00:03 dev near",
	} {
		words := strings.Fields(line)
		if out, err := exec.CommandContext(ctx, words[0], words[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", line, err, out)
		}
	}
	return nil
}
