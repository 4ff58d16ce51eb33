package conf

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/certs"
)

func TestTheSafeValuesAreTheDefaults(t *testing.T) {
	b, report, err := LoadBroker(Sources{})
	require.NoError(t, err)
	assert.Equal(t, SyncFlush, b.FlushDiskType)
	assert.True(t, b.AllAckInSyncStateSet)
	assert.Empty(t, report.Notes)

	b, _, err = LoadBroker(Sources{File: configFile(t, "flushDiskType=ASYNC_FLUSH\nallAckInSyncStateSet=false")})
	require.NoError(t, err)
	assert.Equal(t, AsyncFlush, b.FlushDiskType)
	assert.False(t, b.AllAckInSyncStateSet)
}

func TestSettingsThatShowALockout(t *testing.T) {
	const (
		on       = "authenticationEnabled=true "
		networks = "namesrvAddr=n:1 brokerIP1=192.0.2.1 brokerIP2=198.51.100.1 "
		provider = "authorizationMetadataProvider=org.apache.rocketmq.auth.authorization.provider.LocalAuthorizationMetadataProvider "
	)
	for lines, want := range map[string]string{
		on + "brokerRole=SYNC_MASTER":                              "add haAllowedAddresses=",
		on + "brokerRole=SYNC_MASTER haAllowedAddresses=192.0.2.2": "",
		on + "brokerRole=SYNC_MASTER namesrvAddr=n:1":              "",
		"brokerRole=SYNC_MASTER":                                   "",
		on + networks:                                              "add haAllowedAddresses=",
		on + networks + "brokerRole=SLAVE brokerId=1":              "",
		on + networks + `innerClientAuthenticationCredentials={"accessKey":"a","secretKey":"s"}`: "",
		provider:      "add userRequestsNeedSuperUser=true",
		provider + on: "",
		provider + "userRequestsNeedSuperUser=false": "",
	} {
		_, report, err := LoadBroker(Sources{File: configFile(t, strings.ReplaceAll(lines, " ", "\n"))})
		require.NoError(t, err)
		got := strings.Join(report.Lockouts(), "\n")
		assert.Contains(t, got, want, lines)
		assert.Equal(t, want == "", got == "", "%s: %s", lines, got)
	}
}

func TestConfiguredCertificatesAreUsedAndVerified(t *testing.T) {
	const (
		cert    = "server.certPath=/c server.keyPath=/k "
		mutual  = cert + "server.need.client.auth=require "
		calling = "enable=true client.trustCertPath=/ca "
	)
	for options, want := range map[string]struct {
		testMode, clients, servers bool
		lockout                    string
	}{
		"":                                  {testMode: true},
		"server.mode=enforcing":             {testMode: true},
		cert:                                {},
		mutual:                              {clients: true, lockout: "add tls.test.mode.enable=false"},
		mutual + "test.mode.enable=true":    {testMode: true},
		mutual + "test.mode.enable=false":   {clients: true, lockout: "add tls.server.authClient=true"},
		calling:                             {servers: true, lockout: "could no longer call servers"},
		calling + "client.authServer=false": {},
		mutual + "test.mode.enable=false server.authClient=true":  {clients: true},
		mutual + "test.mode.enable=false server.authClient=false": {},
	} {
		src := Sources{Getenv: environment("JAVA_OPT=" + strings.ReplaceAll(strings.TrimRight(" "+options, " "), " ", " -Dtls."))}
		b, broker, err := LoadBroker(src)
		require.NoError(t, err)
		n, namesrv, err := LoadNamesrv(src)
		require.NoError(t, err)
		c, controller, _ := LoadController(src)
		for report, s := range map[*Report]certs.Settings{broker: b.TLS, namesrv: n.TLS, controller: c.TLS} {
			assert.Equal(t, []bool{want.testMode, want.clients, want.servers}, []bool{s.TestMode, s.Server.Verify, s.Client.Verify}, options)
			got := strings.Join(report.Lockouts(), "\n")
			assert.Contains(t, got, want.lockout, options)
			assert.Equal(t, want.lockout == "", got == "", "%s: %s", options, got)
		}
	}
}

func TestClientCertificatesGuardTheReplicationPortToo(t *testing.T) {
	for mode, want := range map[string]bool{"enforcing": true, "permissive": false} {
		b, _, err := LoadBroker(Sources{Getenv: environment("JAVA_OPT=-Dtls.server.need.client.auth=require -Dtls.server.mode=" + mode)})
		require.NoError(t, err)
		assert.Equal(t, want, b.GuardsReplication(), mode)
	}
}

func TestOnlyTheFirstStartOnAUsedFolderIsRefused(t *testing.T) {
	report := Report{Safer: []SaferDefault{{Lockout: "add a=b"}}}
	n := Namesrv{KVConfigPath: filepath.Join(t.TempDir(), "kvConfig.json")}
	assert.NoError(t, report.CheckFirstStart(n.StateDir()))
	require.NoError(t, os.WriteFile(n.KVConfigPath, nil, 0o600))
	assert.ErrorContains(t, report.CheckFirstStart(n.StateDir()), "add a=b")
	assert.NoError(t, new(Report).CheckFirstStart(n.StateDir()))
	require.NoError(t, n.StateDir().RecordStart())
	assert.NoError(t, report.CheckFirstStart(n.StateDir()))
}
