// Mqnamesrv runs a name server, with the flags and settings of RocketMQ's.
package main

import (
	"log/slog"
	"os"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/launch"
	"github.com/goddard-mq/goddard/namesrv"
)

func main() {
	os.Exit(launch.Namesrv{
		Start: func(cfg *conf.Namesrv, log *slog.Logger) (launch.Server, error) {
			return namesrv.Start(cfg, namesrv.Options{Log: log})
		},
	}.Run(launch.Current()))
}
