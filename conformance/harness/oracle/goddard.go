package oracle

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
)

// Goddard builds the commands that run Goddard's servers.
type Goddard struct {
	// Bin is the folder that holds mqnamesrv, mqbroker, mqcontroller and mqproxy, as the process
	// will see it.
	Bin string
}

// BuildGoddard compiles the servers of the checkout that holds the working
// directory into bin. env adds to the compiler's environment, as in GOOS=linux.
func BuildGoddard(ctx context.Context, bin string, env ...string) (Goddard, error) {
	compiler, err := Go.Path()
	if err != nil {
		return Goddard{}, err
	}
	if bin, err = filepath.Abs(bin); err != nil {
		return Goddard{}, err
	}
	const programs = "github.com/goddard-mq/goddard/cmd/"
	cmd := exec.CommandContext(ctx, compiler, "build", "-o", bin+string(filepath.Separator),
		programs+"mqnamesrv", programs+"mqbroker", programs+"mqcontroller", programs+"mqproxy")
	cmd.Env = append(append(os.Environ(), "CGO_ENABLED=0"), env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return Goddard{}, fmt.Errorf("build Goddard: %w\n%s", err, lastLines(string(out), 15))
	}
	return Goddard{Bin: bin}, nil
}

// Name implements [Server].
func (Goddard) Name() string { return "goddard" }

// NameServer implements [Server].
func (g Goddard) NameServer(n Node) Command {
	return newCommand(g.Bin+"/mqnamesrv", n).asNameServer(n)
}

// Broker implements [Server].
func (g Goddard) Broker(n Node) Command {
	// However full the machine's disk is, that must not refuse sends or delete segments.
	settings := Settings{"diskFreeBytesFloor": "1"}
	maps.Copy(settings, n.Settings)
	n.Settings = settings
	return newCommand(g.Bin+"/mqbroker", n).asBroker(n)
}
