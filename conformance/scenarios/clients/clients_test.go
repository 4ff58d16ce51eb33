package clients

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/standalone"
	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/report"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
)

// TestGoClient runs the Go client's scenarios with the servers in this
// process, where the race detector sees them. It needs no Java.
func TestGoClient(t *testing.T) {
	drivers := driver.NewSet()
	require.NoError(t, drivers.Build(t.Context(), t.TempDir()))
	defer drivers.Close()

	run, err := suite.Run(t.Context(), suite.Config{
		Goddard:  oracle.Goddard{},
		Shared:   &inProcess{},
		Drivers:  drivers,
		Parallel: 8,
		Command:  "go run ./conformance/cmd/conformance -java=none",
	}, Scenarios())
	require.NoError(t, err)
	for _, result := range run.Results {
		t.Run(result.Scenario, func(t *testing.T) {
			if !result.Passed() {
				t.Error("\n" + result.Explain())
			}
		})
	}
}

// inProcess runs a shared cluster as one standalone.Cluster, when its broker
// is started.
type inProcess struct {
	suite.Processes
	nameServers sync.Map // from an address to its oracle.Node
}

func (p *inProcess) NewHost(ctx context.Context, role report.Role, dir string) (suite.Host, error) {
	ports, err := p.Processes.NewHost(ctx, role, dir)
	return &host{Host: ports, runtime: p}, err
}

// A host is also its own oracle.Server, which is how it learns the settings.
type host struct {
	suite.Host
	oracle.Goddard
	runtime *inProcess
	broker  *oracle.Node
	cluster *standalone.Cluster
}

func (h *host) Install(context.Context, oracle.Server) (oracle.Server, error) { return h, nil }

func (h *host) NameServer(n oracle.Node) oracle.Command {
	h.runtime.nameServers.Store(n.Addr(), n)
	return oracle.Command{}
}

func (h *host) Broker(n oracle.Node) oracle.Command {
	h.broker = &n
	return oracle.Command{}
}

func (h *host) Start(context.Context, oracle.Command) (err error) {
	if h.broker == nil {
		return nil
	}
	nameServer, _ := h.runtime.nameServers.Load(h.broker.NameServers[0])
	h.cluster, err = standalone.Start(standalone.Options{
		Dir:             h.broker.Dir,
		NamesrvPort:     nameServer.(oracle.Node).Port,
		NamesrvSettings: nameServer.(oracle.Node).Settings,
		BrokerPort:      h.broker.Port,
		Settings:        h.broker.Settings,
	})
	return err
}

func (h *host) Close(ctx context.Context) (err error) {
	if h.cluster != nil {
		err = h.cluster.Close()
	}
	return errors.Join(err, h.Host.Close(ctx))
}
