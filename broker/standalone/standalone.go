// Package standalone runs a name server and a broker inside the calling process,
// on loopback. It gives a test a real RocketMQ cluster in a few milliseconds:
//
//	cluster, err := standalone.Start(standalone.Options{Dir: t.TempDir()})
//	if err != nil {
//		t.Fatal(err)
//	}
//	defer cluster.Close()
//	// Give cluster.NamesrvAddr() to any RocketMQ client.
package standalone

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strconv"

	"github.com/goddard-mq/goddard/broker"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/namesrv"
	"github.com/goddard-mq/goddard/protocol"
)

const loopback = "127.0.0.1"

// Options describe a cluster. The zero value works.
type Options struct {
	// Dir holds the cluster's data, and a later cluster may start on it. If it is
	// empty, a temporary directory is used and Close removes it.
	Dir string
	// The servers' ports; 0 takes a free one. The broker also takes BrokerPort-2.
	NamesrvPort, BrokerPort int
	// Settings are keys of broker.conf, and NamesrvSettings those of the name
	// server's file. An unknown key or a bad value is an error.
	Settings, NamesrvSettings map[string]string
	// Log takes both servers' logs. Nil discards them.
	Log *slog.Logger
}

// Cluster is a running name server and a broker that has registered with it.
type Cluster struct {
	dir       string
	temporary bool
	namesrv   *namesrv.Server
	broker    *broker.Broker
}

// Start returns once clients can send.
func Start(opts Options) (_ *Cluster, err error) {
	if opts.Log == nil {
		opts.Log = slog.New(slog.DiscardHandler)
	}
	c := &Cluster{temporary: opts.Dir == ""}
	if c.temporary {
		c.dir, err = os.MkdirTemp("", "goddard-")
	} else {
		c.dir, err = filepath.Abs(opts.Dir)
	}
	if err != nil {
		return nil, err
	}
	if err := c.start(opts); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) start(opts Options) error {
	settings := map[string]string{
		"bindAddress": loopback, "listenPort": strconv.Itoa(opts.NamesrvPort),
		"kvConfigPath":    filepath.Join(c.dir, "namesrv", "kvConfig.json"),
		"configStorePath": filepath.Join(c.dir, "namesrv", "namesrv.properties"),
	}
	maps.Copy(settings, opts.NamesrvSettings)
	namesrvConfig, err := conf.NewNamesrv(settings)
	if err != nil {
		return fmt.Errorf("name server: %w", err)
	}
	if c.namesrv, err = namesrv.Start(namesrvConfig, namesrv.Options{Log: opts.Log.With("server", "namesrv")}); err != nil {
		return fmt.Errorf("name server: %w", err)
	}

	settings = map[string]string{
		"bindAddress": loopback, "listenPort": strconv.Itoa(opts.BrokerPort), "brokerIP1": loopback, "brokerIP2": loopback,
		"brokerName": "broker-a", "namesrvAddr": c.NamesrvAddr(), "storePathRootDir": filepath.Join(c.dir, "store"),
	}
	maps.Copy(settings, opts.Settings)
	brokerConfig, err := conf.NewBroker(settings)
	if err != nil {
		return fmt.Errorf("broker: %w", err)
	}
	if c.broker, err = broker.Start(brokerConfig, broker.Options{Log: opts.Log.With("server", "broker")}); err != nil {
		return fmt.Errorf("broker: %w", err)
	}
	return nil
}

// NamesrvAddr returns the address that clients are given.
func (c *Cluster) NamesrvAddr() string { return c.namesrv.Addr() }

// BrokerAddr returns the broker's address, as its routes have it.
func (c *Cluster) BrokerAddr() string { return c.broker.Addr() }

// Dir returns the absolute path of the cluster's data.
func (c *Cluster) Dir() string { return c.dir }

// Close stops both servers cleanly.
func (c *Cluster) Close() (err error) {
	if c.broker != nil {
		err = c.broker.Close()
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
func BrokerCodes() []protocol.Code { return broker.Codes() }

// NamesrvCodes lists the request codes that the name server serves.
func NamesrvCodes() []protocol.Code { return namesrv.Codes() }
