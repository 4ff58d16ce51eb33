// Mqbroker runs a broker, with the flags and settings of RocketMQ's.
package main

import (
	"log/slog"
	"os"

	"github.com/goddard-mq/goddard/broker"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/launch"
	"github.com/goddard-mq/goddard/store"
)

func main() {
	os.Exit(launch.Broker{
		Start: func(cfg *conf.Broker, inside *conf.Proxy, log *slog.Logger) (launch.Server, error) {
			return broker.Start(cfg, broker.Options{Log: log, Proxy: inside})
		},
		Served: store.LastOpenedByGoddard,
	}.Run(launch.Current()))
}
