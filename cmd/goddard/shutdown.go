package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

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

// recordedCommand lets mqshutdown find Apache's proxy, which writes no record itself.
func recordedCommand(process launch.Process) *cobra.Command {
	return &cobra.Command{
		Use: "as-proxy PROGRAM [ARGUMENT...]", Hidden: true, DisableFlagParsing: true, Args: cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			dir, err := pidfile.Dir(process.Getenv)
			if err == nil {
				var record *pidfile.Record
				if record, err = pidfile.Write(dir, "proxy"); err == nil {
					defer record.Remove()
				}
			}
			if err != nil {
				process.Complain("mqproxy", fmt.Errorf("mqshutdown will not find this process: %w", err))
			}
			return become(args...)
		},
	}
}

// become replaces this process, and returns only if it can't.
func become(args ...string) error {
	program, err := exec.LookPath(args[0])
	if err != nil {
		return err
	}
	return syscall.Exec(program, args, os.Environ())
}
