package containers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
)

// bootTimeout allows for many JVMs starting at once on a small machine. There
// the kernel may give all containers together the share of one busy thread.
const bootTimeout = 6 * time.Minute

// A process is an [oracle.Command] running in a container. Once it has ended
// the container is gone, and its address is free for the next.
type process struct {
	engine  *Engine
	id      string
	host    netip.Addr
	logPath string
	done    chan struct{}
	err     error // set before done is closed
	cutOff  bool
}

// start runs c at an address from nextAddress and waits for its boot
// line. As with [oracle.Start], its output is appended to output.log in c.Dir,
// and ctx bounds the wait, not the life of the container.
func (e *Engine) start(ctx context.Context, host netip.Addr, c oracle.Command) (*process, error) {
	output := newBootLog(c.BootLine)
	running, err := e.launch(ctx, host, c, output)
	if err != nil {
		return nil, fmt.Errorf("start %s at %s: %w", c.Program, host, err)
	}
	ctx, cancel := context.WithTimeout(ctx, bootTimeout)
	defer cancel()
	select {
	case <-output.booted:
	case <-running.done:
		err = errors.Join(errors.New("the process ended"), running.err)
	case <-ctx.Done():
		err = ctx.Err()
	}
	select {
	case <-output.booted:
		return running, nil
	default:
		err = errors.Join(err, running.Kill())
		return nil, fmt.Errorf("start %s at %s: no %q in %s: %w\n%s", c.Program, host, c.BootLine, running.logPath, err, output.tail())
	}
}

func (e *Engine) launch(ctx context.Context, host netip.Addr, c oracle.Command, watcher io.Writer) (*process, error) {
	e.working.RLock()
	defer e.working.RUnlock()
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case e.closed:
		return nil, errors.New("the engine is closed")
	case !e.subnet.Contains(host):
		return nil, fmt.Errorf("the address is not in %s", e.subnet)
	case !filepath.IsAbs(c.Dir):
		return nil, fmt.Errorf("the directory must be an absolute path, not %q", c.Dir)
	}
	image, err := e.imageOf(ctx, c.Program)
	if err != nil {
		return nil, err
	}
	if err := c.WriteFiles(c.Dir); err != nil {
		return nil, err
	}
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	made, err := testcontainers.GenericContainer(ctx, e.request(host, image, c))
	if err != nil {
		return nil, err
	}
	running := &process{
		engine: e, id: made.GetContainerID(), host: host,
		logPath: filepath.Join(c.Dir, oracle.OutputLog), done: make(chan struct{}),
	}
	if err = running.follow(watcher); err == nil {
		err = made.Start(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, e.remove(ctx, running.id))
	}
	return running, nil
}

func (e *Engine) request(host netip.Addr, image loaded, c oracle.Command) testcontainers.GenericContainerRequest {
	env := map[string]string{"HOME": c.Dir, "USER": "goddard"}
	for _, pair := range c.Env {
		key, value, _ := strings.Cut(pair, "=")
		env[key] = value
	}
	return testcontainers.GenericContainerRequest{ContainerRequest: testcontainers.ContainerRequest{
		Name:       e.name + "-" + host.String(),
		Image:      image.name,
		Entrypoint: []string{image.program},
		Cmd:        c.Args,
		Env:        env,
		Labels:     e.labels(),
		Networks:   []string{e.name},
		ConfigModifier: func(config *container.Config) {
			// The caller must be able to delete what the node writes.
			config.User = fmt.Sprintf("%d:%d", os.Getuid(), os.Getgid())
			config.WorkingDir = c.Dir
		},
		HostConfigModifier: func(config *container.HostConfig) {
			config.AutoRemove = true
			config.NetworkMode = container.NetworkMode(e.name)
			config.Mounts = mounts(c)
			config.LogConfig.Type = "none"
			config.CapDrop = []string{"ALL"}
			// Docker would forward queries to this machine's resolver.
			config.DNS = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}
		},
		EndpointSettingsModifier: func(endpoints map[string]*network.EndpointSettings) {
			endpoints[e.name] = endpoint(host)
		},
	}}
}

