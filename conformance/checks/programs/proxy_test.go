//go:build unix

package programs_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/oracle/oracletest"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

// sendByGRPC sends one message to the topic news, which need not exist.
func sendByGRPC(t *testing.T, addr string) {
	t.Helper()
	conn, err := grpc.NewClient("passthrough:///"+addr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	require.NoError(t, err)
	defer func() { _ = conn.Close() }()
	request := &messaging.SendMessageRequest{Messages: []*messaging.Message{{
		Topic: &messaging.Resource{Name: "news"}, Body: []byte("hello"),
		SystemProperties: &messaging.SystemProperties{MessageId: "01", MessageType: messaging.MessageType_NORMAL},
	}}}
	var response messaging.SendMessageResponse
	ctx := metadata.AppendToOutgoingContext(t.Context(), messaging.ClientIDKey, t.Name())
	require.NoError(t, conn.Invoke(ctx, messaging.Path("SendMessage"), request, &response))
	require.Equal(t, messaging.Code_OK, response.GetStatus().GetCode(), response.GetStatus().GetMessage())
}

func page(t *testing.T, port int, path string) string {
	resp, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get(fmt.Sprintf("http://127.0.0.1:%d%s", port, path))
	require.NoError(t, err)
	defer func() { _ = resp.Body.Close() }()
	text, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	return string(text)
}

// scripted gives a command what an archive's scripts would, with its records in run.
func scripted(c oracle.Command, run string) oracle.Command {
	c.Env = append(c.Env, "GODDARD_HOME="+c.Dir, "GODDARD_RUN_DIR="+run, "JAVA_OPT_EXT=-Duser.home="+c.Dir)
	return c
}

func shutDown(t *testing.T, role, run string, p *oracle.Process) {
	t.Helper()
	code, out := finish(t, scripted(goddard(t.TempDir(), "shutdown "+role), run))
	require.Zero(t, code, out)
	assert.Equal(t, 143, exitCode(t, p.Wait()))
	records, err := os.ReadDir(run)
	require.NoError(t, err)
	assert.Empty(t, records)
}

func proxyLog(t *testing.T, n oracle.Node) string {
	text, err := os.ReadFile(filepath.Join(n.Dir, "logs", "rocketmqlogs", "proxy.log"))
	require.NoError(t, err)
	return string(text)
}

func TestAClusterProxyMayStartFirst(t *testing.T) {
	t.Parallel()
	nameServer, run, httpPort := oracletest.NewNode(t), t.TempDir(), oracletest.Port(t)
	node := oracletest.NewNode(t, nameServer.Addr())
	command := ours.ClusterProxy(node, oracle.ProxyKeys{"metricsExporterType": "PROM", "metricsPromExporterPort": httpPort})
	proxy := oracletest.Start(t, scripted(command, run))
	assert.Equal(t, "ok\n", page(t, httpPort, "/healthz"))
	assert.Contains(t, page(t, httpPort, "/readyz"), "name server")

	oracletest.Start(t, ours.NameServer(nameServer))
	oracletest.Start(t, ours.Broker(oracletest.NewNode(t, nameServer.Addr())))
	for since := time.Now(); page(t, httpPort, "/readyz") != "ok\n"; time.Sleep(20 * time.Millisecond) {
		require.Less(t, time.Since(since), patience)
	}
	sendByGRPC(t, node.Addr())
	assert.Regexp(t, `(?m)^rocketmq_proxy_up\{.*node_type="proxy".*\} 1$`, page(t, httpPort, "/metrics"))

	shutDown(t, "proxy", run, proxy)
	assert.Regexp(t, `INFO main - .* rocketmq-proxy startup successfully\n(?s:.*)stopped`, proxyLog(t, node))
}

func TestABrokerWithAProxyIsStoppedAsEither(t *testing.T) {
	t.Parallel()
	nameServer, _ := oracletest.Launch(t, ours.NameServer, oracle.Node{})
	node, run, port, httpPort := oracletest.NewNode(t, nameServer.Addr()), t.TempDir(), oracletest.Port(t), oracletest.Port(t)
	node.Settings["metricsExporterType"], node.Settings["metricsPromExporterPort"] = "PROM", fmt.Sprint(httpPort)
	for _, role := range []string{"broker", "proxy"} {
		command := ours.LocalProxy(node, port, nil)
		if role == "broker" { // the same, by its other name
			command.Program = ours.Bin + "/mqproxy"
			command.Args = []string{"-pm", "local", "-bc", "conf/broker.conf", "-pc", "conf/rmq-proxy.json"}
		}
		broker := oracletest.Start(t, scripted(command, run))
		sendByGRPC(t, fmt.Sprint("127.0.0.1:", port))
		metrics := page(t, httpPort, "/metrics")
		assert.Regexp(t, `(?m)^rocketmq_messages_in_total\{.*topic="news".*\} 1$`, metrics)
		assert.Regexp(t, `(?m)^rocketmq_proxy_up\{.*proxy_mode="local".*\} 1$`, metrics)
		shutDown(t, role, run, broker)
		assert.NoFileExists(t, filepath.Join(node.Dir, "store", "abort"))
		assert.Regexp(t, `The broker\[broker-a, .* boot success.*\n.* rocketmq-proxy startup successfully`, proxyLog(t, node))
		require.NoError(t, os.RemoveAll(filepath.Join(node.Dir, "logs")))
	}
}

func TestAProxysPortInUseIsNamed(t *testing.T) {
	t.Parallel()
	for offset, key := range []string{"grpcServerPort", "remotingListenPort"} {
		node, port := oracletest.NewNode(t, nowhere(t)), oracletest.Port(t)
		taken, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port+offset))
		require.NoError(t, err)
		t.Cleanup(func() { _ = taken.Close() })

		code, out := finish(t, ours.LocalProxy(node, port, nil))
		assert.Equal(t, 255, code, out)
		assert.Contains(t, out, key)
		assert.NoDirExists(t, filepath.Join(node.Dir, "store"))

		node.Port = port
		code, out = finish(t, ours.ClusterProxy(node, nil))
		assert.Equal(t, 1, code, out)
		assert.Contains(t, out, key)
	}
}
