// Mqcontroller runs a controller, with the flags and settings of RocketMQ's.
package main

import (
	"log/slog"
	"os"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/launch"
	"github.com/goddard-mq/goddard/namesrv/controller"
)

func main() {
	os.Exit(launch.Controller{
		Start: func(cfg *conf.Controller, log *slog.Logger) (launch.Server, error) {
			return controller.Start(cfg, controller.Options{Log: log})
		},
	}.Run(launch.Current()))
}
