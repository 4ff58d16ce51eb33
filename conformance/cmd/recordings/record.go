package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/report"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/conformance/scenarios/clients"
	"github.com/goddard-mq/goddard/internal/tools/pcap/record"
)

// Brokers take the ports from firstBroker on, in steps of brokerStep.
const nameServerPort, firstBroker, brokerStep, maxBrokers = 9876, 10911, 10, 4

// A versionedRecording is one recording of one version.
type versionedRecording struct {
	recording
	version, out string
}

func (t versionedRecording) String() string { return t.version + "/" + t.name }

// make replaces the recording's files, if every scenario passes.
func (t versionedRecording) make(ctx context.Context) error {
	scenarios, err := t.pick()
	if err != nil {
		return err
	}
	release, err := oracle.Resolve(ctx, t.version)
	if err != nil {
		return err
	}
	java := oracle.Java{Release: release, Options: oracle.QuickStart()}
	dir, err := os.MkdirTemp("", "goddard-recordings-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	drivers := driver.NewSet(java)
	defer drivers.Close()
	if err := drivers.Build(ctx, dir); err != nil {
		return err
	}

	var packed bytes.Buffer
	packer, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	stop, err := record.Live(record.NewFile(packer), "lo", t.ports())
	if err != nil {
		return err
	}
	hosts := new(usualPorts)
	results, err := suite.Run(ctx, suite.Config{
		Java: []oracle.Java{java}, Drivers: drivers, Runtime: hosts, Shared: hosts, Parallel: 1,
		// The suite plans a scenario's own cluster only beside a Goddard, which nothing here starts.
		Goddard: oracle.Goddard{}, Match: regexp.MustCompile(`^[^/]+/[^/]+/(goddard-with-)?java-`),
		Out: filepath.Join("out", "recordings"),
	}, scenarios)
	dropped, stopErr := stop()
	if err := errors.Join(err, stopErr, packer.Close()); err != nil {
		return err
	}
	// The recording would hold a failed first run too.
	if _, failed := results.Count(); failed > 0 || len(results.FirstRuns()) > 0 {
		return errors.New(results.Summary())
	}
	if dropped > 0 {
		return fmt.Errorf("the kernel dropped %d packets", dropped)
	}
	base := filepath.Join(t.out, t.version, t.name)
	config := "# The brokers' settings, apart from names, addresses and paths.\n" + hosts.settings.String()
	fmt.Printf("%s.pcap.gz: %d KiB\n", base, packed.Len()>>10)
	err = errors.Join(os.MkdirAll(filepath.Dir(base), 0o755),
		os.WriteFile(base+".pcap.gz", packed.Bytes(), 0o644), os.WriteFile(base+".conf", []byte(config), 0o644))
	if err != nil || len(hosts.nameServer) == 0 {
		return err
	}
	return os.WriteFile(base+".namesrv.conf", []byte("# The name server's settings.\n"+hosts.nameServer.String()), 0o644)
}

// pick gives the scenarios one client, and the same settings so that they share a cluster.
func (t versionedRecording) pick() ([]suite.Scenario, error) {
	all := slices.Concat(clients.Scenarios(), ownScenarios())
	var picked []suite.Scenario
	for _, name := range t.scenarios {
		i := slices.IndexFunc(all, func(s suite.Scenario) bool { return s.Name == strings.TrimSuffix(name, inGo) })
		if i < 0 {
			return nil, fmt.Errorf("no scenario is named %q", name)
		}
		s := all[i]
		s.Clients, s.Broker, s.NameServer, s.Pool, s.Alone = t.client, t.broker, nil, "", false
		if s.Name != name {
			s.Name, s.Clients = name, suite.GoClient
		}
		picked = append(picked, s)
	}
	return picked, nil
}

// ports leaves out the suite's relays, where every frame would be seen again.
func (t versionedRecording) ports() []uint16 {
	ports := []uint16{nameServerPort}
	for i := range uint16(maxBrokers) {
		if port := firstBroker + i*brokerStep; !t.nameServerOnly {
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
	port := nameServerPort
	if role == report.Broker {
		if u.brokers == maxBrokers {
			return nil, fmt.Errorf("a recording has at most %d brokers", maxBrokers)
		}
		port = firstBroker + u.brokers*brokerStep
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
