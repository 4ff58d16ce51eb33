// Package containers runs servers in Docker, each at its own address on a
// private network with no route out.
//
// It needs no registry. A JVM runs in an image of this machine's JDK, and any
// other program in an image of that one static binary. A node's folder and
// its class path are mounted at the paths that they have here, so an
// [oracle.Command] means the same inside a container as outside.
package containers

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"net/netip"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"
	tclog "github.com/testcontainers/testcontainers-go/log"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
)

// ErrUnavailable is wrapped by the errors of [Open] that mean containers
// cannot serve on this machine. Local processes still can.
var ErrUnavailable = errors.New("containers are unavailable")

// runLabel marks all that a run must remove. Its value is the run's name.
const runLabel = "org.goddard.conformance.run"

// dockerTimeout bounds a call to the engine that no caller may interrupt,
// because the engine would finish it anyway and leave the result behind.
const dockerTimeout = 2 * time.Minute

// An Engine is one run's use of Docker: a network and what runs on it. It is
// a [suite.Runtime].
type Engine struct {
	docker *testcontainers.DockerClient
	// name is that of the network, and starts that of each container.
	name    string
	subnet  netip.Prefix
	gateway netip.Addr
	untie   func()

	// working is held for reading while anything is made, so Close sees it all.
	working sync.RWMutex
	closed  bool

	mu       sync.Mutex
	lastHost netip.Addr
	images   map[string]func() (loaded, error) // by Command.Program
}

// loaded is an image that the engine has.
type loaded struct{ name, program string }

// Open finds Docker and makes the network. For the whole process, it silences
// testcontainers and turns off Ryuk, whose image comes from a registry.
func Open(ctx context.Context) (*Engine, error) {
	if runtime.GOOS != "linux" {
		return nil, fmt.Errorf("%w: they run this machine's JDK at addresses that it dials directly, which takes Linux", ErrUnavailable)
	}
	if err := os.Setenv("TESTCONTAINERS_RYUK_DISABLED", "true"); err != nil {
		return nil, err
	}
	tclog.SetDefault(log.New(io.Discard, "", 0))
	docker, err := testcontainers.NewDockerClientWithOpts(ctx)
	if err == nil {
		_, err = docker.Ping(ctx, client.PingOptions{})
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		cause, _, _ := strings.Cut(err.Error(), "\n")
		return nil, fmt.Errorf("%w: no Docker engine answers (%s); install one with `apt-get install docker.io`, "+
			"start it, and join the group docker or set DOCKER_HOST", ErrUnavailable, cause)
	}
	e := &Engine{
		docker: docker,
		name:   "goddard-" + strings.ToLower(rand.Text()[:10]),
		images: map[string]func() (loaded, error){},
	}
	if e.untie, err = tie(docker.DaemonHost(), runLabel+"="+e.name); err != nil {
		return nil, err
	}
	if err := e.createNetwork(ctx); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

func (e *Engine) labels() map[string]string { return map[string]string{runLabel: e.name} }

func uninterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), dockerTimeout)
}

// imageOf returns the image that runs a program, making it on first use.
func (e *Engine) imageOf(ctx context.Context, program string) (loaded, error) {
	e.mu.Lock()
	get := e.images[program]
	if get == nil {
		get = sync.OnceValues(func() (loaded, error) {
			ctx, cancel := uninterrupted(ctx)
			defer cancel()
			if program == string(oracle.JVM) {
				return e.loadJDK(ctx)
			}
			return e.loadProgram(ctx, program)
		})
		e.images[program] = get
	}
	e.mu.Unlock()
	return get()
}

// loadJDK makes the one image that outlives a run, to spare the next one.
func (e *Engine) loadJDK(ctx context.Context) (loaded, error) {
	m, err := jdkImage(ctx)
	if err != nil {
		return loaded{}, err
	}
	digest, err := m.digest()
	if err != nil {
		return loaded{}, err
	}
	name := jdkRepository + ":" + digest
	if _, err = e.docker.ImageInspect(ctx, name); errdefs.IsNotFound(err) {
		err = m.load(ctx, e.docker, name)
	}
	return loaded{name, m.program}, err
}

func (e *Engine) loadProgram(ctx context.Context, program string) (loaded, error) {
	m, err := programImage(program)
	if err != nil {
		return loaded{}, err
	}
	digest, err := m.digest()
	if err != nil {
		return loaded{}, err
	}
	name := programRepository + ":" + e.name + "-" + digest
	return loaded{name, m.program}, m.load(ctx, e.docker, name, "LABEL "+runLabel+"="+e.name)
}

// Close kills what still runs, and removes the containers, the network and
// every image but the JDK's. It may be repeated.
func (e *Engine) Close() error {
	e.working.Lock()
	defer e.working.Unlock()
	if e.closed {
		return nil
	}
	e.closed = true
	ctx, cancel := uninterrupted(context.Background())
	defer cancel()
	ours := client.Filters{}.Add("label", runLabel+"="+e.name)
	var failures []error
	note := func(_ any, err error) {
		if err != nil && !errdefs.IsNotFound(err) {
			failures = append(failures, err)
		}
	}
	containers, err := e.docker.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: ours})
	note(nil, err)
	for _, c := range containers.Items {
		note(nil, e.remove(ctx, c.ID))
	}
	note(e.docker.NetworkRemove(ctx, e.name, client.NetworkRemoveOptions{}))
	images, err := e.docker.ImageList(ctx, client.ImageListOptions{Filters: ours})
	note(nil, err)
	for _, m := range images.Items {
		note(e.docker.ImageRemove(ctx, m.ID, client.ImageRemoveOptions{Force: true}))
	}
	e.untie()
	note(nil, e.docker.Close())
	if err := errors.Join(failures...); err != nil {
		return fmt.Errorf("remove what Docker labels %s=%s: %w", runLabel, e.name, err)
	}
	return nil
}

// remove returns once the container is gone, whoever else is removing it.
func (e *Engine) remove(ctx context.Context, id string) error {
	for {
		_, err := e.docker.ContainerRemove(ctx, id, client.ContainerRemoveOptions{Force: true})
		if errdefs.IsNotFound(err) {
			return nil
		}
		if !errdefs.IsConflict(err) {
			return err
		}
		time.Sleep(50 * time.Millisecond)
	}
}
