// Package standalone runs a name server and a broker inside the calling process,
// on loopback. It gives a test a real RocketMQ cluster in a few milliseconds:
//
//	cluster, err := standalone.Start(standalone.Options{Dir: t.TempDir()})
//	if err != nil {
//		t.Fatal(err)
//	}
//	defer cluster.Close()
//	// Give cluster.NamesrvAddr() to a remoting client, or cluster.GRPCAddr() to a 5.x SDK.
package standalone

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strconv"

	"github.com/goddard-mq/goddard/broker"
	"github.com/goddard-mq/goddard/broker/internal/remotingapi"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/namesrv"
	"github.com/goddard-mq/goddard/namesrv/controller"
	"github.com/goddard-mq/goddard/protocol"
)

const loopback = "127.0.0.1"

// developerFloor keeps a disk that is mostly full of other things from costing messages.
const developerFloor = "268435456"

// Options describe a cluster. The zero value works.
type Options struct {
	// Dir holds the cluster's data, and a later cluster may start on it. If it is
	// empty, a temporary directory is used and Close removes it.
	Dir string
	// The servers' ports; 0 takes a free one. The broker also takes BrokerPort-2.
	NamesrvPort, BrokerPort int
	// GRPCPort is where the first broker serves gRPC clients, in plain text and with TLS.
	// 0 takes a free port, and a negative number none.
	GRPCPort int
	// Settings are keys of broker.conf, NamesrvSettings those of the name server's file,
	// and ProxySettings those of rmq-proxy.json. An unknown key or a bad value is an error.
	Settings, NamesrvSettings, ProxySettings map[string]string
	// ConfigFile and NamesrvConfigFile are files that the settings above override.
	// They are only read. The brokerName, addresses, ports and paths in them have
	// no effect, and nor do controller mode and DLedger, so a file from production is safe here.
	ConfigFile, NamesrvConfigFile string
	// NoBroker starts the name server alone.
	NoBroker bool
	// Log takes both servers' logs. Nil discards them.
	Log *slog.Logger
}

// Cluster is a running name server and the brokers that have registered with it.
type Cluster struct {
	opts      Options
	dir       string
	temporary bool
	namesrv   *namesrv.Server
	brokers   []*broker.Broker
}

// Start returns once clients can send.
func Start(opts Options) (_ *Cluster, err error) {
	if opts.Log == nil {
		opts.Log = slog.New(slog.DiscardHandler)
	}
	c := &Cluster{opts: opts, temporary: opts.Dir == ""}
	if c.temporary {
		c.dir, err = os.MkdirTemp("", "goddard-")
	} else {
		c.dir, err = filepath.Abs(opts.Dir)
	}
	if err != nil {
		return nil, err
	}
	if err := c.start(); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) start() error {
	if err := c.startNamesrv(); err != nil {
		return fmt.Errorf("name server: %w", err)
	}
	if c.opts.NoBroker {
		return nil
	}
	_, err := c.startBroker("broker-a", "store", c.opts.BrokerPort)
	return err
}

func (c *Cluster) startNamesrv() error {
	settings := map[string]string{
		"bindAddress": loopback, "listenPort": strconv.Itoa(c.opts.NamesrvPort),
		"kvConfigPath":        filepath.Join(c.dir, "namesrv", "kvConfig.json"),
		"configStorePath":     filepath.Join(c.dir, "namesrv", "namesrv.properties"),
		"extraListeners":      "",
		"metricsExporterType": "DISABLE", "metricsPromExporterHost": loopback,
	}
	maps.Copy(settings, c.opts.NamesrvSettings)
	config, _, err := conf.LoadNamesrv(conf.Sources{File: c.opts.NamesrvConfigFile, Settings: settings})
	if err != nil {
		return err
	}
	// Remote changes would otherwise be saved to the caller's file.
	config.ConfigStorePath = settings["configStorePath"]
	c.namesrv, err = namesrv.Start(config, namesrv.Options{Log: c.opts.Log.With("server", "namesrv"), Dial: refuse})
	return err
}

// refuse keeps the name server from calling an address that a peer registered.
// Its only call is to a group of several brokers, which this cluster never has.
func refuse(_ context.Context, addr string) (net.Conn, error) {
	return nil, fmt.Errorf("a standalone name server does not dial %q", addr)
}

