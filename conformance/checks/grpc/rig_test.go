//go:build conformance

package grpc

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/internal/testca"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// A rig holds the processes that the subtests share. Each starts when a subtest first needs
// it, and ends with the whole test.
//
// A site is a name server and a broker that has a proxy in local mode. There is one of Java's
// and one of Goddard's, and a second pair under access control. Proxies in cluster mode
// stand in front of those brokers.
type rig struct {
	root        *testing.T
	dir         string
	java        oracle.Java
	ca          *testca.Authority
	certificate testca.Pair
	remoting    *remoting.Client
	names       atomic.Int64
	// seats limits the scenarios that run at once, which keeps timers true on a small machine.
	seats chan struct{}

	mu      sync.Mutex
	started map[string]func() (any, error)
}

var keep = flag.String("keep", "", "leave the logs and stores under this absolute path")

func newRig(t *testing.T) *rig {
	grpc, err := oracle.ResolveGRPC(t.Context())
	require.NoError(t, err)
	r := &rig{
		root: t, dir: t.TempDir(), ca: testca.New(t, "authority"),
		java:     oracle.Java{Release: grpc.Proxy, Options: append(oracle.QuickStart(), oracle.IPv4Only)},
		remoting: remoting.NewClient(remoting.Config{}, nil),
		seats:    make(chan struct{}, 48),
		started:  map[string]func() (any, error){},
	}
	if *keep != "" {
		r.dir, err = os.MkdirTemp(*keep, "grpc-")
		require.NoError(t, err)
	}
	r.certificate = r.ca.IssueLoopback()
	t.Cleanup(func() { _ = r.remoting.Close() })
	return r
}

// shared returns what start gave when this name was first asked for.
func shared[T any](t *testing.T, r *rig, name string, start func(context.Context) (T, error)) T {
	t.Helper()
	r.mu.Lock()
	if r.started[name] == nil {
		r.started[name] = sync.OnceValues(func() (any, error) { return start(r.root.Context()) })
	}
	get := r.started[name]
	r.mu.Unlock()
	value, err := get()
	require.NoError(t, err, "start %s", name)
	return value.(T)
}

// unique returns a name that no other topic, group, client or folder has.
func (r *rig) unique(prefix string) string { return fmt.Sprintf("%s-%d", prefix, r.names.Add(1)) }

func (r *rig) sit(t *testing.T) {
	r.seats <- struct{}{}
	t.Cleanup(func() { <-r.seats })
}

// program returns the process in which all clients of one SDK run.
func (r *rig) program(t *testing.T, sdk driver.SDK) *driver.Client {
	return shared(t, r, string(sdk), func(ctx context.Context) (*driver.Client, error) {
		client, err := sdk.Start(ctx, filepath.Join(r.dir, string(sdk)), r.ca.Cert)
		if err == nil {
			r.root.Cleanup(client.End)
		}
		return client, err
	})
}

// remotingProgram returns the process of a client that speaks remoting. Java's also runs mqadmin.
func (r *rig) remotingProgram(t *testing.T, kind driver.Kind) *driver.Client {
	set := shared(t, r, "remoting clients", func(ctx context.Context) (*driver.Set, error) {
		release, err := oracle.Resolve(ctx, oracle.Reference5)
		if err != nil {
			return nil, err
		}
		set := driver.NewSet(oracle.Java{Release: release, Options: r.java.Options})
		r.root.Cleanup(set.Close)
		return set, set.Build(ctx, filepath.Join(r.dir, "remoting"))
	})
	client, err := set.Client(r.root.Context(), kind, false)
	require.NoError(t, err)
	return client
}

// A kind is an implementation of the servers.
type kind string

const (
	java    kind = "java"
	goddard kind = "goddard"
)

func (r *rig) server(k kind) oracle.ProxyServer {
	if k == java {
		return r.java
	}
	return ours
}

// A target says which proxy a scenario uses.
type target struct {
	proxy, broker kind
	local         bool
	guarded       bool
}

var (
	javaLocal        = target{proxy: java, broker: java, local: true}
	javaOnJava       = target{proxy: java, broker: java}
	javaOnGoddard    = target{proxy: java, broker: goddard}
	goddardLocal     = target{proxy: goddard, broker: goddard, local: true}
	goddardOnGoddard = target{proxy: goddard, broker: goddard}
	goddardOnJava    = target{proxy: goddard, broker: java}
)

