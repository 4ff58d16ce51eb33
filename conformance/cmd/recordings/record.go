package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/conformance/cmd/recordings/stage"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/report"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/conformance/scenarios/clients"
	"github.com/goddard-mq/goddard/internal/tools/pcap/record"
)

const maxBrokers = 4

// record runs the recording's scenarios on one version of Java, and fails unless all pass.
func (r recording) record(ctx context.Context, cfg stage.Config) (stage.Recording, error) {
	scenarios, err := r.pick()
	if err != nil {
		return stage.Recording{}, err
	}
	capture, err := stage.StartCapture(r.ports())
	if err != nil {
		return stage.Recording{}, err
	}
	hosts := new(usualPorts)
	results, err := suite.Run(ctx, suite.Config{
		Java: []oracle.Java{cfg.Java}, Drivers: cfg.Drivers, Runtime: hosts, Shared: hosts, Parallel: 1,
		// The suite plans a scenario's own cluster only beside a Goddard, which nothing here starts.
		Goddard: oracle.Goddard{}, Match: regexp.MustCompile(`^[^/]+/[^/]+/(goddard-with-)?java-`),
		Out: evidenceDir,
	}, scenarios)
	packets, stopErr := capture.Stop()
	if err := errors.Join(err, stopErr); err != nil {
		return stage.Recording{}, err
	}
	// The recording would hold a failed first run too.
	if _, failed := results.Count(); failed > 0 || len(results.FirstRuns()) > 0 {
		return stage.Recording{}, errors.New(results.Summary())
	}
	return stage.Recording{Packets: packets, Broker: hosts.settings, NameServer: hosts.nameServer}, nil
}

// pick gives the scenarios one client, and the same settings so that they share a cluster.
func (r recording) pick() ([]suite.Scenario, error) {
	all := slices.Concat(clients.Scenarios(), ownScenarios())
	var picked []suite.Scenario
	for _, name := range r.scenarios {
		i := slices.IndexFunc(all, func(s suite.Scenario) bool { return s.Name == strings.TrimSuffix(name, inGo) })
		if i < 0 {
			return nil, fmt.Errorf("no scenario is named %q", name)
		}
		s := all[i]
		s.Clients, s.Broker, s.NameServer, s.Pool, s.Alone = r.client, r.broker, nil, "", false
		if s.Name != name {
			s.Name, s.Clients = name, suite.GoClient
		}
		picked = append(picked, s)
	}
	return picked, nil
}

// ports leaves out the suite's relays, where every frame would be seen again.
func (r recording) ports() []uint16 {
	ports := []uint16{stage.NameServerPort}
	for i := range maxBrokers {
		if port := uint16(stage.BrokerPort(i)); !r.nameServerOnly {
			ports = append(ports, port, port-record.VIPBelow)
		}
	}
	return ports
}

// usualPorts is a runtime of local processes on the ports that people know.
type usualPorts struct {
	suite.Processes
	brokers int
	// settings are those that the first broker was started with.
	settings, nameServer oracle.Settings
}

func (u *usualPorts) NewHost(ctx context.Context, role report.Role, dir string) (suite.Host, error) {
	port := stage.NameServerPort
	if role == report.Broker {
		if u.brokers == maxBrokers {
			return nil, fmt.Errorf("a recording has at most %d brokers", maxBrokers)
		}
		port = stage.BrokerPort(u.brokers)
		u.brokers++
	}
	host, err := u.Processes.NewHost(ctx, role, dir)
	return pinnedHost{host, port, u}, err
}

type pinnedHost struct {
	suite.Host
	port    int
	runtime *usualPorts
}

func (h pinnedHost) Node() oracle.Node {
	node := h.Host.Node()
	node.Port = h.port
	return node
}

func (h pinnedHost) Install(_ context.Context, server oracle.Server) (oracle.Server, error) {
	return notingServer{server, h.runtime}, nil
}

// A notingServer keeps the settings that the suite adds to a recording's own.
type notingServer struct {
	oracle.Server
	runtime *usualPorts
}

func (s notingServer) Broker(n oracle.Node) oracle.Command {
	if s.runtime.settings == nil {
		s.runtime.settings = maps.Clone(n.Settings)
		delete(s.runtime.settings, "brokerName")
	}
	return s.Server.Broker(n)
}

func (s notingServer) NameServer(n oracle.Node) oracle.Command {
	s.runtime.nameServer = maps.Clone(n.Settings)
	return s.Server.NameServer(n)
}
