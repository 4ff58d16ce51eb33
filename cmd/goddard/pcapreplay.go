package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/goddard-mq/goddard/internal/launch"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/inspect"
	"github.com/goddard-mq/goddard/internal/tools/pcap/replay"
	"github.com/goddard-mq/goddard/protocol/acl"
)

// Secrets come from the environment, where other users cannot read them.
const secretKeyEnv, securityTokenEnv = "GODDARD_SECRET_KEY", "GODDARD_SECURITY_TOKEN"

// The exit statuses of a replay, beside 0.
const exitDifferent, exitTrouble = 1, 2

type replayer struct {
	launch.Process
	replay.Options
	accessKey                     string
	allowWrites, verbose, secrets bool
}

func replayCommand(process launch.Process) *cobra.Command {
	r := &replayer{Process: process}
	command := &cobra.Command{
		Use:   "replay [FILE...]",
		Short: "Send a capture's requests again, and compare the replies",
		Long: `Send the requests in a capture again, and compare the replies with the captured
ones. Unless other servers are named, it starts a fresh Goddard in this process,
with a broker for each captured master. It never dials an address from the capture.

The exit status is 0 if nothing is unexplained, 1 for differences and 2 for an error.`,
		Example: `  goddard pcap replay broker.pcap -c conf/broker.conf
  goddard pcap replay broker.pcap --namesrv 127.0.0.1:9876 --broker 127.0.0.1:10911 --allow-writes`,
		RunE: func(command *cobra.Command, args []string) error {
			switch result, err := r.run(command.Context(), args, command.InOrStdin()); {
			case err != nil:
				return &exitError{exitTrouble, err}
			case result.Count(replay.Different) > 0:
				return &exitError{status: exitDifferent}
			}
			return nil
		},
	}
	command.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return &exitError{exitTrouble, err} })
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVarP(&r.BrokerConfig, "config", "c", "", "the brokers' config `file`; its name, addresses and paths have no effect")
	flags.StringVar(&r.NamesrvConfig, "namesrv-config", "", "the name server's config `file`")
	flags.StringArrayVarP(&r.NameServers, "namesrv", "n", nil, "replay to the name server at this `address`; may be repeated")
	flags.StringArrayVarP(&r.Brokers, "broker", "b", nil, "replay to the broker at this `address`, or NAME=address; one for each captured master")
	flags.BoolVar(&r.allowWrites, "allow-writes", false, "confirm that those servers may be changed as the captured ones were")
	flags.StringVar(&r.accessKey, "access-key", "", "sign again as this `user`, with the secret in $"+secretKeyEnv)
	flags.BoolVar(&r.Pace, "pace", false, "keep the captured pace")
	flags.DurationVar(&r.Timeout, "timeout", 30*time.Second, "how long to wait for a reply")
	flags.BoolVarP(&r.verbose, "verbose", "v", false, "also list what is explained or not comparable")
	flags.BoolVar(&r.secrets, "show-secrets", false, "do not mask signatures, passwords and tokens")
	return command
}

func (r *replayer) run(ctx context.Context, args []string, stdin io.Reader) (*replay.Result, error) {
	if len(r.NameServers)+len(r.Brokers) > 0 && !r.allowWrites {
		return nil, errors.New("a replay sends messages, moves offsets, and creates and deletes whatever the capture does\n" +
			"if those servers may be changed, add --allow-writes")
	}
	if r.Timeout <= 0 {
		return nil, errors.New("--timeout must be above 0")
	}
	if r.accessKey != "" {
		r.Credentials = &acl.Credentials{AccessKey: r.accessKey, SecretKey: r.Getenv(secretKeyEnv), SecurityToken: r.Getenv(securityTokenEnv)}
		if r.Credentials.SecretKey == "" {
			return nil, errors.New("--access-key needs its secret in $" + secretKeyEnv)
		}
	}
	paths, err := captureFiles(args, stdin)
	if err != nil {
		return nil, err
	}
	result, err := replayFiles(ctx, r.Stderr, stdin, paths, r.Options)
	if result != nil {
		err = cmp.Or(err, result.WriteText(r.Stdout, &inspect.Printer{Secrets: r.secrets}, r.verbose))
	}
	return result, err
}

// replayFiles shows its progress on stderr.
func replayFiles(ctx context.Context, stderr io.Writer, stdin io.Reader, paths []string, opts replay.Options) (*replay.Result, error) {
	reader, err := capture.Open(stdin, paths...)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	doneReading := sync.OnceFunc(showProgress(stderr, "reading", reader.Progress))
	defer doneReading()
	const interval = 2 * time.Second
	next := time.Now().Add(interval)
	opts.Progress = func(done, total int) {
		if doneReading(); time.Now().After(next) {
			fmt.Fprintf(stderr, "replaying: %d of %d steps (%d%%)\n", done, total, 100*done/total)
			next = time.Now().Add(interval)
		}
	}
	result, err := replay.Run(ctx, reader.All(), opts)
	if errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	if result != nil {
		result.Notes = append(reader.Stats().Notes(), result.Notes...)
	}
	return result, err
}
