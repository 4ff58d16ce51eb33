//go:build linux && conformance

package deploy

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/tools/load"
)

// patience only keeps what never comes from hanging a test.
const patience = 2 * time.Minute

// A dockerNetwork is a test's own Docker network, with no route out.
type dockerNetwork struct {
	*testing.T
	network string
}

func newDockerNetwork(t *testing.T) dockerNetwork {
	t.Parallel()
	s := dockerNetwork{t, prefix + "-" + strings.ToLower(t.Name())}
	s.docker("network", "create", "--internal", s.network)
	t.Cleanup(func() { s.removeNetwork(s.network) })
	return s
}

func (s dockerNetwork) removeNetwork(name string) {
	bridges.Lock()
	defer bridges.Unlock()
	s.docker("network", "rm", name)
}

func (s dockerNetwork) docker(args ...string) string {
	out, err := run("docker", args...)
	require.NoError(s, err)
	return out
}

func (s dockerNetwork) eventually(what string, try func() error) {
	s.Helper()
	for since := time.Now(); ; time.Sleep(250 * time.Millisecond) {
		err := try()
		if err == nil {
			return
		}
		require.Less(s, time.Since(since), patience, "waiting for %s: %v", what, err)
	}
}

// folder returns a new one that any user may write, with these names and texts in it.
func (s dockerNetwork) folder(files ...string) string {
	dir := s.TempDir()
	require.NoError(s, os.Chmod(dir, 0o777))
	for i := 0; i < len(files); i += 2 {
		require.NoError(s, os.WriteFile(filepath.Join(dir, files[i]), []byte(files[i+1]), 0o644))
	}
	return dir
}

// A container is one that a test has started on its network.
type container struct {
	dockerNetwork
	id string
}

// start is `docker run -d` on the network, under a name. The options are split at spaces.
func (s dockerNetwork) start(name, options, image string, command ...string) container {
	const quick = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
	b := container{s, s.network + "-" + name}
	s.Cleanup(func() {
		if s.Failed() {
			out, _ := run("docker", "logs", "--tail", "30", b.id)
			s.Logf("the log of %s ends:\n%s", name, out)
		}
		_, _ = run("docker", "rm", "--force", "--volumes", b.id)
	})
	if !strings.Contains(options, "--network") {
		options += " --network " + s.network + " --network-alias " + name
	}
	s.docker(slices.Concat([]string{"run", "-d", "--name", b.id, "-e", "JAVA_OPT_EXT=" + quick}, strings.Fields(options), []string{image}, command)...)
	return b
}

func (b container) addr(port int) string {
	return fmt.Sprint(b.docker("inspect", "-f", "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}", b.id), ":", port)
}

func (b container) try(line string) (string, error) {
	return run("docker", "exec", b.id, "bash", "-c", line)
}

func (b container) sh(line string) string { return b.docker("exec", b.id, "bash", "-c", line) }

func holds(text string, err error, want string) error {
	tail := text[max(0, len(text)-2000):]
	if err != nil {
		return fmt.Errorf("%w, after:\n%s", err, tail)
	}
	if !strings.Contains(text, want) {
		return fmt.Errorf("%q is not in:\n%s", want, tail)
	}
	return nil
}

// shows repeats a command line until it prints a text.
func (b container) shows(line, want string) {
	b.eventually(line, func() error {
		out, err := b.try(line)
		return holds(out, err, want)
	})
}

// logs waits for a text in the container's output, and returns it all.
func (b container) logs(want string) (out string) {
	b.eventually("the log of "+b.id, func() error {
		running := b.docker("inspect", "-f", "{{.State.Running}}", b.id)
		out = b.docker("logs", b.id)
		err := holds(out, nil, want)
		require.False(b, err != nil && running != "true", "it has ended: %v", err)
		return err
	})
	return out
}

func (b container) exitCode() string { return b.docker("wait", b.id) }

// stopsCleanly sends each SIGTERM. 143 is the code of a clean stop, as on Java.
func (s dockerNetwork) stopsCleanly(boxes ...container) {
	for _, b := range boxes {
		s.docker("stop", "-t", "30", b.id)
		assert.Equal(s, "143", b.exitCode(), b.id)
		assert.Contains(s, s.docker("logs", b.id), "msg=stopped", b.id)
	}
}

func (s dockerNetwork) awaitPage(url string) {
	s.eventually(url, func() error {
		resp, err := (&http.Client{Transport: new(http.Transport), Timeout: patience}).Get(url)
		if err == nil {
			if _ = resp.Body.Close(); resp.StatusCode != http.StatusOK {
				err = fmt.Errorf("status %d", resp.StatusCode)
			}
		}
		return err
	})
}

// fill sends messages of 1 KiB through a name server, and reads them back.
func (s dockerNetwork) fill(nameServer string, count int64) (result *load.Result) {
	o := load.BaseCase()
	o.NameServer, o.Duration, o.Count, o.Queues = nameServer, 0, count, 2
	s.eventually("a master that takes sends", func() (err error) {
		result, err = load.Run(s.Context(), o)
		return err
	})
	require.Equal(s, count, result.Acknowledged)
	require.NoError(s, result.ReadBack(s.Context()))
	return result
}

// serves sends and consumes with the official Go client.
func (s dockerNetwork) serves(nameServer string) {
	s.fill(nameServer, 8)
	servers, name := primitive.NamesrvAddr{nameServer}, fmt.Sprint("c", time.Now().UnixNano())
	p, err := rocketmq.NewProducer(producer.WithNameServer(servers), producer.WithInstanceName(name), producer.WithGroupName(name))
	require.NoError(s, err)
	require.NoError(s, p.Start())
	defer func() { _ = p.Shutdown() }()
	s.eventually("a send", func() error {
		_, err := p.SendSync(s.Context(), primitive.NewMessage(load.DefaultTopic, []byte(name)))
		return err
	})
	c, err := rocketmq.NewPushConsumer(consumer.WithNameServer(servers), consumer.WithInstance(name+"c"), consumer.WithGroupName(name),
		consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset))
	require.NoError(s, err)
	ctx, came := context.WithTimeout(s.Context(), patience)
	defer came()
	require.NoError(s, c.Subscribe(load.DefaultTopic, consumer.MessageSelector{}, func(_ context.Context, batch ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		if string(batch[0].Body) == name {
			came()
		}
		return consumer.ConsumeSuccess, nil
	}))
	require.NoError(s, c.Start())
	defer func() { _ = c.Shutdown() }()
	<-ctx.Done()
	require.ErrorIs(s, ctx.Err(), context.Canceled, "the message never came")
}
