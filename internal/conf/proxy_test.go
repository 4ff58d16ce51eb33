package conf

import (
	"crypto/x509"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/testca"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/acl"
	"github.com/goddard-mq/goddard/protocol/certs"
)

// proxySources gives the proxy a home of its own, with text as its usual file.
func proxySources(t *testing.T, text string, env ...string) ProxySources {
	home := t.TempDir()
	writeFile(t, filepath.Join(home, "conf", "rmq-proxy.json"), text)
	return ProxySources{Sources: Sources{Getenv: environment(append([]string{"ROCKETMQ_HOME=" + home}, env...)...)}}
}

func TestTheProxysFileIsOptionalUnlessNamed(t *testing.T) {
	home := t.TempDir()
	src := ProxySources{Sources: Sources{Getenv: environment("ROCKETMQ_HOME="+home, "JAVA_OPT=-Duser.home="+home)}}
	p, report, err := LoadProxy(src)
	require.NoError(t, err)
	assert.Empty(t, notes(report))
	assert.Equal(t, filepath.Join(home, ".goddard", "proxy"), p.StateDir)
	p.StateDir = ""
	assert.Equal(t, DefaultProxy().Listing(), p.Listing())
	assert.Equal(t, certs.Permissive, p.TLS.Mode)

	_, _, err = LoadProxy(proxySources(t, " \n"))
	require.NoError(t, err)
	src.File = filepath.Join(home, "absent.json")
	_, _, err = LoadProxy(src)
	assert.ErrorIs(t, err, os.ErrNotExist)
	_, err = ReviewProxy(src)
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestTheStrongestSourceOfAProxyWins(t *testing.T) {
	other := t.TempDir()
	file := func(name, addr string) string {
		return writeFile(t, filepath.Join(other, name), `{"proxyMode": "local", "namesrvAddr": "`+addr+`"}`)
	}
	file("conf/rmq-proxy.json", "home:1")
	option := "JAVA_OPT=-Dcom.rocketmq.proxy.configPath=" + file("option.json", "option:1")
	const usual, variable = `{"namesrvAddr": "usual:1"}`, "NAMESRV_ADDR=variable:1"
	named, flagged := proxySources(t, usual, option), proxySources(t, usual, option)
	named.File = file("named.json", "named:1")
	flagged.NamesrvAddr, flagged.Mode = "flag:1", "Cluster"
	for want, src := range map[string]ProxySources{
		"CLUSTER [variable:1]": proxySources(t, `{"namesrvAddr": ""}`, variable),
		"CLUSTER [usual:1]":    proxySources(t, usual, variable),
		"LOCAL [home:1]":       proxySources(t, usual, "RMQ_PROXY_HOME="+other),
		"LOCAL [option:1]":     proxySources(t, usual, option),
		"LOCAL [named:1]":      named,
		"CLUSTER [flag:1]":     flagged,
	} {
		p, _, err := LoadProxy(src)
		require.NoError(t, err)
		assert.Equal(t, want, fmt.Sprintf("%s %s", p.Mode, p.NamesrvAddr))
	}
}

func TestEachKindOfProxyKeyHasItsFate(t *testing.T) {
	p, report, err := LoadProxy(proxySources(t, `{
		"GRPC_SERVER_PORT": 1,
		"grpcSeverPort": 2,
		"brokerIP1": "a",
		"metricCollectorMode": "proxy",
		"grpcThreadPoolNums": 64,
		"grpcClientConsumerLongPollingTimeoutMillis": 9000,
		"localServeAddr": "mq.example", "useDelayLevel": true, "messageDelayLevel": "2s 1m", "maxMessageSize": -1,
		"authenticationMetadataProvider": "org.apache.rocketmq.proxy.auth.ProxyAuthenticationMetadataProvider",
		"authenticationWhitelist": "105, apache.rocketmq.v2.MessagingService/QueryRoute"
	}`))
	require.NoError(t, err)
	assert.Equal(t, []string{
		"WARN rmq-proxy.json:2 GRPC_SERVER_PORT is read as grpcServerPort; Java 5.5 would ignore it",
		"WARN rmq-proxy.json:7 grpcClientConsumerLongPollingTimeoutMillis is read as grpcClientConsumerMaxLongPollingTimeoutMillis; Java 5.5 would ignore it",
		"WARN rmq-proxy.json:3 unknown key grpcSeverPort (did you mean grpcServerPort?) has no effect",
		"WARN rmq-proxy.json:4 brokerIP1 has no effect: it is a broker's key",
		"WARN rmq-proxy.json:5 metricCollectorMode has no effect: Goddard does not provide the collection of clients' metrics",
		"INFO . accepted, but not needed by Goddard: grpcThreadPoolNums",
	}, notes(report))
	assert.Equal(t,
		[]any{1, 9 * time.Second, "mq.example", []time.Duration{2 * time.Second, time.Minute}, -1, []protocol.Code{105}, []string{"QueryRoute"}},
		[]any{p.GRPCServerPort, p.MaxLongPolling, p.RemotingAccessAddr, p.DelayLevels, p.MaxMessageSize, p.AuthenticationWhitelist, p.AuthenticationWhitelistMethods})

	for text, want := range map[string]string{
		`{"enableACL": true}`:                        "enableACL=true asks for ACL 1.0",
		`{"authorizationProvider": "com.example.A"}`: "a Java class of your own",
		`{"grpcServerPort": 80810}`:                  "rmq-proxy.json:1: grpcServerPort=80810: expected a whole number from 0 to 65535",
		`{"grpcServerPort": 8080}`:                   "are both 8080",
		`{"proxyMode": "remote"}`:                    "expected CLUSTER or LOCAL",
		`{"maxInvisibleTimeMills": 5000}`:            "every receive would be refused",
		`{"namesrvAddr": ["a:1"]}`:                   "expected host:port",
	} {
		_, _, err := LoadProxy(proxySources(t, text))
		assert.ErrorContains(t, err, want)
	}

	_, report, err = LoadBroker(Sources{File: configFile(t, "grpcServerPort=1")})
	require.NoError(t, err)
	assert.Equal(t, []string{"WARN broker.conf:1 grpcServerPort has no effect: it is a proxy's key"}, notes(report))
}

func TestWhichCertificateAProxyShows(t *testing.T) {
	ca := testca.New(t, "ca")
	own, common, usual := ca.Issue("own"), ca.Issue("common"), ca.Issue("usual")
	home := t.TempDir()
	require.NoError(t, os.MkdirAll(filepath.Join(home, "conf", "tls"), 0o755))
	require.NoError(t, os.Rename(usual.Cert, filepath.Join(home, "conf", "tls", "rocketmq.crt")))
	require.NoError(t, os.Rename(usual.Key, filepath.Join(home, "conf", "tls", "rocketmq.key")))
	named := fmt.Sprintf(`"tlsCertPath": %q, "tlsKeyPath": %q`, own.Cert, own.Key)
	options := "-Dtls.server.certPath=" + common.Cert + " -Dtls.server.keyPath=" + common.Key
	for _, c := range []struct {
		members, options, want string
		warnings               int
	}{
		{"", "", "self-signed", 0},
		{named, "", "own", 0},
		{named, options, "own", 0},
		{named + `, "tlsTestModeEnable": false`, "-Dtls.test.mode.enable=true", "own", 0},
		{named + `, "tlsTestModeEnable": true`, options, "self-signed", 1},
		{`"tlsTestModeEnable": false`, "", "usual", 0},
		{`"tlsTestModeEnable": false`, options, "common", 0},
		{"", options, "common", 0},
		{named, "-Dtls.server.mode=enforcing -Dtls.server.need.client.auth=require", "own", 1},
		{`"tlsCertPath": "absent"`, "-Dtls.server.mode=disabled", "none", 0},
	} {
		src := proxySources(t, "", "RMQ_PROXY_HOME="+home, "JAVA_OPT="+c.options)
		src.File = configFile(t, "{"+c.members+"}")
		p, report, err := LoadProxy(src)
		require.NoError(t, err, c)
		assert.Equal(t, c.want, certificateOf(t, p), c)
		assert.Len(t, notes(report), c.warnings, c)
	}

	for members, want := range map[string]string{
		`"tlsTestModeEnable": false`: "tlsCertPath: open ",
		fmt.Sprintf(`"tlsCertPath": %q, "tlsKeyPath": %q`, own.Cert, common.Key):                                                             "does not match",
		fmt.Sprintf(`"tlsCertPath": %q, "tlsKeyPath": "../../protocol/certs/testdata/aes256.sealed"`, own.Cert):                              "tlsKeyPassword is not set",
		fmt.Sprintf(`"tlsCertPath": %q, "tlsKeyPath": "../../protocol/certs/testdata/aes256.sealed", tlsKeyPassword: "pâss word"`, own.Cert): "does not match",
	} {
		_, _, err := LoadProxy(proxySources(t, "{"+members+"}"))
		assert.ErrorContains(t, err, want)
	}
}

func certificateOf(t *testing.T, p *Proxy) string {
	source, err := p.TLS.ForServer(nil)
	require.NoError(t, err)
	if source == nil {
		return "none"
	}
	config, err := source()
	require.NoError(t, err)
	if len(config.Certificates) == 0 {
		return "self-signed"
	}
	leaf, err := x509.ParseCertificate(config.Certificates[0].Certificate[0])
	require.NoError(t, err)
	return leaf.Subject.CommonName
}

func TestAProxySignsOnlyWhenAsked(t *testing.T) {
	const signs, inner = `"enableAclRpcHookForClusterMode": true,`, `"innerClientAuthenticationCredentials": `
	for _, c := range []struct {
		members, tools, want string
		warnings             int
	}{
		{signs + inner + `"{\"accessKey\":\"a\",\"secretKey\":\"hunter2\"}"`, "accessKey: t\nsecretKey: s", "a", 0},
		{signs + inner + "{\"accessKey\": \"a\", // ours\n \"secretKey\": \"hunter2\"}", "", "a", 0},
		{inner + `{"accessKey":"a","secretKey":"hunter2"}`, "", "", 1},
		{signs, "accessKey: t\nsecretKey: hunter2", "t", 0},
		{"", "accessKey: t\nsecretKey: hunter2", "", 0},
		{signs, "", "", 1},
	} {
		src := proxySources(t, "{"+c.members+"}")
		writeFile(t, filepath.Join(src.Getenv("ROCKETMQ_HOME"), "conf", "tools.yml"), c.tools)
		p, report, err := LoadProxy(src)
		require.NoError(t, err, c)
		assert.Equal(t, c.want, p.InnerClientAuthenticationCredentials.AccessKey, c)
		assert.Len(t, notes(report), c.warnings, c)
		review, err := ReviewProxy(src)
		require.NoError(t, err)
		assert.NotContains(t, fmt.Sprint(p.Listing(), review), "hunter2")
	}
}

func TestALocalProxyFollowsItsBroker(t *testing.T) {
	b, err := NewBroker(map[string]string{
		"storePathRootDir": "/data", "namesrvAddr": "ns:1", "brokerClusterName": "east", "bindAddress": "127.0.0.2", "trustedProxies": "127.0.0.3",
		"maxMessageSize": "9000", "messageDelayLevel": "3s", "innerClientAuthenticationCredentials": `{"accessKey":"b","secretKey":"s"}`,
	})
	require.NoError(t, err)
	join := func(members string) *Proxy {
		src := proxySources(t, `{"proxyMode": "local", "rocketMQClusterName": "DefaultCluster", "useDelayLevel": true, `+members+"}")
		usual := writeFile(t, filepath.Join(src.Getenv("ROCKETMQ_HOME"), "conf", "broker.conf"), "")
		p, _, err := LoadProxy(src)
		require.NoError(t, err)
		assert.Equal(t, usual, p.BrokerConfigPath)
		p.Join(b)
		assert.Equal(t,
			[]any{[]string{"ns:1"}, "east", filepath.Join("/data", "goddard"), acl.Credentials{AccessKey: "b", SecretKey: "s"}},
			[]any{p.NamesrvAddr, p.RocketMQClusterName, p.StateDir, p.InnerClientAuthenticationCredentials})
		return p
	}
	defaulted := func(p *Proxy) []any { return []any{p.BindAddress, p.TrustedProxies, p.MaxMessageSize, p.DelayLevels} }
	assert.Equal(t, []any{"127.0.0.2", b.TrustedProxies, 9000, b.MessageDelayLevel}, defaulted(join("")))
	assert.Equal(t, []any{"127.0.0.4", []netip.Prefix{netip.MustParsePrefix("127.0.0.5/32")}, 100, []time.Duration{time.Minute}},
		defaulted(join(`"bindAddress": "127.0.0.4", "trustedProxies": "127.0.0.5", "maxMessageSize": 100, "messageDelayLevel": "1m"`)))
}

func TestAccessOfABrokersListedSettings(t *testing.T) {
	assert.Equal(t, Access{
		AuthorizationEnabled:           true,
		AuthenticationWhitelist:        []protocol.Code{105},
		AuthenticationWhitelistMethods: []string{"QueryRoute", "Telemetry", "Heartbeat"},
	}, AccessOf(map[string]string{
		"aclEnable": "false", "authorizationEnabled": "TRUE ", "authorizationWhitelist": "10,typo",
		"authenticationWhitelist": "105, apache.rocketmq.v2.QueryRouteRequest,apache.rocketmq.v2.TelemetryCommand,apache.rocketmq.v2.MessagingService/Heartbeat",
	}))
}
