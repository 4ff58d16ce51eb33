package conf

// Telling whose config file a file is, by its keys.

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrNotABrokers marks a config file that is plainly not a broker's.
var ErrNotABrokers = errors.New("not a broker's")

// A server is a kind of process that has a config file.
type server string

const (
	aBroker     server = "broker"
	aController server = "controller"
	aNameServer server = "name server"
	aContainer  server = "broker container"
	aProxy      server = "proxy"
)

type serverKeys struct {
	server server
	keys   table
}

// allServers lists those whose file is a properties file: the controller before the name
// server, which has its keys too.
func allServers() []serverKeys {
	return []serverKeys{
		{aBroker, new(Broker).keys()}, {aController, new(Controller).keys()}, {aNameServer, new(Namesrv).keys()},
		{aContainer, unneededKeys("", "brokerConfigPaths brokerContainerIP")},
	}
}

// ownerOf returns whose file has these lines. One file may serve several servers, so
// it is a broker's if any key is only a broker's, or if nothing says otherwise.
func ownerOf(lines map[string]string) server {
	servers := allServers()
	only := map[server]bool{}
	for name := range lines {
		has := func(s serverKeys) bool { return s.keys.find(name) != nil }
		switch first := slices.IndexFunc(servers, has); {
		case first < 0, name == "namesrvAddr":
		case first > 0, !slices.ContainsFunc(servers[1:], has):
			only[servers[first].server] = true
		}
	}
	_, named := lines["brokerName"]
	hasQuorum := lines["controllerDLegerPeers"]+lines["controllerStorePath"]+lines["controllerType"] != ""
	switch {
	case only[aContainer] && !named: // it takes some of a broker's keys
		return aContainer
	case only[aBroker]:
		return aBroker
	case hasQuorum && !only[aNameServer]:
		return aController
	case only[aNameServer], only[aController], bare(lines["listenPort"]) == "9876":
		return aNameServer
	}
	return aBroker
}

// refuseOtherServersFile fails for another server's file, on which a broker would run with its defaults.
func refuseOtherServersFile(path string, entries []entry) error {
	lines := map[string]string{}
	for _, e := range entries {
		lines[e.key] = e.value
	}
	var advice string
	owner := ownerOf(lines)
	switch owner {
	case aBroker:
		return nil
	case aNameServer:
		advice = "mqnamesrv takes it, and checks it if you add -p"
	case aController:
		advice = "mqcontroller takes it, and checks it if you add -p"
	case aContainer:
		advice = "Goddard runs one broker in a process, so use each broker's own file, with this one's namesrvAddr"
		if paths := strings.TrimSpace(lines["brokerConfigPaths"]); paths != "" {
			advice += "; brokerConfigPaths names " + quote(paths)
		}
	}
	return fmt.Errorf("%s is a %s's config file, %w: %s", path, owner, ErrNotABrokers, advice)
}
