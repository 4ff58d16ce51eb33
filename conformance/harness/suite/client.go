package suite

import (
	"context"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/report"
)

// Client is the kind of client that this T starts.
func (t *T) Client() driver.Kind { return t.client }

// Clients lists those of a set that the run has.
func (t *T) Clients(set Clients) []driver.Kind { return t.run.clients(set, Versions{}) }

// As returns the same scenario with another client, such as
// driver.Kind{Java: t.Version()}.
func (t *T) As(client driver.Kind) *T {
	other := *t
	other.client = client
	return &other
}

// On returns the same scenario with its topics and clients on one of a [T.Pair].
// On Java's cluster it is also a [T.JavaSide].
func (t *T) On(cluster *Cluster) *T {
	other := *t
	other.cluster, other.javaSide = cluster, cluster == t.beside
	return &other
}

// EndDriver ends the program of a client that no other scenario shares.
func (t *T) EndDriver() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, d := range t.drivers {
		if t.client.Apart != "" && strings.HasSuffix(d.Name(), t.client.Apart) {
			d.End()
		}
	}
}

// AddrOf is the address at which the scenario's clients see a node: that of
// the relay which records their frames.
func (t *T) AddrOf(n *Node) string {
	relay := t.tap.NameServer
	if n.Role == report.Broker {
		relay = t.tap.Broker
	}
	addr, err := relay(n.Name, n.Addr())
	t.must(err, "relay %s", n.Name)
	return addr
}

func (t *T) nameServerAddrs() []string {
	for _, broker := range t.cluster.Brokers() {
		t.AddrOf(broker)
	}
	var addrs []string
	for _, nameServer := range t.cluster.NameServers() {
		addrs = append(addrs, t.AddrOf(nameServer))
	}
	return addrs
}

func (t *T) driver(longHeader bool) *driver.Client {
	d, err := t.run.Drivers.Client(t.ctx, t.client, longHeader)
	if err != nil && t.client.Java != "" {
		err = javaError{err} // It has dialled no server yet.
	}
	t.must(err, "start the %s driver", t.client)
	t.mu.Lock()
	defer t.mu.Unlock()
	if !slices.Contains(t.drivers, d) {
		t.drivers = append(t.drivers, d)
	}
	return d
}

// Admin runs mqadmin with these arguments on the cluster, and returns what it
// printed. It needs a Java client.
func (t *T) Admin(args ...string) string {
	out, err := t.TryAdmin(args...)
	t.must(err, "mqadmin %q", args)
	return out
}

// TryAdmin is Admin for a command that may fail, which it does by printing a
// stack trace.
func (t *T) TryAdmin(args ...string) (string, error) { return t.TryAdminFor(0, args...) }

// TryAdminFor is TryAdmin that interrupts a command after some lines, unless that is 0.
func (t *T) TryAdminFor(lines int, args ...string) (string, error) {
	reply, err := t.driver(false).Do(t.ctx, driver.Request{Op: driver.OpAdmin, NameServers: t.nameServerAddrs(), Args: args, Max: lines,
		AccessKey: t.credentials().AccessKey, SecretKey: t.credentials().SecretKey})
	t.Logf("mqadmin %q\n%s", args, reply.Output)
	return reply.Output, err
}

// An instance is a producer or a consumer inside a driver program.
type instance struct {
	t      *T
	driver *driver.Client
	handle string
}

func (t *T) open(request driver.Request, longHeader bool) instance {
	in := instance{t, t.driver(longHeader), t.Unique(string(request.Op))}
	request.NameServers = t.nameServerAddrs()
	request.AccessKey, request.SecretKey = t.credentials().AccessKey, t.credentials().SecretKey
	t.Cleanup(in.Close)
	in.must(request)
	return in
}

// Close shuts the client down, as the scenario's end would.
func (in instance) Close() {
	// The scenario's context may have ended, but not the run's.
	ctx, cancel := context.WithTimeout(in.t.outer, Patience)
	defer cancel()
	if _, err := in.driver.Do(ctx, driver.Request{Op: driver.OpClose, Handle: in.handle}); err != nil {
		in.t.Errorf("close %s: %v", in.handle, err)
	}
}

func (in instance) do(request driver.Request) (driver.Reply, error) {
	request.Handle = in.handle
	return in.driver.Do(in.t.ctx, request)
}

func (in instance) must(request driver.Request) driver.Reply {
	reply, err := in.do(request)
	in.t.must(err, "%s client, %s", in.t.client, request.Op)
	return reply
}
