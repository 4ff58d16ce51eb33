package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/goddard-mq/goddard/broker"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/launch"
	"github.com/goddard-mq/goddard/internal/logging"
	"github.com/goddard-mq/goddard/internal/tools/check"
	"github.com/goddard-mq/goddard/protocol/acl"
	"github.com/goddard-mq/goddard/store/inspect"
)

// errFound ends a command that has printed something which its user must act on.
var errFound = &exitError{status: 1}

// withStatuses makes any error but errFound, a bad flag included, end with exitTrouble.
func withStatuses(command *cobra.Command, args cobra.PositionalArgs, run func(*cobra.Command, []string) error) *cobra.Command {
	command.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return &exitError{exitTrouble, err} })
	command.Flags().SortFlags = false
	command.RunE = func(command *cobra.Command, given []string) error {
		err := args(command, given)
		if err == nil {
			err = run(command, given)
		}
		if _, chosen := errors.AsType[*exitError](err); chosen || err == nil {
			return err
		}
		if errors.Is(err, context.Canceled) {
			err = errors.New("interrupted")
		}
		return &exitError{exitTrouble, err}
	}
	return command
}

func writeJSON(w io.Writer, v any) error {
	out := json.NewEncoder(w)
	out.SetIndent("", "  ")
	return out.Encode(v)
}

// showMeter writes a line every two seconds, until stop is called.
func showMeter(w io.Writer) (meter *inspect.Meter, stop func()) {
	meter, done := new(inspect.Meter), make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		ticker := time.NewTicker(2 * time.Second)
		defer ticker.Stop()
		for {
			select {
			case <-done:
				return
			case <-ticker.C:
			}
			switch doing, read, size := meter.Read(); {
			case doing == "":
			case size > 0:
				fmt.Fprintf(w, "%s: %d of %d MB (%d%%)\n", logging.Printable(doing), min(read, size)/1e6, size/1e6, min(100, read/(size/100+1)))
			case read > 0:
				fmt.Fprintf(w, "%s: %d MB\n", logging.Printable(doing), read/1e6)
			default:
				fmt.Fprintln(w, logging.Printable(doing))
			}
		}
	})
	return meter, sync.OnceFunc(func() {
		close(done)
		running.Wait()
	})
}

type checker struct {
	launch.Process
	check.Options
	accessKey                 string
	released, verbose, asJSON bool
	timeout                   time.Duration
}

func checkCommand(process launch.Process) *cobra.Command {
	c := &checker{Process: process}
	command := withStatuses(&cobra.Command{
		Use:   "check",
		Short: "Say whether Goddard can take over from a Java broker",
		Long: `Say what becomes of each setting, what the store holds, and what blocks the move
or the way back. It only reads, so the broker may be running. Run it as the
broker's user, with the broker's environment.

The exit status is 0 if nothing blocks the move, 1 if something does and 2 for an error.`,
		Example: `  goddard check -c conf/broker.conf --broker 127.0.0.1:10911
  goddard check -c conf/broker.conf --released && mqbroker -c conf/broker.conf`,
	}, cobra.NoArgs, func(command *cobra.Command, _ []string) error { return c.run(command.Context()) })
	flags := command.Flags()
	flags.StringVarP(&c.Sources.File, "config", "c", "", "the broker's config `file`")
	flags.StringVar(&c.ProxyFile, "proxy-config", "", "check this rmq-proxy.json `file` too, or alone if no broker is named")
	flags.StringVarP(&c.Sources.NamesrvAddr, "namesrv", "n", "", "the name servers' `addresses`, if the broker gets them by -n")
	flags.StringVarP(&c.Broker, "broker", "b", "", "compare settings with the running broker at this `address`")
	flags.StringVar(&c.accessKey, "access-key", "", "ask it as this `user`, with the secret in $"+secretKeyEnv)
	flags.BoolVar(&c.released, "released", false, "only wait until no process holds the store")
	flags.DurationVar(&c.timeout, "timeout", 0, "with --released, give up after this long, with status 1")
	flags.BoolVarP(&c.verbose, "verbose", "v", false, "list every setting that is not needed")
	flags.BoolVar(&c.asJSON, "json", false, "print JSON")
	return command
}

func (c *checker) run(ctx context.Context) error {
	c.Sources.Getenv = c.Getenv
	switch {
	case c.released && c.Broker != "":
		return errors.New("--released waits for the broker to end, so it cannot go with --broker")
	case c.released && c.ProxyFile != "":
		return errors.New("--released checks no settings, so it cannot go with --proxy-config")
	case c.timeout < 0 || (c.timeout > 0 && !c.released):
		return errors.New("--timeout must be above 0, and goes with --released")
	case c.released:
		return c.awaitRelease(ctx)
	case c.accessKey != "":
		c.Credentials = &acl.Credentials{AccessKey: c.accessKey, SecretKey: c.Getenv(secretKeyEnv), SecurityToken: c.Getenv(securityTokenEnv)}
		if c.Credentials.SecretKey == "" {
			return errors.New("--access-key needs its secret in $" + secretKeyEnv)
		}
	}
	var stop func()
	c.Meter, stop = showMeter(c.Stderr)
	c.Accounts = broker.CheckAccounts
	result, err := check.Run(ctx, c.Options)
	switch stop(); {
	case err != nil:
	case c.asJSON:
		err = writeJSON(c.Stdout, result)
	default:
		err = result.WriteText(c.Stdout, c.verbose)
	}
	if err == nil && !result.Ready {
		return errFound
	}
	return err
}

// awaitRelease needs only the store's path, so a setting that Goddard refuses does not stop it.
func (c *checker) awaitRelease(ctx context.Context) error {
	review := conf.ReviewBroker(c.Sources)
	if err := review.Unreadable(); err != nil {
		return err
	}
	if c.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.timeout)
		defer cancel()
	}
	root := review.Broker.StorePathRootDir
	clean, err := check.AwaitRelease(ctx, root, func(h inspect.Holders) {
		fmt.Fprintln(c.Stderr, logging.Printable("waiting for "+h.String()))
	})
	late := errors.Is(err, context.DeadlineExceeded)
	switch {
	case err != nil && !late:
		return err
	case c.asJSON:
		if err := writeJSON(c.Stdout, map[string]any{"root": root, "released": !late, "cleanStop": clean}); err != nil {
			return err
		}
	case clean:
		fmt.Fprintf(c.Stdout, "No process holds %s. It was stopped cleanly.\n", logging.Printable(root))
	case !late:
		fmt.Fprintf(c.Stdout, "No process holds %s. It was not stopped cleanly, so the next start recovers it.\n", logging.Printable(root))
	}
	if late {
		return &exitError{1, err}
	}
	return nil
}
