package suite

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/report"
)

const inNameServer = "enableControllerInNamesrv"

// AddControllers starts a quorum of controllers in the scenario's own cluster. Java
// may not have a leader yet when it returns.
func (t *T) AddControllers(server oracle.Server, count int, settings oracle.Settings) []*Node {
	return t.addQuorum(server, report.Controller, count, settings)
}

// AddNameServersWithControllers starts name servers, each with a member of one quorum
// of controllers inside it.
func (t *T) AddNameServersWithControllers(server oracle.Server, count int, settings oracle.Settings) []*Node {
	return t.addQuorum(server, report.NameServer, count, t.job.NameServer, settings, oracle.Settings{inNameServer: "true"})
}

func (t *T) addQuorum(server oracle.Server, role report.Role, count int, settings ...oracle.Settings) []*Node {
	t.mustOwnCluster()
	nodes, addrs := make([]*Node, count), make([]string, count)
	for i := range nodes {
		name := fmt.Sprintf("%s-%d", role, len(t.cluster.withRole(role))+1)
		n, err := t.cluster.add(t.ctx, role, name, settings...)
		t.must(err, "add %s", name)
		nodes[i], addrs[i] = n, n.ControllerAddr()
	}
	for i, n := range nodes {
		own := oracle.Quorum(addrs, i)
		own["controllerStorePath"] = n.host.Node().Dir + "/controller"
		maps.Copy(own, n.settings)
		n.settings = own
	}
	t.Together(len(nodes), func(i int) { nodes[i].Start(t, server) })
	return nodes
}

// Controllers returns the nodes that hold a controller, alone or in a name server.
func (c *Cluster) Controllers() []*Node {
	return slices.DeleteFunc(c.all(), func(n *Node) bool { return n.ControllerAddr() == "" })
}

// ControllerAddr is the address of the node's controller, or "" if it has none.
func (n *Node) ControllerAddr() string {
	place := n.host.Node()
	switch {
	case n.Role == report.Controller:
		return place.Addr()
	case n.settings[inNameServer] == "true":
		place.Port++
		return place.Addr()
	}
	return ""
}

// UnderControllers returns the settings that put a broker under these controllers,
// and then more.
func UnderControllers(controllers []*Node, more oracle.Settings) oracle.Settings {
	addrs := make([]string, len(controllers))
	for i, n := range controllers {
		addrs[i] = n.ControllerAddr()
	}
	settings := oracle.Settings{
		"enableControllerMode": "true", "controllerAddr": strings.Join(addrs, ";"),
		"brokerId": "-1", "brokerRole": "SLAVE", // as in Apache's examples; both are ignored
	}
	maps.Copy(settings, more)
	return settings
}

// controllerCommand is what starts a node of the role Controller.
func controllerCommand(installed oracle.Server) (func(oracle.Node) oracle.Command, error) {
	server, ok := installed.(oracle.ControllerServer)
	if !ok {
		return nil, fmt.Errorf("%s has no controller", installed.Name())
	}
	return server.Controller, nil
}
