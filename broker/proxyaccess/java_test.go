//go:build conformance

package proxyaccess

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/namesrv"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/proxy"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

func startJavaBroker(t *testing.T, nameServer string, settings keys) string {
	release, err := oracle.Resolve(t.Context(), oracle.Reference5)
	require.NoError(t, err)
	port, err := oracle.ReservePort()
	require.NoError(t, err)
	t.Cleanup(port.Release)
	java := oracle.Java{Release: release, Options: append(oracle.QuickStart(), oracle.IPv4Only)}
	node := oracle.Node{Dir: t.TempDir(), Port: port.Number, NameServers: []string{nameServer}, Settings: settings}
	process, err := oracle.Start(t.Context(), java.Broker(node))
	require.NoError(t, err)
	t.Cleanup(process.Kill)
	return node.Addr()
}

// Only the broker's settings ask for checks.
func TestInFrontOfJavasBroker(t *testing.T) {
	const loopback, auth = "127.0.0.1", "org.apache.rocketmq.auth."
	c := &cluster{t: t}
	cfg, err := conf.NewNamesrv(keys{"bindAddress": loopback, "listenPort": "0"})
	require.NoError(t, err)
	names, err := namesrv.Start(cfg, namesrv.Options{FS: crashfs.New(0)})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, names.Close()) })
	c.brokers = []string{startJavaBroker(t, names.Addr(), join(withACL2(), keys{
		"brokerName": brokerName(0), "recallMessageEnable": "true", "timerWheelEnable": "true",
		"aclEnable":                      "true", // which this release ignores
		"authenticationMetadataProvider": auth + "authentication.provider.LocalAuthenticationMetadataProvider",
		"authorizationMetadataProvider":  auth + "authorization.provider.LocalAuthorizationMetadataProvider",
	}))}
	c.admin = remoting.NewClient(remoting.Config{Sign: credentialsOf("operator").Sign}, nil)
	t.Cleanup(func() { _ = c.admin.Close() })
	c.furnish(0, withACL2())
	c.createUser(0, "the-clerk", "Topic:Mine Pub 10.0.4.0/24")
	for _, topic := range []string{"Mine", "Theirs"} {
		require.Eventually(t, func() bool {
			resp, err := c.admin.Call(t.Context(), names.Addr(), protocol.NewRequest(protocol.GetRouteInfoByTopic, header.Encode(&header.Route{Topic: topic}), nil))
			return err == nil && resp.Code == protocol.Success
		}, time.Minute, 50*time.Millisecond)
	}
	serve := func(settings keys) {
		own := keys{"namesrvAddr": names.Addr(), "bindAddress": loopback, "grpcServerPort": "0", "remotingListenPort": "-1", "trustedProxies": loopback}
		server, err := proxy.Start(proxySettings(t, conf.ClusterMode, join(own, settings)), proxy.Options{Log: c.logger()})
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, server.Close()) })
		c.proxyAddr = server.Addr()
	}

	serve(lending())
	requireOK(t, c.as("operator").route("Mine"))
	tryEveryCall(t, c, false)
	tryOthersMessages(t, c)
	requireOK(t, c.connect("the-clerk", loopback, "PROXY TCP4 10.0.4.1 127.0.0.1 4000 8081\r\n").send("Mine"))
	refused(t, c.as("the-clerk").send("Mine"), "from "+loopback)

	for _, lacking := range []keys{nil, join(lending(), signingAs("the-tenant"))} {
		serve(lacking)
		status := c.as("the-tenant").send("Mine")
		refused(t, status, "innerClientAuthenticationCredentials")
	}
	require.NotContains(t, c.log.String(), "-secret")
}