// mounts shares the command's directory and, read-only, a JVM's class path.
func mounts(c oracle.Command) []mount.Mount {
	list := []mount.Mount{{Type: mount.TypeBind, Source: c.Dir, Target: c.Dir}}
	at := slices.Index(c.Args, "-cp")
	if c.Program != string(oracle.JVM) || at < 0 || at+1 == len(c.Args) {
		return list
	}
	for _, entry := range filepath.SplitList(c.Args[at+1]) {
		path := filepath.Clean(strings.TrimSuffix(entry, "*"))
		if !slices.ContainsFunc(list, func(m mount.Mount) bool { return m.Target == path }) {
			list = append(list, mount.Mount{Type: mount.TypeBind, Source: path, Target: path, ReadOnly: true})
		}
	}
	return list
}

// follow copies the output to the log file and to watcher, and closes done
// when the container is gone. It precedes the start, so it misses nothing.
func (p *process) follow(watcher io.Writer) error {
	file, err := os.OpenFile(p.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	forever := context.Background()
	docker := p.engine.docker.Client
	output, err := docker.ContainerAttach(forever, p.id, client.ContainerAttachOptions{Stream: true, Stdout: true, Stderr: true})
	if err != nil {
		return errors.Join(err, file.Close())
	}
	end := docker.ContainerWait(forever, p.id, client.ContainerWaitOptions{Condition: container.WaitConditionRemoved})
	go func() {
		defer close(p.done)
		both := io.MultiWriter(file, watcher)
		_, err := stdcopy.StdCopy(both, both, output.Reader)
		output.Close()
		p.err = errors.Join(err, file.Close())
		select {
		case result := <-end.Result:
			if result.StatusCode != 0 {
				p.err = errors.Join(p.err, fmt.Errorf("exit status %d", result.StatusCode))
			}
		case err := <-end.Error:
			p.err = errors.Join(p.err, err)
		}
	}()
	return nil
}

// Stop sends SIGTERM and waits. If ctx ends first, it kills the process and
// says so.
func (p *process) Stop(ctx context.Context) error {
	if err := p.signal("TERM"); err != nil {
		return errors.Join(err, p.Kill())
	}
	select {
	case <-p.done:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("the container at %s outlasted SIGTERM and was killed: %w", p.host, errors.Join(ctx.Err(), p.Kill()))
	}
}

// Kill is kill -9. It returns once the container is gone, and may be repeated.
func (p *process) Kill() error {
	if err := p.signal("KILL"); err != nil {
		return err
	}
	<-p.done
	return nil
}

// signal succeeds on a container that has ended.
func (p *process) signal(name string) error {
	ctx, cancel := uninterrupted(context.Background())
	defer cancel()
	_, err := p.engine.docker.ContainerKill(ctx, p.id, client.ContainerKillOptions{Signal: name})
	if err != nil && !errdefs.IsNotFound(err) && !errdefs.IsConflict(err) {
		return fmt.Errorf("send SIG%s to the container at %s: %w", name, p.host, err)
	}
	return nil
}

// CutOff pulls the cable: the process runs on and its connections stay open,
// but no packet passes either way.
func (p *process) CutOff(ctx context.Context) error {
	if p.cutOff {
		return nil
	}
	_, err := p.engine.docker.NetworkDisconnect(ctx, p.engine.name, client.NetworkDisconnectOptions{Container: p.id})
	if err != nil {
		return fmt.Errorf("cut off %s: %w", p.host, err)
	}
	p.cutOff = true
	return nil
}

// Reconnect undoes CutOff.
func (p *process) Reconnect(ctx context.Context) error {
	if !p.cutOff {
		return nil
	}
	_, err := p.engine.docker.NetworkConnect(ctx, p.engine.name,
		client.NetworkConnectOptions{Container: p.id, EndpointConfig: endpoint(p.host)})
	if err != nil {
		return fmt.Errorf("reconnect %s: %w", p.host, err)
	}
	p.cutOff = false
	return nil
}
