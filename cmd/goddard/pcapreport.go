package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/goddard-mq/goddard/internal/launch"
	"github.com/goddard-mq/goddard/internal/logging"
	"github.com/goddard-mq/goddard/internal/tools/pcap/inspect"
	"github.com/goddard-mq/goddard/internal/tools/pcap/page"
	"github.com/goddard-mq/goddard/internal/tools/pcap/replay"
)

type report struct {
	pcapInput
	output  string
	replay  bool
	options replay.Options
}

func reportCommand(process launch.Process) *cobra.Command {
	r := &report{pcapInput: pcapInput{Process: process}}
	command := &cobra.Command{
		Use:   "report [FILE...]",
		Short: "Write a capture as one HTML page",
		Long: `Write one self-contained HTML page about a capture: likely causes of trouble,
a latency plot, a sequence diagram and a searchable list of frames.
It reads the same files as decode, and takes the same filters.`,
		Example: `  goddard pcap report broker.pcap
  goddard pcap report broker.pcap --replay -o move.html`,
		RunE: func(command *cobra.Command, args []string) error {
			r.stdin = command.InOrStdin()
			return r.run(command.Context(), args)
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVarP(&r.output, "output", "o", "", "the page's `file`, or - for standard output (default: the capture's name with .html)")
	flags.BoolVar(&r.replay, "replay", false, "also replay the capture against a fresh Goddard, and show the differences")
	flags.StringVarP(&r.options.BrokerConfig, "config", "c", "", "with --replay, the brokers' config `file`")
	flags.StringVar(&r.options.NamesrvConfig, "namesrv-config", "", "with --replay, the name server's config `file`")
	flags.BoolVar(&r.options.Pace, "pace", false, "with --replay, keep the captured pace")
	r.addFlags(flags)
	return command
}

func (r *report) run(ctx context.Context, args []string) error {
	paths, err := captureFiles(args, r.stdin)
	if err != nil {
		return err
	}
	if !r.replay && (r.options.BrokerConfig+r.options.NamesrvConfig != "" || r.options.Pace) {
		return errors.New("--config, --namesrv-config and --pace have no effect without --replay")
	}
	if r.replay && slices.ContainsFunc(paths, isPipe) {
		return errors.New("--replay reads the capture twice, so it needs files and not a pipe")
	}
	title := filepath.Base(paths[0])
	if title == "-" {
		title = "capture"
	}
	output := cmp.Or(r.output, strings.TrimSuffix(strings.TrimSuffix(strings.TrimSuffix(title, ".gz"), ".pcapng"), ".pcap")+".html")
	if len(paths) > 1 {
		title += fmt.Sprintf(" and %d more", len(paths)-1)
	}
	write := func(to io.Writer) error {
		out := bufio.NewWriterSize(to, 64<<10)
		w := page.New(out, r.secrets)
		summary, err := r.scan(ctx, paths, w.Add)
		if err != nil {
			return err
		}
		var compared *page.Replay
		if r.replay {
			result, err := replayFiles(ctx, r.Stderr, nil, paths, r.options)
			if err != nil {
				return fmt.Errorf("replay: %w", err)
			}
			compared = result.Page(&inspect.Printer{Secrets: r.secrets})
		}
		summary.Print(r.Stderr)
		return cmp.Or(w.Finish(title, summary, compared), out.Flush())
	}
	if output == "-" {
		return write(r.Stdout)
	}
	if err := replacePage(output, write); err != nil {
		return err
	}
	fmt.Fprintf(r.Stderr, "\nWrote %s\n", logging.Printable(output))
	return nil
}

// replacePage puts a page at path only once it is whole. Like a capture it holds
// messages, so only its owner may read it.
func replacePage(path string, write func(io.Writer) error) error {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file: give another with -o, or - for standard output", path)
	}
	if old, err := os.Open(path); err == nil {
		start, _ := io.ReadAll(io.LimitReader(old, 9))
		_ = old.Close() // it was only read
		if len(start) > 0 && !strings.EqualFold(string(start), "<!doctype") {
			return fmt.Errorf("%s exists and is not an HTML page: give another file with -o", path)
		}
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".goddard-report-*")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, cmp.Or(errors.Unwrap(err), err))
	}
	if err = cmp.Or(write(file), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name()) // the first error says more
	}
	return err
}
