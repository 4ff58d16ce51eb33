package replay

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/broker/standalone"
	"github.com/goddard-mq/goddard/internal/logging"
)

// maxServers limits how many a capture can make this process start.
const maxServers = 64

// These settings replace those of a config file. A replay's broker is a master on its own,
// which must not join the controllers, the master or the DLedger group that the file names. The users
// of access control are not in a capture, and nobody is left to send away at the end.
var (
	fixedBrokerSettings = map[string]string{
		"brokerId": "0", "brokerRole": "ASYNC_MASTER", "haMasterAddress": "", "totalReplicas": "1", "inSyncReplicas": "1", "minInSyncReplicas": "1",
		"enableControllerMode": "false", "controllerAddr": "", "fetchControllerAddrByDnsLookup": "false", "asyncLearner": "false",
		"enableDLegerCommitLog": "false", "storePathDLedgerCommitLog": "",
		"aclEnable": "false", "authenticationEnabled": "false", "authorizationEnabled": "false", "migrateAuthFromV1Enabled": "false",
		"enableShutdownGracefully": "false",
	}
	fixedNamesrvSettings = map[string]string{"enableControllerInNamesrv": "false"}
)

// prepare gives each captured server its counterpart, and that what it inherited.
func (p *player) prepare() error {
	start := p.startGoddard
	if p.opts.isExternal() {
		start = p.assignGiven
	}
	if err := start(); err != nil {
		return err
	}
	var corresponding [][2]string
	for _, s := range p.servers {
		if s.addr == "" {
			continue
		}
		p.note("%s is replayed to %s", s, logging.Printable(s.addr))
		pairs, err := p.prepareServer(s)
		if err != nil {
			return fmt.Errorf("prepare %s for %s: %w", logging.Printable(s.addr), s, err)
		}
		corresponding = append(corresponding, pairs...)
	}
	for _, s := range p.servers {
		for _, pair := range corresponding {
			if s.comparer != nil {
				s.comparer.Declare(pair[0], pair[1])
			}
		}
	}
	if p.betweenMembers > 0 {
		p.note("%d frames of the DLedger protocol are left out", p.betweenMembers)
	}
	if p.callParts > 0 {
		p.note("%d frames of gRPC are left out, since a replay sends only the remoting protocol. "+
			"What they did to a broker is missing too, unless the capture has the proxy's own requests", p.callParts)
	}
	if p.orphans > 0 {
		p.note("%d replies are left out, as their requests are not in the capture", p.orphans)
	}
	return nil
}

func (p *player) note(format string, args ...any) {
	p.result.Notes = append(p.result.Notes, fmt.Sprintf(format, args...))
}

func (p *player) startGoddard() error {
	needed := slices.DeleteFunc(slices.Clone(p.servers), func(s *server) bool { return s.isController || s.isSlave || (s.isBroker && p.registers) })
	if len(needed) > maxServers {
		return fmt.Errorf("the capture has %d servers, and a replay starts at most %d", len(needed), maxServers)
	}
	for _, s := range needed {
		// Name servers that are told of no brokers by the capture all know the same.
		if len(p.clusters) == 0 || (p.registers && !s.isBroker && p.hasNameServer()) {
			cluster, err := standalone.Start(standalone.Options{
				NoBroker: true, ConfigFile: p.opts.BrokerConfig, NamesrvConfigFile: p.opts.NamesrvConfig, NamesrvSettings: fixedNamesrvSettings,
			})
			if err != nil {
				return err
			}
			p.clusters = append(p.clusters, cluster)
		}
		cluster := p.clusters[len(p.clusters)-1]
		switch {
		case !s.isBroker:
			s.addr = cluster.NamesrvAddr()
		default:
			settings := maps.Clone(fixedBrokerSettings)
			if s.cluster != "" {
				settings["brokerClusterName"] = s.cluster
			}
			var err error
			if s.addr, err = cluster.AddBroker(s.name, settings); err != nil {
				return fmt.Errorf("start %s: %w", s, err)
			}
		}
	}
	return nil
}

func (p *player) hasNameServer() bool {
	return slices.ContainsFunc(p.servers, func(s *server) bool { return !s.isBroker && s.addr != "" })
}

func (p *player) assignGiven() error {
	var unnamed, names []string
	for _, s := range p.servers {
		if s.isMaster() {
			names = append(names, s.String())
		}
	}
	for _, given := range p.opts.Brokers {
		name, addr, named := strings.Cut(given, "=")
		if !named {
			unnamed = append(unnamed, given)
		} else if master := p.findBroker(name, false); master != nil {
			master.addr = addr
		} else {
			return fmt.Errorf("the capture has no master named %q; it has: %s", name, cmp.Or(strings.Join(names, ", "), "none"))
		}
	}
	nameServers := 0
	for _, s := range p.servers {
		switch {
		case !s.isBroker && !s.isController && len(p.opts.NameServers) > 0:
			s.addr = p.opts.NameServers[nameServers%len(p.opts.NameServers)]
			nameServers++
		case s.isMaster() && s.addr == "" && len(unnamed) > 0:
			s.addr, unnamed = unnamed[0], unnamed[1:]
		}
	}
	if len(unnamed) > 0 {
		return fmt.Errorf("no captured master is left for %q; the capture has: %s", unnamed[0], cmp.Or(strings.Join(names, ", "), "none"))
	}
	// Real brokers make their own registrations.
	p.registers = p.registers && len(p.opts.Brokers) == 0
	// Nothing is written until all have been reached.
	for _, s := range p.servers {
		if s.addr != "" {
			l, err := p.dial(s.addr, nil)
			if err != nil {
				return err
			}
			l.hangUp(0)
		}
	}
	return nil
}