// AddBroker starts one more master on a free port, and returns its address.
// settings override those of [Options]. It is not safe for concurrent use.
func (c *Cluster) AddBroker(name string, settings map[string]string) (addr string, err error) {
	return c.startBroker(name, "store-"+strconv.Itoa(len(c.brokers)+1), 0, settings, map[string]string{"brokerName": name})
}

func (c *Cluster) startBroker(name, store string, port int, overrides ...map[string]string) (string, error) {
	settings := map[string]string{
		"bindAddress": loopback, "listenPort": strconv.Itoa(port), "haListenPort": "0", "brokerIP1": loopback, "brokerIP2": loopback,
		"brokerName": name, "namesrvAddr": c.NamesrvAddr(), "storePathRootDir": filepath.Join(c.dir, store), "storePathCommitLog": "",
		"readOnlyCommitLogStorePaths": "", "diskFreeBytesFloor": developerFloor, "rocketmqHome": c.dir,
		"extraListeners": "", "advertisedListeners": "", "rmqAddressServerDomain": "",
		"metricsExporterType": "DISABLE", "metricsPromExporterHost": loopback,
		// A file from production would have the broker join its group there.
		"enableControllerMode": "false", "enableDLegerCommitLog": "false", "storePathDLedgerCommitLog": "", "haMasterAddress": "",
	}
	maps.Copy(settings, c.opts.Settings)
	for _, more := range overrides {
		maps.Copy(settings, more)
	}
	config, _, err := conf.LoadBroker(conf.Sources{File: c.opts.ConfigFile, Settings: settings})
	if err != nil {
		return "", fmt.Errorf("broker: %w", err)
	}
	config.ConfigFile = "" // remote changes would otherwise be saved to the caller's file
	proxy, err := c.proxyFor(config)
	if err != nil {
		return "", fmt.Errorf("proxy: %w", err)
	}
	b, err := broker.Start(config, broker.Options{Proxy: proxy, AnyHAPort: true, Log: c.opts.Log.With("server", "broker")})
	if err != nil {
		return "", fmt.Errorf("broker: %w", err)
	}
	c.brokers = append(c.brokers, b)
	return b.Addr(), nil
}

// proxyFor returns the settings of the proxy inside the next broker, or nil. Only the first
// has one, which forwards to the others.
func (c *Cluster) proxyFor(b *conf.Broker) (*conf.Proxy, error) {
	if len(c.brokers) > 0 || c.opts.GRPCPort < 0 {
		return nil, nil
	}
	settings := map[string]string{"grpcServerPort": strconv.Itoa(c.opts.GRPCPort), "remotingListenPort": "-1"}
	maps.Copy(settings, c.opts.ProxySettings)
	proxy, _, err := conf.LoadProxy(conf.ProxySources{Sources: conf.Sources{Settings: settings}, Mode: string(conf.LocalMode)})
	if err != nil {
		return nil, err
	}
	proxy.Join(b)
	return proxy, nil
}

// GRPCAddr returns the endpoint that gRPC clients are given, or "" if none is served.
func (c *Cluster) GRPCAddr() string {
	if len(c.brokers) == 0 {
		return ""
	}
	return c.brokers[0].ProxyAddr()
}

// NamesrvAddr returns the address that remoting clients are given.
func (c *Cluster) NamesrvAddr() string { return c.namesrv.Addr() }

// BrokerAddr returns the first broker's address as its routes have it, or "".
func (c *Cluster) BrokerAddr() string {
	if len(c.brokers) == 0 {
		return ""
	}
	return c.brokers[0].Addr()
}

// Dir returns the absolute path of the cluster's data.
func (c *Cluster) Dir() string { return c.dir }

// Close stops every server cleanly.
func (c *Cluster) Close() (err error) {
	for _, b := range c.brokers {
		err = errors.Join(err, b.Close())
	}
	if c.namesrv != nil {
		err = errors.Join(err, c.namesrv.Close())
	}
	if c.temporary {
		err = errors.Join(err, os.RemoveAll(c.dir))
	}
	return err
}

// BrokerCodes lists the request codes that the broker serves.
func BrokerCodes() []protocol.Code { return remotingapi.Codes() }

// NamesrvCodes lists the request codes that the name server serves.
func NamesrvCodes() []protocol.Code { return namesrv.Codes() }

// ControllerCodes lists the request codes that the controller serves.
func ControllerCodes() []protocol.Code { return controller.Codes() }
