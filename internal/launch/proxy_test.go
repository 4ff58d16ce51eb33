package launch

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/conf"
)

type idleServer struct{}

func (idleServer) Addr() string { return "127.0.0.1:10911" }
func (idleServer) Close() error { return nil }

// runLine runs mqbroker or mqproxy in home until it would serve, and says what it started.
func runLine(home, line string) (code int, started, output string) {
	broker := Broker{Start: func(b *conf.Broker, p *conf.Proxy, _ *slog.Logger) (Server, error) {
		started = fmt.Sprint("broker ", b.BrokerName == "usual", b.NamesrvAddr)
		if p != nil {
			started = fmt.Sprint("local ", b.BrokerName, " ", p.GRPCServerPort, p.NamesrvAddr)
		}
		return idleServer{}, nil
	}}
	proxy := Proxy{Broker: broker, Start: func(p *conf.Proxy, _ *slog.Logger) (Server, error) {
		started = fmt.Sprint("cluster ", p.GRPCServerPort, p.NamesrvAddr)
		return idleServer{}, nil
	}}
	var out strings.Builder
	stop := make(chan os.Signal, 1)
	stop <- syscall.SIGTERM
	env := map[string]string{"JAVA_OPT": "-Dtls.config.file=" + os.DevNull + " -Duser.home=" + home, "ROCKETMQ_HOME": home}
	words := strings.Fields(strings.ReplaceAll(line, "~", home))
	run := map[string]func(Process) int{"mqbroker": broker.Run, "mqproxy": proxy.Run}[words[0]]
	code = run(Process{Args: words[1:], Getenv: func(name string) string { return env[name] }, Stdout: &out, Stderr: &out, Stop: stop})
	return code, started, out.String()
}

func proxyHome(t *testing.T) string {
	home := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(home, "conf"), 0o755))
	for name, text := range map[string]string{
		"conf/broker.conf": "brokerName=usual", "b.conf": "brokerName=b\nnamesrvAddr=file:1",
		"p.json": `{"grpcServerPort": 1, "namesrvAddr": "json:1"}`, "local.json": `{"proxyMode": "local"}`,
	} {
		require.NoError(t, os.WriteFile(filepath.Join(home, name), []byte(text), 0o644))
	}
	return home
}

func TestJavasWaysToStartAProxy(t *testing.T) {
	for line, want := range map[string]string{
		"mqproxy -n flag:1":                                          "cluster 8081 [flag:1]",
		"mqproxy -pm CLUSTER -pc=~/p.json":                           "cluster 1 [json:1]",
		"mqproxy --proxyConfigPath ~/p.json --namesrvAddr flag:1":    "cluster 1 [flag:1]",
		"mqproxy -pm local -bc ~/b.conf":                             "local b 8081 [file:1]",
		"mqproxy -pc ~/local.json":                                   "local usual 8081 []",
		"mqbroker --enable-proxy -n flag:1":                          "local usual 8081 [flag:1]",
		"mqbroker -pc ~/p.json --enable-proxy -pm local":             "local usual 1 [json:1]",
		"mqbroker -c ~/b.conf --enable-proxy -pc ~/p.json":           "local b 1 [file:1]",
		"mqbroker -c ~/b.conf --enable-proxy -pc ~/p.json -n flag:1": "local b 1 [flag:1]",
		"mqbroker -n flag:1":                                         "broker false [flag:1]",
	} {
		code, started, out := runLine(proxyHome(t), line)
		assert.Equal(t, 143, code, out)
		assert.Equal(t, want, started, line)
		if !strings.HasPrefix(want, "broker") {
			assert.Regexp(t, `(?m)^\w{3} \w{3} \d\d \d\d:\d\d:\d\d \S+ \d{4} rocketmq-proxy startup successfully$`, out)
		}
		assert.Equal(t, !strings.HasPrefix(want, "cluster"), strings.Contains(out, "] boot success"), line)
		assert.Equal(t, want == "local b 1 [file:1]", strings.Contains(out, "notUsed=json:1"), line)
	}
}

func TestAProxyThatStartsNothing(t *testing.T) {
	for line, want := range map[string]struct {
		code int
		says string
	}{
		"mqproxy -h":                               {0, "-pm, --proxyMode MODE"},
		"mqbroker -h":                              {0, "[--enable-proxy]"},
		"mqproxy -p":                               {0, "\ngrpcServerPort=8081\n"},
		"mqproxy -p -pm local -bc ~/b.conf":        {0, "\nnamesrvAddr=file:1\n"},
		"mqbroker -pc ~/b.conf":                    {0, "\nbrokerName=b\n"},
		"mqbroker --enable-proxy -m":               {0, "\nbrokerName=usual\n"},
		"mqproxy":                                  {1, "needs name servers"},
		"mqproxy -c ~/p.json":                      {1, `unknown option "-c"`},
		"mqproxy -pc":                              {1, "-pc must be followed by FILE"},
		"mqproxy -pm remote":                       {1, "-pm: proxyMode=remote: expected CLUSTER or LOCAL"},
		"mqproxy -pc ~/absent":                     {1, "read the config file"},
		"mqproxy -pc ~/b.conf":                     {1, "b.conf: line 1: expected a JSON object"},
		"mqbroker --enable-proxy -pc ~/absent":     {1, "read the config file"},
		"mqbroker --enable-proxy -pm cluster":      {1, "means -pm local"},
		"mqbroker --enable-proxy -c ~/absent.conf": {255, "read the config file"},
	} {
		code, started, out := runLine(proxyHome(t), line)
		assert.Equal(t, want.code, code, line)
		assert.Contains(t, out, want.says, line)
		assert.Empty(t, started, line)
	}
}
