package broker

import (
	"time"

	"github.com/goddard-mq/goddard/broker/internal/discovery"
	"github.com/goddard-mq/goddard/broker/internal/registrar"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

func (b *Broker) findNameServers(wire remoting.Config) (nameServers []string) {
	cfg := &b.cfg
	b.finder, nameServers = discovery.New(discovery.Config{Network: cfg.Network, Log: b.log, Dial: wire.Dial}, cfg.NamesrvAddr)
	if len(cfg.NamesrvAddr) == 0 && cfg.AddressServer() == "" {
		b.log.Warn("no name server is set, so clients will not find this broker: use -n, namesrvAddr or NAMESRV_ADDR")
	}
	return nameServers
}

func (b *Broker) register(wire remoting.Config, nameServers []string) {
	cfg := &b.cfg
	var silence header.Optional[int64]
	var heartbeat time.Duration
	if cfg.EnableSlaveActingMaster {
		silence, heartbeat = header.Some(cfg.BrokerNotActiveTimeout.Milliseconds()), cfg.BrokerHeartbeatInterval
	}
	b.registrar = registrar.Start(registrar.Config{
		Identity: registrar.Identity{
			NameServers: nameServers, Permission: body.Perm(cfg.BrokerPermission), Withheld: cfg.EnableControllerMode,
			Header: header.RegisterBroker{
				BrokerIdentity: header.BrokerIdentity{
					ClusterName: cfg.BrokerClusterName, BrokerName: cfg.BrokerName, BrokerAddr: b.Addr(), BrokerID: cfg.BrokerID,
				},
				HAServerAddr:           b.haAddr(),
				EnableActingMaster:     header.Some(cfg.EnableSlaveActingMaster),
				HeartbeatTimeoutMillis: silence,
				Zone:                   cfg.Zone,
				Listeners:              cfg.AdvertisedListeners.String(),
			},
		},
		Period: cfg.RegisterNameServerPeriod, Timeout: cfg.RegisterBrokerTimeoutMills,
		Compress: cfg.CompressedRegister, Force: cfg.ForceRegister, Remoting: wire, Log: b.log,
		Heartbeat: heartbeat, Topics: b.topics.All,
		Master: func(master header.RegisterBrokerReply) {
			if s := b.standby.Load(); s != nil && b.seat == nil {
				s.learn(header.MasterAddresses{Addr: master.MasterAddr, HAAddr: master.HAServerAddr})
			}
		},
		OrderTopics: func(names map[string]string) bool {
			changed, err := b.topics.MarkOrdered(names)
			if err != nil {
				b.log.Error("cannot save the name server's order topics", "error", err)
			}
			return changed
		},
	})
	b.finder.Follow(func(found []string) {
		b.registrar.Change(func(id *registrar.Identity) { id.NameServers = found })
	})
}

// announce takes the result of a change to the topics, and tells the name servers.
func (b *Broker) announce(changed bool, err error) error {
	if changed {
		b.registrar.Announce()
	}
	return err
}
