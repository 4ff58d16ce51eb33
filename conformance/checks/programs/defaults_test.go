package programs_test

import (
	"crypto/tls"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/oracle/oracletest"
	"github.com/goddard-mq/goddard/internal/testca"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

func TestOnlyTheFirstStartOnAnOlderStoreIsRefusedForALockout(t *testing.T) {
	n := oracletest.NewNode(t, nowhere(t))
	n.Settings["authenticationMetadataProvider"] = "org.apache.rocketmq.auth.authentication.provider.LocalAuthenticationMetadataProvider"
	for range 2 {
		require.NoError(t, oracletest.Start(t, ours.Broker(n)).Stop(t.Context()))
	}
	require.NoError(t, os.Remove(filepath.Join(n.Dir, "store", "goddard", "defaults.json")))
	before := snapshot(t, filepath.Join(n.Dir, "store"))
	code, out := finish(t, ours.Broker(n))
	assert.Equal(t, 255, code)
	assert.Contains(t, out, "add userRequestsNeedSuperUser=true")
	assert.Equal(t, before, snapshot(t, filepath.Join(n.Dir, "store")))

	n.Settings["userRequestsNeedSuperUser"] = "true"
	oracletest.Start(t, ours.Broker(n))
}

func TestEveryServerUsesAndVerifiesConfiguredCertificates(t *testing.T) {
	ca, other := testca.New(t, "ours"), testca.New(t, "theirs")
	own := ca.Issue("server")
	controller := func(n oracle.Node) oracle.Command {
		n.Settings = oracle.Quorum([]string{n.Addr()}, 0)
		return ours.Controller(n)
	}
	for name, command := range map[string]func(oracle.Node) oracle.Command{"broker": ours.Broker, "name server": ours.NameServer, "controller": controller} {
		t.Run(name, func(t *testing.T) {
			n := oracletest.NewNode(t, nowhere(t))
			c := command(n)
			c.Env = append(c.Env, "JAVA_OPT_EXT=-Dtls.server.need.client.auth=require -Dtls.server.certPath="+own.Cert+
				" -Dtls.server.keyPath="+own.Key+" -Dtls.server.trustCertPath="+ca.Cert)
			oracletest.Start(t, c)
			call := func(as testca.Pair) error {
				pair, err := tls.LoadX509KeyPair(as.Cert, as.Key)
				require.NoError(t, err)
				config := &tls.Config{
					InsecureSkipVerify:   true,
					GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil },
					VerifyConnection: func(state tls.ConnectionState) error {
						assert.Equal(t, "ours", state.PeerCertificates[0].Issuer.CommonName)
						return nil
					},
				}
				client := remoting.NewClient(remoting.Config{ClientTLS: func() (*tls.Config, error) { return config, nil }}, nil)
				defer func() { _ = client.Close() }()
				_, err = client.Call(t.Context(), n.Addr(), protocol.NewRequest(protocol.GetBrokerConfig, nil, nil))
				return err
			}
			assert.NoError(t, call(ca.Issue("client")))
			assert.Error(t, call(other.Issue("client")))
		})
	}
}
