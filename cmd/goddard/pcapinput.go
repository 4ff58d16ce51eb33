package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/spf13/pflag"

	"github.com/goddard-mq/goddard/internal/launch"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/inspect"
)

// pcapInput is what decode and report share: the files, the filters and the masking.
type pcapInput struct {
	launch.Process
	inspect.Criteria
	secrets bool
	stdin   io.Reader
}

func (in *pcapInput) addFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&in.Codes, "code", nil, "only these requests, by `number` or name, or these responses, by name")
	flags.StringSliceVar(&in.Topics, "topic", nil, "only frames about these `topics`")
	flags.StringSliceVar(&in.Groups, "group", nil, "only frames about these producer or consumer `groups`")
	flags.StringSliceVar(&in.Clients, "client", nil, "only connections of clients whose id contains this `text`")
	flags.StringSliceVar(&in.Addresses, "addr", nil, "only connections with this `address` at either end: IP, IP:port, :port or CIDR")
	flags.StringVar(&in.Since, "since", "", "only from this `time`: RFC 3339, 14:05:00 in UTC, or 90s after the first packet")
	flags.StringVar(&in.Until, "until", "", "only up to this `time`")
	flags.BoolVar(&in.Errors, "errors", false, "only requests that failed or went unanswered, and connections that were refused or timed out")
	flags.DurationVar(&in.SlowerThan, "slower-than", 0, "only requests that waited longer than this `duration`, such as 200ms")
	flags.StringArrayVar(&in.Messages, "message", nil, "follow the message with this `id` or key, from its send to its acknowledgement")
	flags.BoolVar(&in.secrets, "show-secrets", false, "do not mask signatures, passwords and tokens")
}

// scan reads the files and passes on what the filters select.
func (in *pcapInput) scan(ctx context.Context, paths []string, show func(inspect.Selected) error) (inspect.Summary, error) {
	filter, err := inspect.NewFilter(in.Criteria)
	if err != nil {
		return inspect.Summary{}, err
	}
	defer inspect.TuneCollector()()
	if filter.Learns() && !slices.ContainsFunc(paths, isPipe) {
		if summary, err := in.pass(ctx, "first pass", paths, filter, func(inspect.Selected) error { return nil }); err != nil {
			return summary, err
		}
		filter.Rewind()
	}
	return in.pass(ctx, "reading", paths, filter, show)
}

func (in *pcapInput) pass(ctx context.Context, doing string, paths []string, filter *inspect.Filter, show func(inspect.Selected) error) (inspect.Summary, error) {
	reader, err := capture.Open(in.stdin, paths...)
	if err != nil {
		return inspect.Summary{}, err
	}
	defer reader.Close()
	defer showProgress(in.Stderr, doing, reader.Progress)()
	summary, err := inspect.Scan(ctx, reader, filter, show)
	if errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	return summary, err
}

// isPipe reports whether a path can be read only once.
func isPipe(path string) bool {
	info, err := os.Stat(path)
	return path == "-" || err == nil && !info.Mode().IsRegular() && !info.IsDir()
}

// showProgress writes a line every two seconds, until the result is called.
func showProgress(w io.Writer, doing string, progress func() (read, size int64)) (stop func()) {
	done := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		ticker := time.NewTicker(2 * time.Second)
		defer ticker.Stop()
		for last := int64(0); ; {
			select {
			case <-done:
				return
			case <-ticker.C:
			}
			read, size := progress()
			switch {
			case read == last: // a live pipe may be silent for hours
			case size > 0:
				fmt.Fprintf(w, "%s: %d of %d MB (%d%%)\n", doing, read/1e6, size/1e6, min(100, 100*read/size))
			default:
				fmt.Fprintf(w, "%s: %.1f MB\n", doing, float64(read)/1e6)
			}
			last = read
		}
	})
	return func() {
		close(done)
		running.Wait()
	}
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	null, _ := os.Stat(os.DevNull)
	return err == nil && info.Mode()&os.ModeCharDevice != 0 && !os.SameFile(info, null)
}

// captureFiles returns the files that the arguments name. None means a pipe on stdin.
func captureFiles(args []string, stdin io.Reader) ([]string, error) {
	if len(args) > 0 {
		return args, nil
	}
	if isTerminal(stdin) {
		return nil, errors.New("name a capture file, or pipe one in, as in: tcpdump -i any -U -w - tcp | goddard pcap decode")
	}
	return []string{"-"}, nil
}
