//go:build unix

package programs_test

import (
	"bytes"
	"compress/zlib"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/standalone"
	"github.com/goddard-mq/goddard/internal/tools/admin/cli"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// adminUser runs `goddard admin` inside the test. The suite runs it on Java too.
type adminUser struct {
	t     *testing.T
	env   map[string]string
	stdin string
	down  string // an address that cannot be reached
}

func operate(t *testing.T, settings map[string]string) (*adminUser, *standalone.Cluster) {
	cluster, err := standalone.Start(standalone.Options{Dir: t.TempDir(), Settings: settings})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cluster.Close()) })
	return &adminUser{t: t, env: map[string]string{"NAMESRV_ADDR": cluster.NamesrvAddr()}}, cluster
}

// exits returns the output and then the error. A pair of quotes in line is an empty argument.
func (o *adminUser) exits(status int, line string) string {
	var out strings.Builder
	command := cli.Command(cli.Env{
		Getenv: func(name string) string { return o.env[name] }, Stdin: strings.NewReader(o.stdin), Stdout: &out,
		Dial: func(ctx context.Context, addr string) (net.Conn, error) {
			if addr == o.down {
				return nil, errors.New("unreachable")
			}
			return new(net.Dialer).DialContext(ctx, "tcp", addr)
		},
	})
	args := strings.Fields(line)
	for i := range args {
		args[i] = strings.TrimSuffix(args[i], "''")
	}
	command.SetArgs(args)
	err := command.ExecuteContext(o.t.Context())
	assert.Equal(o.t, status, cli.Status(err), "%s: %v", line, err)
	if err != nil {
		out.WriteString(err.Error())
	}
	return out.String()
}

func TestAdminReportsEachBroker(t *testing.T) {
	o, cluster := operate(t, nil)
	second, err := cluster.AddBroker("broker-b", nil)
	require.NoError(t, err)
	assert.Regexp(t, `broker-a .* created\nbroker-b .* created\n`, o.exits(0, "topic create orders --queues 2"))
	o.exits(0, "topic update orders --broker broker-b --write-queues 1 --attribute message.type=FIFO")
	assert.Equal(t, `TOPIC   BROKER    READ-QUEUES  WRITE-QUEUES  PERM  ORDER  ATTRIBUTES
orders  broker-a  2            2             RW-   false  -
orders  broker-b  2            1             RW-   false  message.type=FIFO
`, o.exits(0, "topic list"))
	assert.Equal(t, "[]\n", o.exits(0, "group list --json"))
	o.exits(0, "group create billing")

	assert.Contains(t, o.exits(0, "settings set --broker broker-a brokerPermission=4"), "only until the next start")
	for range 5 {
		assert.Contains(t, o.exits(0, "send orders hello"), "broker-b")
	}
	o.exits(cli.Failed, "send orders hello --broker broker-a")
	assert.Contains(t, o.exits(cli.Failed, "settings set -c DefaultCluster storePathRootDir=/"), "cannot be changed remotely")
	o.exits(cli.Failed, "reset billing orders --queue 0 --offset 1")
	o.exits(0, "reset billing orders --queue 0 --offset 1 --broker "+second)
	assert.Regexp(t, `billing +orders +4\n`, o.exits(cli.Lagging, "lag --max 3"))

	o.down = second
	assert.Regexp(t, `broker-a .* up .*\n.*broker-b .* failed .*\nbroker-b at .*unreachable`, o.exits(cli.Failed, "cluster"))
	o.exits(cli.Failed, "lag --max 0")
	o.exits(cli.Failed, "find orders --key absent") // it may be on the other
	o.exits(cli.Failed, "group show absent")
	assert.Contains(t, o.exits(cli.Failed, "reset billing orders --to latest"), "no offset was changed")

	o.down = ""
	_, err = cluster.AddBroker("broker-c", map[string]string{"brokerClusterName": "Other"})
	require.NoError(t, err)
	assert.Contains(t, o.exits(cli.Failed, "topic delete orders"), "choose one with --cluster")
	o.exits(cli.NotFound, "topic delete orders -c Other")
	o.exits(0, "topic delete orders -c DefaultCluster")
	o.exits(cli.NotFound, "send orders hello")
}

