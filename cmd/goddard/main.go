// Goddard runs a name server and a broker for development, and measures any
// RocketMQ-compatible server.
package main

import (
	"context"
	"os"
	"os/signal"

	"github.com/spf13/cobra"

	"github.com/goddard-mq/goddard/internal/launch"
)

func main() {
	process := launch.Current()
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		<-process.Stop
		cancel()
		signal.Reset(os.Interrupt) // so that a second Ctrl-C ends a slow stop
	}()
	root := &cobra.Command{
		Use:           "goddard",
		Short:         "Tools for Goddard, a RocketMQ-compatible name server and broker",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(upCommand(process), benchCommand(process))
	if err := root.ExecuteContext(ctx); err != nil {
		process.Complain("goddard", err)
		os.Exit(1)
	}
}
