package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/goddard-mq/goddard/internal/launch"
	"github.com/goddard-mq/goddard/internal/tools/pcap/inspect"
)

type decode struct {
	pcapInput
	json, verbose, summaryOnly bool
}

func decodeCommand(process launch.Process) *cobra.Command {
	d := &decode{pcapInput: pcapInput{Process: process}}
	command := &cobra.Command{
		Use:   "decode [FILE...]",
		Short: "Print the RocketMQ traffic in a capture as a timeline",
		Long: `Print the RocketMQ traffic in pcap or pcapng files, gzipped or not, as one
timeline. "-" or no file reads standard input. A summary follows on standard error,
and ends with the likely causes of any trouble.

Each line has the time in UTC, the frame's #number, its connection, and > for
what the client sent or < for what the server sent.`,
		Example: `  goddard pcap decode broker.pcap --errors
  goddard pcap decode broker.pcap --message order-1042
  goddard pcap decode --json rotated-*.pcap.gz | jq 'select(.latencyMs > 100)'
  tcpdump -i any -U -w - tcp | goddard pcap decode --topic orders`,
		RunE: func(command *cobra.Command, args []string) error {
			return d.run(command.Context(), args, command.InOrStdin())
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.BoolVar(&d.json, "json", false, "print one JSON object for each frame")
	flags.BoolVarP(&d.verbose, "verbose", "v", false, "print every field of each frame, and its opened body")
	flags.BoolVar(&d.summaryOnly, "summary", false, "print only the summary")
	d.addFlags(flags)
	command.MarkFlagsMutuallyExclusive("json", "verbose", "summary")
	return command
}

func (d *decode) run(ctx context.Context, args []string, stdin io.Reader) error {
	paths, err := captureFiles(args, stdin)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(d.Stdout, 64<<10)
	d.stdin = flushFirst{stdin, out}
	format := inspect.Lines
	if d.json {
		format = inspect.JSON
	} else if d.verbose {
		format = inspect.Detailed
	}
	timeline := (&inspect.Printer{Secrets: d.secrets}).Timeline(out, format)
	show := timeline
	if d.summaryOnly {
		show = func(inspect.Selected) error { return nil }
	} else if isTerminal(d.Stdout) {
		// Whole lines at once, so that a line of progress never lands inside one.
		show = func(s inspect.Selected) error { return cmp.Or(timeline(s), out.Flush()) }
	}
	summary, err := d.scan(ctx, paths, show)
	if err = cmp.Or(err, out.Flush()); errors.Is(err, syscall.EPIPE) {
		return nil // as after "| head"
	}
	if summary.Frames > 0 || len(summary.Causes) > 0 {
		summary.Print(d.Stderr)
	}
	return err
}

// flushFirst empties the output before it waits for input, so that a live
// capture shows each frame as it comes.
type flushFirst struct {
	io.Reader
	out *bufio.Writer
}

func (f flushFirst) Read(p []byte) (int, error) {
	if err := f.out.Flush(); err != nil {
		return 0, err
	}
	return f.Reader.Read(p)
}
