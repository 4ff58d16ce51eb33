package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/simnet"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// A mockGroup is a name server and the members n0 to n2 of a DLedger group, on a simulated network.
type mockGroup struct {
	t       *testing.T
	network *simnet.Network
	hosts   map[netip.Addr]*simnet.Process
	routes  map[int64]string
}

func newMockGroup(t *testing.T) *mockGroup {
	return &mockGroup{t, simnet.New(1), map[netip.Addr]*simnet.Process{}, map[int64]string{}}
}

func hostOf(member int) string { return fmt.Sprint("10.0.0.", member+1) }

func (g *mockGroup) serve(addr string, answer func(*protocol.Frame) *protocol.Frame) {
	host := netip.MustParseAddrPort(addr).Addr()
	if g.hosts[host] == nil {
		g.hosts[host] = g.network.Start(host)
	}
	listener, err := g.hosts[host].Listen(addr)
	require.NoError(g.t, err)
	server := remoting.NewServer(remoting.Config{}, remoting.Answer(func(_ *remoting.Conn, req *protocol.Frame) *protocol.Frame { return answer(req) }))
	server.Serve(listener)
	g.t.Cleanup(func() { server.Shutdown(g.t.Context()) })
}

// broker starts a member's broker, and registers it.
func (g *mockGroup) broker(member int, brokerID int64, figures map[string]string) {
	g.routes[brokerID] = hostOf(member) + ":10911"
	g.serve(g.routes[brokerID], func(req *protocol.Frame) *protocol.Frame {
		if req.Code == protocol.GetBrokerRuntimeInfo {
			return protocol.NewResponse(protocol.Success, nil, fastjson.Marshal(&body.KVTable{Table: figures}))
		}
		return protocol.NewResponse(protocol.Success, nil, fmt.Appendf(nil, "brokerName=a\nenableDLegerCommitLog=true\ndLegerGroup=g\n"+
			"dLegerSelfId=n%d\ndLegerPeers=n0-10.0.0.1:40911;n1-10.0.0.2:40911;n2-10.0.0.3:40911\n", member))
	})
}

// port starts a member's DLedger port.
func (g *mockGroup) port(member int, leader string) {
	g.serve(hostOf(member)+":40911", func(req *protocol.Frame) *protocol.Frame {
		var head dledger.Head
		assert.NoError(g.t, fastjson.Unmarshal(req.Body, &head))
		assert.Equal(g.t, []any{dledger.GetMetadata, "g", fmt.Sprint("n", member)}, []any{req.Code, head.Group, head.To})
		return dledger.Reply(&dledger.MetadataReply{Head: dledger.Head{Leader: leader, Term: -1, Code: dledger.OK}})
	})
}

func javaFigures(offset string) map[string]string {
	return map[string]string{"commitLogMaxOffset": offset}
}

func goddardFigures(role, term, leader string, more map[string]string) map[string]string {
	figures := map[string]string{body.DLedgerRole: role, body.DLedgerTerm: term, body.DLedgerLeaderID: leader}
	maps.Copy(figures, more)
	return figures
}

// cluster runs the command.
func (g *mockGroup) cluster(args ...string) (string, error) {
	if len(g.routes) > 0 {
		info := fastjson.Marshal(&body.ClusterInfo{Brokers: map[string]body.BrokerData{"a": {Cluster: "C", BrokerName: "a", Addrs: g.routes}}})
		g.serve("10.0.0.9:9876", func(*protocol.Frame) *protocol.Frame { return protocol.NewResponse(protocol.Success, nil, info) })
		g.routes = nil
	}
	var out strings.Builder
	operator := g.network.Start(netip.MustParseAddr("10.0.0.100"))
	command := Command(Env{Getenv: func(string) string { return "" }, Stdout: &out, Dial: operator.Dial})
	command.SilenceErrors, command.SilenceUsage = true, true
	command.SetArgs(append([]string{"cluster", "-n", "10.0.0.9:9876", "--timeout", "1s"}, args...))
	err := command.ExecuteContext(g.t.Context())
	return out.String(), err
}

// members returns the rows of the second table, without the columns that never change.
func (g *mockGroup) members(args ...string) ([]string, error) {
	text, err := g.cluster(args...)
	_, table, found := strings.Cut(text, "LAG-BYTES\n")
	require.True(g.t, found, "%s%v", text, err)
	table = regexp.MustCompile(`(?m)^a +| +\S+:40911`).ReplaceAllString(table, "")
	return strings.Split(regexp.MustCompile(` +`).ReplaceAllString(strings.TrimSpace(table), " "), "\n"), err
}

