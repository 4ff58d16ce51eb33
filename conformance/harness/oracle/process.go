package oracle

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// bootTimeout allows for many JVMs starting at once on a small machine.
const bootTimeout = 3 * time.Minute

// RocketMQ fails as it starts if a network interface goes while it lists them. The tests
// keep their own interfaces still, as [IPv4Only] describes, but a machine may have others.
// Such a start gets more tries.
const tries = 3

var errInterfaceLeft = errors.New("a network interface went away")

// interfaceLeft reports whether a JVM's output shows that failure. A client logs the
// cause to its file, and prints only the consequence.
func interfaceLeft(output string) bool {
	return strings.Contains(output, "java.net.SocketException: No such device") ||
		strings.Contains(output, "common.utils.NetworkUtil.normalizeHostAddress(")
}

// OutputLog is where, under its directory, a started command's output goes.
const OutputLog = "output.log"

// A Process is a running [Command]. On Unix it dies with its parent, even
// when the parent is killed.
type Process struct {
	process *os.Process
	logPath string
	done    chan struct{}
	err     error // set before done is closed
}

// Start runs c on this machine and waits for its boot line. Its output is
// appended to [OutputLog] in c.Dir, so starting c again is a restart. ctx
// bounds the wait, not the life of the process.
func Start(ctx context.Context, c Command) (*Process, error) { return StartWithInput(ctx, c, nil) }

// StartWithInput is [Start] for a program that reads its standard input.
func StartWithInput(ctx context.Context, c Command, stdin *os.File) (p *Process, err error) {
	for range tries {
		if p, err = start(ctx, c, stdin); !errors.Is(err, errInterfaceLeft) {
			break
		}
	}
	return p, err
}

func start(ctx context.Context, c Command, stdin *os.File) (*Process, error) {
	cmd, err := c.prepare()
	if err != nil {
		return nil, err
	}
	p := &Process{logPath: filepath.Join(c.Dir, OutputLog), done: make(chan struct{})}
	log, err := os.OpenFile(p.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	earlier, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	cmd.Stdout, cmd.Stderr = log, log
	if stdin != nil {
		cmd.Stdin = stdin
	}
	untie, err := startTied(cmd)
	if err != nil {
		return nil, err
	}
	p.process = cmd.Process
	go func() {
		p.err = cmd.Wait()
		untie()
		close(p.done)
	}()
	if err := p.awaitLine(ctx, c.BootLine, earlier, cmp.Or(c.BootTimeout, bootTimeout)); err != nil {
		p.Kill()
		return nil, fmt.Errorf("start %s: %w", c.Program, err)
	}
	return p, nil
}

// Output runs c to its end and returns what it printed on both streams.
func Output(ctx context.Context, c Command) (out string, err error) {
	for range tries {
		if out, err = output(ctx, c); err == nil || !interfaceLeft(out) {
			break
		}
	}
	return out, err
}

func output(ctx context.Context, c Command) (string, error) {
	cmd, err := c.prepare()
	if err != nil {
		return "", err
	}
	var out bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &out
	untie, err := startTied(cmd)
	if err != nil {
		return "", err
	}
	defer untie()
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()
	if err := cmd.Wait(); err != nil {
		return out.String(), errors.Join(fmt.Errorf("%s: %w", c.Program, err), ctx.Err())
	}
	return out.String(), nil
}

func (c Command) prepare() (*exec.Cmd, error) {
	program := c.Program
	if program == string(JVM) {
		var err error
		if program, err = JVM.Path(); err != nil {
			return nil, err
		}
	}
	if !filepath.IsAbs(c.Dir) {
		return nil, fmt.Errorf("the directory of %s must be an absolute path, not %q", c.Program, c.Dir)
	}
	cmd := exec.Command(program, c.Args...)
	cmd.Dir = c.Dir
	cmd.Env = append(os.Environ(), c.Env...)
	return cmd, c.WriteFiles(c.Dir)
}

// awaitLine polls the log, which the process writes directly so that a busy
// parent never slows it. It polls often enough to time a start.
func (p *Process) awaitLine(ctx context.Context, line string, from int64, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	log, err := os.Open(p.logPath)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	if _, err := log.Seek(from, io.SeekStart); err != nil {
		return err
	}
	tick := time.NewTicker(2 * time.Millisecond)
	defer tick.Stop()
	var seen bytes.Buffer
	var failure error
	for {
		searched := max(0, seen.Len()-len(line))
		if _, err := seen.ReadFrom(log); err != nil {
			return err
		}
		if bytes.Contains(seen.Bytes()[searched:], []byte(line)) {
			return nil
		}
		if failure != nil {
			if interfaceLeft(seen.String()) {
				failure = errors.Join(failure, errInterfaceLeft)
			}
			return fmt.Errorf("no %q in %s: %w\n%s", line, p.logPath, failure, lastLines(seen.String(), 15))
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
			failure = ctx.Err()
		case <-p.done:
			failure = errors.New("the process ended")
			if p.err != nil {
				failure = p.err
			}
		}
	}
}

// PID returns the process id.
func (p *Process) PID() int { return p.process.Pid }

// LogPath names the file that holds the output.
func (p *Process) LogPath() string { return p.logPath }

// Done is closed once the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for the process to end, and returns an [*exec.ExitError] unless
// its status was 0. A JVM that obeys SIGTERM ends with 143.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Stop sends SIGTERM and waits. If ctx ends first, it kills the process and
// says so.
func (p *Process) Stop(ctx context.Context) error {
	if err := p.process.Signal(syscall.SIGTERM); err != nil {
		p.Kill() // It has ended already, or this is Windows.
	}
	select {
	case <-p.done:
		return nil
	case <-ctx.Done():
		p.Kill()
		return fmt.Errorf("process %d outlasted SIGTERM and was killed: %w", p.PID(), ctx.Err())
	}
}

// Kill is kill -9. It returns once the process is gone, and may be repeated.
func (p *Process) Kill() {
	_ = p.process.Kill()
	<-p.done
}
