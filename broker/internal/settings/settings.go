// Package settings owns the settings of a running broker, some of which an operator
// can change.
package settings

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
)

// A Snapshot is the settings at one time, and what follows from them. Nobody changes one.
type Snapshot struct {
	conf.Broker
	Version body.DataVersion
	// StoreHost is in every record and offset message id.
	StoreHost netip.AddrPort
	// Properties are those that the broker adds to every message that is sent to it.
	Properties message.Properties
}

func newSnapshot(cfg *conf.Broker, storeHost netip.AddrPort, version body.DataVersion) *Snapshot {
	s := &Snapshot{Broker: *cfg, Version: version, StoreHost: storeHost}
	if cfg.RegionID != "" {
		s.Properties = message.AppendProperty(s.Properties, message.PropRegion, cfg.RegionID)
	}
	s.Properties = message.AppendProperty(s.Properties, message.PropCluster, cfg.BrokerClusterName)
	s.Properties = message.AppendProperty(s.Properties, message.PropTraceOn, strconv.FormatBool(cfg.TraceOn))
	return s
}

// Addr returns the address that the broker gives to name servers.
func (s *Snapshot) Addr() string { return net.JoinHostPort(s.BrokerIP1, strconv.Itoa(s.ListenPort)) }

// HAAddr returns the address that the broker gives to its slaves.
func (s *Snapshot) HAAddr() string {
	return net.JoinHostPort(s.BrokerIP2, strconv.Itoa(s.HAListenPort))
}

// Permits reports whether brokerPermission has a permission.
func (s *Snapshot) Permits(perm body.Perm) bool { return body.Perm(s.BrokerPermission).Has(perm) }

// Live is the settings that are in force. A change replaces them whole, so reading
// costs one load and no lock.
type Live struct {
	log     *slog.Logger
	current atomic.Pointer[Snapshot]
}

// New returns the settings of a broker that started at some time.
func New(cfg *conf.Broker, log *slog.Logger, started time.Time) *Live {
	l := &Live{log: log}
	storeHost := ResolveHost(log, "brokerIP1", cfg.BrokerIP1, cfg.ListenPort)
	l.current.Store(newSnapshot(cfg, storeHost, body.DataVersion{Timestamp: started.UnixMilli()}))
	return l
}

// Get returns the settings as they are now.
func (l *Live) Get() *Snapshot { return l.current.Load() }

// Addr returns the address that the broker now gives to name servers.
func (l *Live) Addr() string { return l.Get().Addr() }

// Conf is Get for those who need only the keys.
func (l *Live) Conf() *conf.Broker { return &l.Get().Broker }

// Replace puts other settings in force. Its callers take turns.
func (l *Live) Replace(next *conf.Broker, version body.DataVersion) {
	old := l.Get()
	storeHost := netip.AddrPortFrom(old.StoreHost.Addr(), uint16(next.ListenPort))
	if next.BrokerIP1 != old.BrokerIP1 {
		storeHost = ResolveHost(l.log, "brokerIP1", next.BrokerIP1, next.ListenPort)
	}
	l.current.Store(newSnapshot(next, storeHost, version))
}

// ResolveHost returns the host that a key names as the numeric address that records need.
func ResolveHost(log *slog.Logger, key, host string, port int) netip.AddrPort {
	ip, err := netip.ParseAddr(host)
	if err != nil {
		ip, err = lookUp(host)
	}
	if err != nil {
		// The name may be one that only clients can resolve, as with Docker.
		log.Warn(key+" does not resolve here, so look-ups by offset message id will not find this broker", key, host, "error", err)
		ip = netip.IPv4Unspecified()
	}
	return netip.AddrPortFrom(ip.Unmap().WithZone(""), uint16(port))
}

// lookUp prefers IPv4, as Java does.
func lookUp(host string) (netip.Addr, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	found, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return netip.Addr{}, err
	}
	return found[max(0, slices.IndexFunc(found, func(a netip.Addr) bool { return a.Unmap().Is4() }))], nil
}
