//go:build unix

package programs_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/oracle/oracletest"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

func askController(t *testing.T, addr string, code protocol.Code, h header.Header) *protocol.Frame {
	t.Helper()
	client := remoting.NewClient(remoting.Config{}, nil)
	defer func() { _ = client.Close() }()
	resp, err := client.Call(t.Context(), addr, protocol.NewRequest(code, header.Encode(h), nil))
	require.NoError(t, err)
	require.NoError(t, resp.Err())
	return resp
}

func TestAControllersStoreServesAloneAndInANameServer(t *testing.T) {
	t.Parallel()
	n, group := oracletest.NewNode(t), header.BrokerGroup{ClusterName: "C", BrokerName: "a"}
	n.Settings = oracle.Quorum([]string{n.Addr()}, 0)
	alone := oracletest.Start(t, ours.Controller(n))
	assert.Contains(t, output(t, alone), "The Controller Server boot success. serializeType=JSON\n")
	askController(t, n.Addr(), protocol.ControllerApplyBrokerID, &header.ApplyBrokerID{BrokerGroup: group, BrokerID: 1, CheckCode: "h:1;1"})
	alone.Kill()

	host, addr := oracletest.NewNode(t), nowhere(t)
	host.Settings = oracle.Quorum([]string{addr}, 0)
	host.Settings["enableControllerInNamesrv"], host.Settings["controllerStorePath"] = "true", filepath.Join(n.Dir, "controller")
	inside := oracletest.Start(t, ours.NameServer(host))
	assert.Equal(t, "2", askController(t, addr, protocol.ControllerGetNextBrokerID, &group).Fields.Get("nextBrokerId"))

	code, out := finish(t, ours.Controller(n))
	assert.Equal(t, 255, code)
	assert.Contains(t, out, "is in use by a running controller")
	require.NoError(t, inside.Stop(t.Context()))
	assert.Equal(t, 143, exitCode(t, inside.Wait()))
}

func TestAControllerWithoutAQuorumPrintsItsSettingsButDoesNotStart(t *testing.T) {
	t.Parallel()
	command := ours.Controller(oracletest.NewNode(t))
	code, out := finish(t, command)
	assert.Equal(t, 255, code)
	assert.Contains(t, out, "mqcontroller: set controllerDLegerPeers")
	command.Args = append(command.Args, "-p")
	code, out = finish(t, command)
	assert.Zero(t, code)
	assert.Contains(t, out, "enableElectUncleanMaster=false\n")
}
