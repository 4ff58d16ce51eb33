package failover

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
)

// quorumReplaced follows docs/guides/replacing-controllers.md from three of Java's controllers to three
// of ours, at the same addresses. No broker is restarted.
func quorumReplaced(t *suite.T) {
	t.AddNameServer(t.Goddard(), nil)
	quorum := t.AddControllers(t.Java(), 3, nil)
	g := startGroup(t, quorum, t.Goddard(), t.Goddard())
	// An election leaves epochs that a new quorum could not arrive at by chance.
	g.askLeader(protocol.ControllerElectMaster, &header.ElectMaster{BrokerGroup: g.named(), BrokerID: 2, Designate: true})
	master := g.nodes[1]
	g.flowsThrough(master)
	before := g.awaitInSync(2)
	g.followersRefuse()

	tool := newTool(t)
	_, leader, err := g.State(t.Context())
	require.NoError(t, err)
	fromLeader := []string{"export", "--leader", g.Controllers[leader], "-n", g.NameServer}
	tool.fails("brokers still reach this quorum", fromLeader...)
	told := tool.run(append(fromLeader, "--live")...)

	var exports []string
	for _, n := range quorum {
		n.Stop(t)
		exports = append(exports, filepath.Join(n.Dir(), "export.json"))
		require.NoError(t, os.WriteFile(exports[len(exports)-1], []byte(tool.run("export", "-c", configOf(n))), 0o644))
	}
	stored, err := os.ReadFile(exports[leader])
	require.NoError(t, err)
	assert.Equal(t, groupsIn(t, told), groupsIn(t, string(stored)), "what Java's leader said, and what we read in its store")
	g.flowsThrough(master)

	for _, n := range quorum {
		load := []string{"import", "-c", configOf(n)}
		tool.fails("Java controller's store", append(load, exports...)...)
		store := filepath.Join(n.Dir(), "controller")
		require.NoError(t, os.Rename(store, store+".java"))
		tool.fails("the exports of 2 are needed", append(load, exports[0])...)
		t.Logf("%s", tool.run(append(load, exports...)...))
	}
	for _, n := range quorum {
		n.Start(t, t.Goddard())
	}
	assert.Equal(t, before, g.awaitInSync(2))
	assert.Equal(t, "3", g.askLeader(protocol.ControllerGetNextBrokerID, new(g.named())).Fields.Get("nextBrokerId"))
	g.followersRefuse()
	g.flowsThrough(master)

	// The brokers, which remember their epochs, obey the new quorum.
	g.askLeader(protocol.ControllerElectMaster, &header.ElectMaster{BrokerGroup: g.named(), BrokerID: 1, Designate: true})
	g.flowsThrough(g.nodes[0])
	assert.Equal(t, before.MasterEpoch+1, g.state().MasterEpoch)
	g.endsWithNothingLost()
}

func configOf(n *suite.Node) string { return filepath.Join(n.Dir(), "conf", "controller.conf") }

func (g *group) named() header.BrokerGroup {
	return header.BrokerGroup{ClusterName: suite.ClusterName, BrokerName: g.Name}
}

func (g *group) askLeader(code protocol.Code, h header.Header) (reply *protocol.Frame) {
	g.t.Eventually("the leader to grant "+code.RequestName(), func() error {
		_, leader, err := g.State(g.t.Context())
		if err == nil {
			reply, err = g.t.Call(g.t.Cluster().Controllers()[leader], protocol.NewRequest(code, header.Encode(h), nil))
		}
		return err
	})
	return reply
}

// followersRefuse holds for Java's and for ours: each names the leader, and answers nothing else.
func (g *group) followersRefuse() {
	_, leader, err := g.State(g.t.Context())
	require.NoError(g.t, err)
	for i, n := range g.t.Cluster().Controllers() {
		if i == leader {
			continue
		}
		reply, _ := g.t.Call(n, protocol.NewRequest(protocol.ControllerGetReplicaInfo, header.Encode(&header.GetReplicaInfo{BrokerName: g.Name}), nil))
		require.NotNil(g.t, reply)
		assert.Equal(g.t, protocol.ControllerNotLeader, reply.Code)
		for since := time.Now(); reply.Fields.Get("controllerLeaderAddress") != g.Controllers[leader]; time.Sleep(pace) {
			require.Less(g.t, time.Since(since), suite.Patience, "%s names no leader, or another", n.Name)
			reply, err = g.t.Call(n, protocol.NewRequest(protocol.ControllerGetMetadataInfo, nil, nil))
			require.NoError(g.t, err)
		}
		assert.Equal(g.t, "false", reply.Fields.Get("isLeader"))
	}
}

// groupsIn leaves out the check codes, which a leader does not tell.
func groupsIn(t *suite.T, export string) any {
	var file struct {
		Groups []struct {
			Cluster, Name                      string
			NextID, Master, Epoch, InSyncEpoch int
			InSync                             []int
			Members                            []struct {
				ID   int
				Addr string
			}
		}
	}
	require.NoError(t, json.Unmarshal([]byte(export), &file))
	require.Len(t, file.Groups, 1)
	return file.Groups
}

// A tool runs `goddard controller`.
type tool struct {
	t       *suite.T
	program string
}

func newTool(t *suite.T) tool {
	dir, err := os.MkdirTemp("", "goddard-tool-")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	compiler, err := oracle.Go.Path()
	require.NoError(t, err)
	build := exec.CommandContext(t.Context(), compiler, "build", "-ldflags=-w", "-o", dir, "github.com/goddard-mq/goddard/cmd/goddard")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	out, err := build.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return tool{t, filepath.Join(dir, "goddard")}
}

func (c tool) try(args []string) (stdout, stderr string, err error) {
	var complaint strings.Builder
	cmd := exec.CommandContext(c.t.Context(), c.program, append([]string{"controller"}, args...)...)
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	return string(out), complaint.String(), err
}

func (c tool) run(args ...string) string {
	out, complaint, err := c.try(args)
	require.NoError(c.t, err, "goddard controller %q: %s", args, complaint)
	return out
}

func (c tool) fails(why string, args ...string) {
	_, complaint, err := c.try(args)
	require.Error(c.t, err, "goddard controller %q", args)
	assert.Contains(c.t, complaint, why)
}
