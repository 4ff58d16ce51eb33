package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/goddard-mq/goddard/internal/launch"
	"github.com/goddard-mq/goddard/internal/logging"
	"github.com/goddard-mq/goddard/internal/tools/load"
	"github.com/goddard-mq/goddard/protocol"
)

type bench struct {
	launch.Process
	load.Options
	codec    string
	warmup   time.Duration
	readBack bool
	json     bool
}

func benchCommand(process launch.Process) *cobra.Command {
	b := &bench{Process: process, Options: load.BaseCase()}
	command := &cobra.Command{
		Use:   "bench",
		Short: "Measure the send rate and latency of any RocketMQ-compatible server",
		Long: `Send messages as the Java producer does, and report the rate and latency of
those that were acknowledged. The topic is created if need be, and the messages
stay on the server: a fast one stores several gigabytes in ten seconds.`,
		Example: `  goddard bench --count 1000000 --read-back
  goddard bench -n 127.0.0.1:9876 --rate 20000 --duration 30s --json`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if command.Flags().Changed("count") && !command.Flags().Changed("duration") {
				b.Duration = 0
			}
			return b.run(command.Context())
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVarP(&b.NameServer, "namesrv", "n", "", "name server `address` (default $NAMESRV_ADDR, else 127.0.0.1:9876)")
	flags.StringVarP(&b.Broker, "broker", "b", "", "send to the broker at this `address`, with no name server")
	flags.StringVarP(&b.Topic, "topic", "t", b.Topic, "topic to send to")
	flags.IntVar(&b.Size, "size", b.Size, "bytes in a message's body")
	flags.IntVar(&b.Batch, "batch", b.Batch, "messages in a request")
	flags.IntVar(&b.Queues, "queues", b.Queues, "queues on each broker; more than 65536 are spread over several topics")
	flags.IntVar(&b.Connections, "connections", b.Connections, "connections to each broker")
	flags.IntVar(&b.InFlight, "in-flight", b.InFlight, "unanswered requests on each connection")
	flags.StringVar(&b.codec, "codec", "json", "header codec: json or rocketmq")
	flags.DurationVar(&b.Duration, "duration", b.Duration, "how long to send")
	flags.Int64Var(&b.Count, "count", 0, "stop after this many messages")
	flags.Float64Var(&b.Rate, "rate", 0, "send this many messages a second, and measure latency from when each was due")
	flags.DurationVar(&b.warmup, "warmup", 0, "send for this long first, without measuring")
	flags.DurationVar(&b.Timeout, "timeout", b.Timeout, "give up on a server that leaves a request unanswered for this long")
	flags.BoolVar(&b.readBack, "read-back", false, "check that every acknowledged message is stored at its offset")
	flags.BoolVar(&b.json, "json", false, "print the result as JSON")
	command.MarkFlagsMutuallyExclusive("namesrv", "broker")
	return command
}

func (b *bench) run(ctx context.Context) error {
	b.NameServer = cmp.Or(b.NameServer, b.Getenv("NAMESRV_ADDR"), "127.0.0.1:9876")
	switch strings.ToLower(b.codec) {
	case "json":
	case "rocketmq":
		b.Codec = protocol.Binary
	default:
		return fmt.Errorf("codec is %q: expected json or rocketmq", b.codec)
	}
	if err := b.Check(); err != nil {
		return err
	}
	if b.warmup != 0 {
		o := b.Options
		o.Duration, o.Count, o.Progress = b.warmup, 0, b.progress("warming up")
		if _, err := load.Run(ctx, o); err != nil {
			return fmt.Errorf("warm up: %w", err)
		}
	}
	b.Progress = b.progress("sending")
	result, err := load.Run(ctx, b.Options)
	if result == nil {
		return err
	}
	verified := false
	if b.readBack && err == nil {
		fmt.Fprintln(b.Stderr, "reading back")
		err = result.ReadBack(ctx)
		verified = err == nil
	}
	if !b.json {
		b.print(b.Stdout, result, verified)
		return err
	}
	out := json.NewEncoder(b.Stdout)
	out.SetIndent("", "  ")
	return errors.Join(err, out.Encode(struct {
		*load.Result
		ReadBack bool `json:"readBack"`
	}{result, verified}))
}

// progress returns a function that reports on standard error every few seconds.
func (b *bench) progress(phase string) func(int64) {
	last, before := time.Now(), int64(0)
	return func(acknowledged int64) {
		if elapsed := time.Since(last); elapsed >= 2*time.Second {
			fmt.Fprintf(b.Stderr, "%s: %d acknowledged, %.0f a second\n", phase, acknowledged, float64(acknowledged-before)/elapsed.Seconds())
			last, before = time.Now(), acknowledged
		}
	}
}

func (b *bench) print(w io.Writer, r *load.Result, verified bool) {
	line := func(label, format string, args ...any) {
		fmt.Fprintf(w, "%-14s%s\n", label, logging.Printable(fmt.Sprintf(format, args...)))
	}
	ms := func(microseconds int64) string { return fmt.Sprintf("%.3f", float64(microseconds)/1000) }
	line("brokers", "%s", strings.Join(r.Brokers, " "))
	line("workload", "%d bytes, batch %d, %d queues, %d connections x %d in flight, %s headers",
		b.Size, b.Batch, b.Queues, b.Connections, b.InFlight, b.Codec)
	line("acknowledged", "%d messages in %.2f s", r.Acknowledged, r.Seconds)
	line("rate", "%.0f a second, %.1f MiB/s of bodies", r.Rate, r.Rate*float64(b.Size)/(1<<20))
	if b.Rate > 0 {
		line("asked for", "%g a second; latency counts from when a send was due", b.Rate)
	}
	l := r.Latency
	line("latency, ms", "p50 %s  p90 %s  p99 %s  p99.9 %s  max %s", ms(l.P50), ms(l.P90), ms(l.P99), ms(l.P999), ms(l.Max))
	for _, refusal := range r.Refusals {
		line("refused", "%d with %s", refusal.Count, refusal)
	}
	if r.Unanswered > 0 {
		line("unanswered", "%d", r.Unanswered)
	}
	if verified {
		line("read back", "all %d, each at its offset", r.Acknowledged)
	}
}
