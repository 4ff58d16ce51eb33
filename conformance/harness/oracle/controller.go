package oracle

import (
	"fmt"
	"strings"
)

// A ControllerServer is a [Server] that has a controller too, as [Goddard] and
// [Java] from 5.0 have.
type ControllerServer interface {
	Server
	// Controller needs the settings of [Quorum]. It listens where they say.
	Controller(Node) Command
}

// Quorum returns the settings of member self of the controllers at addrs.
func Quorum(addrs []string, self int) Settings {
	peers := make([]string, len(addrs))
	for i, addr := range addrs {
		peers[i] = fmt.Sprintf("n%d-%s", i, addr)
	}
	return Settings{
		"controllerDLegerGroup":  "quorum",
		"controllerDLegerPeers":  strings.Join(peers, ";"),
		"controllerDLegerSelfId": fmt.Sprint("n", self),
		"mappedFileSize":         "1048576", // Java's default is 1 GiB
	}
}

// Controller implements [ControllerServer].
func (j Java) Controller(n Node) Command {
	return j.command(n, consoleLog, "org.apache.rocketmq.controller.ControllerStartup").asController(n)
}

// Controller implements [ControllerServer].
func (g Goddard) Controller(n Node) Command {
	return newCommand(g.Bin+"/mqcontroller", n).asController(n)
}

func (c Command) asController(n Node) Command {
	return c.withConfig(n, "conf/controller.conf", "The Controller Server boot success", Settings{
		"controllerStorePath": n.Dir + "/controller",
		"configStorePath":     n.Dir + "/conf/controller.conf",
	})
}