func TestClusterTakesTheLagFromAGoddardLeader(t *testing.T) {
	g := newMockGroup(t)
	g.broker(1, 0, goddardFigures("leader", "7", "n1", map[string]string{body.DLedgerLagEntries + "n0": "3", body.DLedgerLagBytes + "n0": "900"}))
	g.broker(0, 1, javaFigures("1"))
	g.port(0, "n1")
	rows, err := g.members()
	assert.Equal(t, []string{"n1 leader 7 n1 0 0", "n0 follower 7 n1 3 900", "n2 down - - - -"}, rows)
	assert.EqualError(t, err, "member n2 of a at 10.0.0.3:40911: it is down, or cannot be reached")
	assert.Equal(t, Failed, Status(err))

	text, _ := g.cluster("--json")
	var brokers []struct{ DLedger json.RawMessage }
	require.NoError(t, json.Unmarshal([]byte(text), &brokers))
	require.Len(t, brokers, 3)
	assert.JSONEq(t, `{"member":"n0","address":"10.0.0.1:40911","role":"follower","term":7,"leader":"n1","lagEntries":3,"lagBytes":900}`, string(brokers[1].DLedger))
	assert.JSONEq(t, `{"member":"n2","address":"10.0.0.3:40911","role":"down"}`, string(brokers[2].DLedger))

	rows, err = g.members("-b", "10.0.0.2:10911")
	require.NoError(t, err)
	assert.Equal(t, []string{"n1 leader 7 n1 0 0"}, rows)
}

func TestClusterComparesOffsetsUnderAJavaLeader(t *testing.T) {
	g := newMockGroup(t)
	g.broker(0, 0, javaFigures("5000"))
	g.port(0, "n0")
	g.broker(1, 2, javaFigures("4200")) // whose DLedger port is closed
	g.broker(2, 3, goddardFigures("follower", "4", "n0", map[string]string{"commitLogMaxOffset": "5100", body.DLedgerRefilling: "true"}))
	rows, err := g.members()
	require.NoError(t, err)
	assert.Equal(t, []string{"n0 leader 4 n0 0 0", "n1 follower - - - 800", "n2 follower,refilling 4 n0 0 0"}, rows)
}

func TestClusterPlacesMembersThatDoNotAnswerAsBrokers(t *testing.T) {
	g := newMockGroup(t)
	g.routes[0], g.routes[2] = "10.0.0.1:10911", "10.0.0.2:10911"
	g.port(1, "")
	g.broker(2, 3, goddardFigures("candidate", "9", "", nil))
	rows, err := g.members()
	assert.Equal(t, Failed, Status(err))
	assert.Equal(t, []string{"n0 down - - - -", "n1 candidate - - - -", "n2 candidate 9 - - -"}, rows)
}

func TestClusterIgnoresADeposedLeaderAndAMemberWithoutARole(t *testing.T) {
	g := newMockGroup(t)
	g.broker(0, -1, javaFigures("0"))
	g.port(0, "n2")
	g.broker(1, 0, goddardFigures("leader", "2", "n1", map[string]string{body.DLedgerLagEntries + "n0": "99"}))
	g.broker(2, 3, goddardFigures("leader", "3", "n2", map[string]string{body.DLedgerLagEntries + "n0": "1", body.DLedgerLagBytes + "n0": "60"}))
	rows, err := g.members()
	require.NoError(t, err, "the group has a master, although -1 is the lowest id")
	assert.Equal(t, []string{"n1 leader 2 n1 - -", "n2 leader 3 n2 0 0", "n0 follower 3 n2 1 60"}, rows)
}

func TestClusterShowsNothingOfDLedgerForOtherBrokers(t *testing.T) {
	g := newMockGroup(t)
	g.routes[0] = "10.0.0.1:10911"
	g.serve(g.routes[0], func(req *protocol.Frame) *protocol.Frame {
		if req.Code == protocol.GetBrokerConfig {
			return protocol.ErrorResponse(errors.New("access denied"))
		}
		return protocol.NewResponse(protocol.Success, nil, []byte(`{"table":{}}`))
	})
	for _, args := range [][]string{nil, {"--json"}} {
		text, err := g.cluster(args...)
		require.NoError(t, err)
		assert.Contains(t, text, "10.0.0.1:10911")
		assert.NotContains(t, strings.ToLower(text), "dledger")
	}
}