func (g target) withACL() target {
	g.guarded = true
	return g
}

func (g target) String() string {
	name := fmt.Sprintf("%s-on-%s", g.proxy, g.broker)
	if g.local {
		name = string(g.proxy) + "-local"
	}
	if g.guarded {
		name += "-acl"
	}
	return name
}

// A proxy is a running target.
type proxy struct {
	target
	*site
	*process
	addr string
}

func (r *rig) proxy(t *testing.T, g target) *proxy {
	t.Helper()
	host := target{proxy: g.broker, broker: g.broker, local: true, guarded: g.guarded}
	local := shared(t, r, host.String(), func(ctx context.Context) (*proxy, error) { return r.startLocal(ctx, host) })
	if g.local {
		return local
	}
	return shared(t, r, g.String(), func(ctx context.Context) (*proxy, error) { return r.startCluster(ctx, g, local.site) })
}

// startLocal starts a site.
func (r *rig) startLocal(ctx context.Context, g target) (*proxy, error) {
	s, err := r.startNameServer(ctx, g)
	if err != nil {
		return nil, err
	}
	node, err := s.brokerNode("broker-a")
	if err != nil {
		return nil, err
	}
	front, err := r.node(g.String())
	if err != nil {
		return nil, err
	}
	p := &proxy{target: g, site: s, addr: front.Addr()}
	if p.process, err = r.start(ctx, r.server(g.proxy).LocalProxy(node, front.Port, r.proxyKeys(g))); err != nil {
		return nil, err
	}
	return p, s.addBroker(ctx, node)
}

func (r *rig) startCluster(ctx context.Context, g target, s *site) (*proxy, error) {
	node, err := r.node(g.String(), s.nameServer)
	if err != nil {
		return nil, err
	}
	p := &proxy{target: g, site: s, addr: node.Addr()}
	p.process, err = r.start(ctx, r.server(g.proxy).ClusterProxy(node, r.proxyKeys(g)))
	return p, err
}

func (r *rig) proxyKeys(g target) oracle.ProxyKeys {
	// These only shorten waits.
	keys := oracle.ProxyKeys{
		"transactionHeartbeatPeriodSecond": 1, "minInvisibleTimeMillsForRecv": 1000,
		"grpcClientConsumerMinLongPollingTimeoutMillis": 1000, "grpcClientConsumerMaxLongPollingTimeoutMillis": 5000,
	}
	if g.guarded { // and with the self-signed certificate that a proxy has by default
		maps.Copy(keys, guardedProxy())
	} else {
		maps.Copy(keys, oracle.ProxyKeys{"tlsTestModeEnable": false, "tlsCertPath": r.certificate.Cert, "tlsKeyPath": r.certificate.Key})
	}
	return keys
}

func (r *rig) node(name string, nameServers ...string) (oracle.Node, error) {
	port, err := oracle.ReservePort()
	if err != nil {
		return oracle.Node{}, err
	}
	r.root.Cleanup(port.Release)
	return oracle.Node{Dir: filepath.Join(r.dir, r.unique(name)), Port: port.Number, NameServers: nameServers}, nil
}

// A process is a server that can be started again.
type process struct {
	command oracle.Command
	running *oracle.Process
}

func (r *rig) start(ctx context.Context, command oracle.Command) (*process, error) {
	running, err := oracle.Start(ctx, command)
	if err != nil {
		return nil, err
	}
	p := &process{command, running}
	r.root.Cleanup(func() { p.running.Kill() })
	return p, nil
}

// restart stops the server with SIGTERM, and starts it on the same ports and files.
func (p *process) restart(ctx context.Context) error {
	if err := p.running.Stop(ctx); err != nil {
		return err
	}
	running, err := oracle.Start(ctx, p.command)
	if err == nil {
		p.running = running
	}
	return err
}

func (p *process) log(t *testing.T) string {
	text, err := os.ReadFile(filepath.Join(p.command.Dir, oracle.OutputLog))
	require.NoError(t, err)
	return string(text)
}
