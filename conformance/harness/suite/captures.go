package suite

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/report"
)

// A capturedServer is one that a scenario's capture may have traffic of.
type capturedServer struct {
	name     string
	role     report.Role
	addr     string
	settings oracle.Settings
	// ran names each implementation that was started there, in order.
	ran        []string
	ranGoddard bool
	// javaSide says that it belongs to Java's cluster of a pair.
	javaSide bool
}

// Launched records a server that the scenario started by itself, as one of a pair, so
// that its traffic is kept with its settings. Java's is given to a [T.JavaSide].
func (t *T) Launched(server oracle.Server, role report.Role, node oracle.Node) {
	if t.javaSide {
		t.tap.SetApart(node.Addr())
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.launched = append(t.launched, capturedServer{
		name: string(role), role: role, addr: node.Addr(), settings: node.Settings,
		ran: []string{server.Name()}, ranGoddard: !isJava(server), javaSide: t.javaSide,
	})
}

func (t *T) capturedServers() []capturedServer {
	t.mu.Lock()
	servers := slices.Clone(t.launched)
	t.mu.Unlock()
	for _, c := range []*Cluster{t.beside, t.cluster} {
		if c == nil {
			continue
		}
		for _, n := range c.all() {
			c.mu.Lock()
			servers = append(servers, capturedServer{
				name: n.Name, role: n.Role, addr: n.Addr(), settings: n.settings,
				ran: slices.Clone(n.ran), ranGoddard: n.ranGoddard.Load(), javaSide: c == t.beside,
			})
			c.mu.Unlock()
		}
	}
	return servers
}

// keepCaptures saves the scenario's traffic under dir: in the folder "goddard" if one of
// Goddard's servers took part, and otherwise in "java". The two clusters of a pair have
// the same names, so each gets a capture of its own. It returns the path of Goddard's.
func (t *T) keepCaptures(dir string) (ofGoddard string, err error) {
	var ours, java []capturedServer
	for _, s := range t.capturedServers() {
		if s.javaSide {
			java = append(java, s)
		} else {
			ours = append(ours, s)
		}
	}
	name := filepath.FromSlash(t.Name())
	if !slices.ContainsFunc(ours, func(s capturedServer) bool { return s.ranGoddard }) {
		return "", t.keepCapture(filepath.Join(dir, "java", name), ours, t.tap.WritePcap)
	}
	if len(java) > 0 {
		err = t.keepCapture(filepath.Join(dir, "java", name), java, t.tap.WriteApartPcap)
	}
	base := filepath.Join(dir, "goddard", name)
	return base + report.CaptureSuffix, errors.Join(err, t.keepCapture(base, ours, t.tap.WritePcap))
}

// keepCapture writes the traffic of some servers, and beside it their settings.
func (t *T) keepCapture(base string, servers []capturedServer, write func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(base), 0o755); err != nil {
		return err
	}
	var packed bytes.Buffer
	packer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // The level is valid.
	if err := errors.Join(write(packer), packer.Close()); err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(base+report.CaptureSuffix, packed.Bytes(), 0o644),
		os.WriteFile(base+report.BrokerConfigSuffix, []byte(configOf(servers, report.Broker)), 0o644),
		os.WriteFile(base+report.NamesrvConfigSuffix, []byte(configOf(servers, report.NameServer)), 0o644),
	)
}

// configOf returns a config file with the settings of the first server of a role. Comments
// say what ran at each address, and where a later server's settings were different.
func configOf(servers []capturedServer, role report.Role) string {
	var text strings.Builder
	var first oracle.Settings
	for _, s := range servers {
		if s.role != role {
			continue
		}
		fmt.Fprintf(&text, "# %s at %s ran %s\n", s.name, s.addr, strings.Join(s.ran, ", then "))
		if first == nil {
			first = oracle.Settings{}
			maps.Copy(first, s.settings)
		}
		own := maps.Clone(s.settings)
		maps.DeleteFunc(own, func(key, value string) bool { return first[key] == value })
		for line := range strings.Lines(own.String()) {
			text.WriteString("#   " + line)
		}
	}
	return text.String() + first.String()
}