func TestAdminRefusesMistakes(t *testing.T) {
	o := &adminUser{t: t, env: map[string]string{"NAMESRV_ADDR": nowhere(t)}}
	for _, line := range []string{
		"nonsense", "topic nonsense", "topic show", "topic show a b", "cluster --nonsense", "cluster -n host", "cluster --timeout 0s",
		"lag ''", "topic delete t --cluster ''", "topic update t", "topic create t --queues -1", "topic create t --queues 4294967297",
		"topic create t --perm x", "group update g", "reset g t", "reset g t --to 1700000000", "reset g t --to latest --queue 0 --offset 1",
		"reset g t --offset 1", "settings set a=1", "settings set -b x a", "send t -", "find t", "find t --key k --id i", "find t --queue 1",
	} {
		o.exits(cli.Misused, line)
	}
	code, out := finish(t, goddard(t.TempDir(), "admin topic show"))
	assert.Equal(t, cli.Misused, code, out)
}

func TestAdminShowsAnyBodyAsText(t *testing.T) {
	o, cluster := operate(t, nil)
	o.exits(0, "topic create t --queues 1")
	for key, body := range map[string]string{"text": "a\x1b[2J\u009b\tb\n", "binary": "\xff\x00"} {
		o.stdin = body
		o.exits(0, "send t - --key "+key)
		assert.Equal(t, body, o.exits(0, "find t --body --key "+key))
	}
	assert.Contains(t, o.exits(0, "find t --key text"), `a\x1b[2J\u009b\tb\n`)
	assert.Contains(t, o.exits(0, "find t --key text --json"), `"body": "a\u001b[2J\u009b\tb\n"`)
	assert.Contains(t, o.exits(0, "find t --key binary --json"), `"bodyBase64": "/wA="`)

	var packed bytes.Buffer
	w := zlib.NewWriter(&packed)
	_, err := w.Write([]byte("plain"))
	require.NoError(t, errors.Join(err, w.Close()))
	client := remoting.NewClient(remoting.Config{}, nil)
	defer func() { _ = client.Close() }()
	h := header.Send{Topic: []byte("t"), SysFlag: int32(message.Compressed)}
	_, err = client.Call(t.Context(), cluster.BrokerAddr(), protocol.NewRequest(protocol.SendMessageV2, h.Fields(protocol.SendMessageV2), packed.Bytes()))
	require.NoError(t, err)
	assert.Equal(t, "plain", o.exits(0, "find t --queue 0 --offset 2 --body"))
}

func TestAdminSigns(t *testing.T) {
	o, _ := operate(t, map[string]string{
		"authenticationEnabled": "true", "authorizationEnabled": "true", "initAuthenticationUser": `{"username":"root","password":"12345678"}`,
	})
	assert.Contains(t, o.exits(cli.Failed, "topic create t"), "NO_PERMISSION")
	home := t.TempDir()
	file := filepath.Join(home, "conf", "tools.yml")
	writeFile(t, file, "accessKey: root\nsecretKey: 12345678\n")
	o.exits(0, "topic create t --credentials "+file)
	o.env["ROCKETMQ_HOME"] = home
	assert.NotContains(t, o.exits(0, "settings get"), "12345678")
	o.env["GODDARD_ACCESS_KEY"], o.env["GODDARD_SECRET_KEY"] = "root", "wrong"
	o.exits(cli.Failed, "send t hello")
	o.env["GODDARD_SECRET_KEY"] = "12345678"
	o.exits(0, "send t hello")
	writeFile(t, file, "12345678")
	assert.NotContains(t, o.exits(cli.Failed, "cluster --credentials "+file), "12345678")
}

func TestAdminSpeaksTLS(t *testing.T) {
	o, _ := operate(t, nil)
	assert.Contains(t, o.exits(cli.Failed, "cluster --tls"), "certificate")
	o.exits(0, "cluster --tls-insecure")

	// This stand-in for a broker insists on a client's certificate.
	donor := httptest.NewTLSServer(nil)
	own := donor.TLS.Certificates[0]
	donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(own.PrivateKey)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "both.pem")
	writeFile(t, file, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: own.Certificate[0]}))+string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	server := remoting.NewServer(remoting.Config{RequireTLS: true, ServerTLS: func() (*tls.Config, error) {
		return &tls.Config{Certificates: []tls.Certificate{own}, ClientAuth: tls.RequireAnyClientCert}, nil
	}}, remoting.Answer(func(*remoting.Conn, *protocol.Frame) *protocol.Frame {
		return protocol.NewResponse(protocol.Success, nil, []byte("brokerName=safe\ninitAuthenticationUser=12345678\n"))
	}))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server.Serve(listener)
	defer server.Shutdown(t.Context())
	get := "settings get --tls-ca " + file + " --broker " + listener.Addr().String()
	o.exits(cli.Failed, get)
	o.exits(cli.Failed, get+" --tls-cert "+file+" --tls-server-name other.invalid")
	assert.Regexp(t, `initAuthenticationUser +\(hidden\)`, o.exits(0, get+" --tls-cert "+file))
}
