//go:build conformance

package replay_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/netns"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/oracle/oracletest"
	"github.com/goddard-mq/goddard/internal/tools/pcap/replay"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

const patience = 2 * time.Minute

func release(t *testing.T, version string) oracle.Java {
	found, err := oracle.Resolve(t.Context(), version)
	require.NoError(t, err)
	return oracle.Java{Release: found, Options: oracle.QuickStart()}
}

// start runs a server on a port, or on a free one if that is 0.
func start(t *testing.T, command func(oracle.Node) oracle.Command, node oracle.Node) string {
	node, _ = oracletest.Launch(t, command, node)
	return node.Addr()
}

func awaitRoute(t *testing.T, nameServer, topic string) {
	client := remoting.NewClient(remoting.Config{}, nil)
	defer func() { _ = client.Close() }()
	require.Eventually(t, func() bool {
		reply, err := client.Call(t.Context(), nameServer, protocol.NewRequest(protocol.GetRouteInfoByTopic, protocol.Fields{}.With("topic", topic), nil))
		return err == nil && reply.Code == protocol.Success
	}, patience, 200*time.Millisecond)
}

// brokers returns the names of those that a recording has traffic for.
func (r recording) brokers(t *testing.T) (names []string) {
	var registered []string
	asked := false
	for e, err := range read(t, r.bytes(t)) {
		require.NoError(t, err)
		if f := e.Frame; f != nil && !f.IsResponse() && f.Code == protocol.RegisterBroker {
			registered = append(registered, f.Fields.Get("brokerName"))
		}
		asked = asked || e.Conn.Server.Port() != 9876
	}
	if asked {
		names = slices.Compact(slices.Sorted(slices.Values(registered)))
	}
	return names
}

func settingsIn(t *testing.T, path string) oracle.Settings {
	settings := oracle.Settings{}
	if path == "" {
		return settings
	}
	config, err := os.ReadFile(path)
	require.NoError(t, err)
	for line := range strings.Lines(string(config)) {
		if key, value, ok := strings.Cut(strings.TrimSpace(line), "="); ok {
			settings[key] = strings.ReplaceAll(value, `\`, "")
		}
	}
	return settings
}

func TestRecordingsReplayAgainstTheirJava(t *testing.T) {
	for _, r := range recordings(t) {
		version, _, _ := strings.Cut(string(r), "/")
		if version == "goddard" {
			continue
		}
		t.Run(string(r), func(t *testing.T) {
			t.Parallel()
			java := release(t, version)
			nameServer := oracle.Node{Settings: settingsIn(t, r.options().NamesrvConfig)}
			opts := replay.Options{NameServers: []string{start(t, java.NameServer, nameServer)}, Timeout: patience}
			for _, name := range r.brokers(t) {
				settings := settingsIn(t, r.config())
				settings["brokerName"] = name
				if strings.HasSuffix(string(r), "/mqadmin") { // which lists the settings
					java.Options = []string{"-Xmx1g", "-Dtls.server.mode=disabled"}
				}
				opts.Brokers = append(opts.Brokers, name+"="+start(t, java.Broker, oracle.Node{NameServers: opts.NameServers, Settings: settings}))
				awaitRoute(t, opts.NameServers[0], name)
			}
			result, err := replay.Run(t.Context(), read(t, r.bytes(t)), opts)
			requireClean(t, result, err)
			assert.NotRegexp(t, `\d (release|deliberate): `, text(result, false))
			t.Log(text(result, false))
		})
	}
}

// The capture is tcpdump's own, of all that a Java cluster and the Go client say,
// and the program is goddard itself.
func TestARealTcpdumpOfAWholeCluster(t *testing.T) {
	java := release(t, oracle.Reference4)
	if !netns.Inside() {
		// This fetches the client's modules while there is a network.
		require.NoError(t, driver.NewSet().Build(t.Context(), t.TempDir()))
		inside, err := netns.Command(t.Context(), "-test.run=^"+t.Name()+"$", "-test.v")
		require.NoError(t, err)
		out, err := inside.CombinedOutput()
		t.Logf("%s", out)
		require.NoError(t, err)
		return
	}
	require.NoError(t, netns.SetUp())
	dir := t.TempDir()
	goddard, file := filepath.Join(dir, "goddard"), filepath.Join(dir, "cluster.pcap")
	out, err := exec.Command("go", "build", "-o", goddard, "github.com/goddard-mq/goddard/cmd/goddard").CombinedOutput()
	require.NoError(t, err, "%s", out)
	drivers := driver.NewSet()
	require.NoError(t, drivers.Build(t.Context(), dir))
	defer drivers.Close()

	stop := tcpdump(t, file)
	nameServers := []string{start(t, java.NameServer, oracle.Node{Port: 9876})}
	start(t, java.Broker, oracle.Node{Port: 10911, NameServers: nameServers})
	awaitRoute(t, nameServers[0], "TBW102")
	client, err := drivers.Client(t.Context(), driver.Kind{}, false)
	require.NoError(t, err)
	do := func(request driver.Request) driver.Reply {
		request.NameServers = nameServers
		reply, err := client.Do(t.Context(), request)
		require.NoError(t, err)
		return reply
	}
	do(driver.Request{Op: driver.OpProducer, Handle: "p", Producer: &driver.ProducerOptions{Group: "shop", TimeoutMillis: 60_000}})
	send := func(topic string) {
		for i := range 6 {
			do(driver.Request{Op: driver.OpSend, Handle: "p", Messages: []driver.Message{{Topic: topic, Body: fmt.Append(nil, i)}}})
		}
	}
	for _, topic := range []string{"orders", "payments"} {
		send(topic)
		awaitRoute(t, nameServers[0], topic)
		do(driver.Request{Op: driver.OpConsumer, Handle: topic, Topic: topic, Consumer: &driver.ConsumerOptions{Group: topic + "_readers"}})
		send(topic)
		for received, deadline := 0, time.Now().Add(patience); received < 12; time.Sleep(100 * time.Millisecond) {
			require.True(t, time.Now().Before(deadline), "%d messages came", received)
			received += len(do(driver.Request{Op: driver.OpTake, Handle: topic}).Messages)
		}
	}
	do(driver.Request{Op: driver.OpClose, Handle: "orders"})
	stop()

	out, err = exec.Command(goddard, "pcap", "decode", file).CombinedOutput()
	require.NoError(t, err, "%s", out)
	for _, want := range []string{"REGISTER_BROKER", "topic=TBW102", "SEND_MESSAGE topic=payments", "SUCCESS to PULL_MESSAGE"} {
		assert.Contains(t, string(out), want)
	}
	out, err = exec.Command(goddard, "pcap", "replay", file).CombinedOutput()
	t.Logf("%s", out)
	require.NoError(t, err)
	assert.NotContains(t, string(out), "beforehand")
	assert.NotContains(t, string(out), replay.EarlierState)
}

func tcpdump(t *testing.T, file string) (stop func()) {
	out, err := os.Create(file)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "tcpdump", "-i", "any", "-Z", "root", "-B", "65536", "--immediate-mode", "-w", "-")
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.Stdout = out
	stderr, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start(), "apt-get install tcpdump")
	for lines, said := bufio.NewScanner(stderr), ""; !strings.Contains(said, "listening on any"); said += lines.Text() {
		require.True(t, lines.Scan(), said)
	}
	return func() {
		cancel()
		if err := cmd.Wait(); !errors.Is(err, context.Canceled) {
			require.NoError(t, err)
		}
		require.NoError(t, out.Close())
	}
}
