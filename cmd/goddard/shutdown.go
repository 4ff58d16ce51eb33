package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/goddard-mq/goddard/internal/launch"
	"github.com/goddard-mq/goddard/internal/pidfile"
)

// shutdownCommand is what bin/mqshutdown runs. Scripts read its lines, so they are Apache's.
func shutdownCommand(process launch.Process) *cobra.Command {
	return &cobra.Command{
		Use:       "shutdown broker|namesrv|controller|proxy",
		Short:     "Stop this user's servers of one kind that an archive's scripts started, and wait for them",
		ValidArgs: []string{"broker", "namesrv", "controller", "proxy"},
		Args: func(command *cobra.Command, args []string) error {
			if len(args) != 1 || cobra.OnlyValidArgs(command, args) != nil {
				return errors.New("usage: mqshutdown broker | namesrv | controller | proxy")
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			dir, err := pidfile.Dir(process.Getenv)
			if err != nil {
				return err
			}
			name := "mq" + args[0]
			running, err := pidfile.Find(dir, args[0])
			if len(running) == 0 && err == nil {
				fmt.Fprintf(process.Stdout, "No %s running.\n", name)
				return errFound
			}
			var told []pidfile.Process
			for _, p := range running {
				fmt.Fprintf(process.Stdout, "The %s(%d) is running...\n", name, p.PID)
				if failed := p.Terminate(); failed != nil {
					err = errors.Join(err, fmt.Errorf("stop process %d: %w", p.PID, failed))
					continue
				}
				told = append(told, p)
				fmt.Fprintf(process.Stdout, "Send shutdown request to %s(%d) OK\n", name, p.PID)
			}
			for _, p := range told {
				err = errors.Join(err, p.Wait(command.Context()))
			}
			return err
		},
	}
}
