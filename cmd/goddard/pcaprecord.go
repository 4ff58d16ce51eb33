package main

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/goddard-mq/goddard/internal/launch"
	"github.com/goddard-mq/goddard/internal/logging"
	"github.com/goddard-mq/goddard/internal/tools/pcap/record"
)

type recorder struct {
	launch.Process
	device, nameServers, listen string
	ports                       []int
	duration                    time.Duration
}

func recordCommand(process launch.Process) *cobra.Command {
	r := &recorder{Process: process}
	command := &cobra.Command{
		Use:   "record FILE",
		Short: "Record RocketMQ traffic to a pcap file",
		Long: `Record traffic to a new pcap file until Ctrl-C. A name that ends in .gz is
compressed, and "-" is standard output.

By default it captures packets, which takes Linux and root or CAP_NET_RAW. With
--relay it needs neither: clients are given the relay as their name server, and
it rewrites routes so that their traffic to brokers passes through it too.`,
		Example: `  sudo goddard pcap record broker.pcap --duration 1m
  goddard pcap record client.pcap --relay 127.0.0.1:9876 --listen 127.0.0.1:19876`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if command.Flags().Changed("listen") && r.nameServers == "" {
				return errors.New("--listen is for the relay: name its name server with --relay")
			}
			return r.run(command.Context(), args[0])
		},
	}
	var usual []int
	for _, port := range record.DefaultPorts() {
		usual = append(usual, int(port))
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVarP(&r.device, "interface", "i", "any", "capture on this `interface`")
	flags.IntSliceVarP(&r.ports, "port", "p", usual, "capture these `ports`; 0 for all TCP")
	flags.StringVar(&r.nameServers, "relay", "", "relay to the name server at this `address`, or several separated by ';'")
	flags.StringVar(&r.listen, "listen", "127.0.0.1:19876", "the relay's `address`; further name servers and brokers take free ports on its host")
	flags.DurationVar(&r.duration, "duration", 0, "stop after this long")
	command.MarkFlagsMutuallyExclusive("relay", "interface")
	command.MarkFlagsMutuallyExclusive("relay", "port")
	return command
}

func (r *recorder) run(ctx context.Context, path string) error {
	out, err := r.create(path)
	if err != nil {
		return err
	}
	file, start := record.NewFile(out.to), r.startLive
	if r.nameServers != "" {
		start = r.startRelay
	}
	stop, err := start(file)
	if err != nil {
		return errors.Join(err, out.discard())
	}
	if r.duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, r.duration)
		defer cancel()
	}
	// Whoever reads the file or the pipe meanwhile sees whole packets, and soon.
	for tick := time.Tick(200 * time.Millisecond); err == nil && ctx.Err() == nil; {
		select {
		case <-tick:
			file.Between(func() { err = out.flush() })
		case <-file.Failed():
			err = file.Err()
		case <-ctx.Done():
		}
	}
	stopErr := stop()
	if err := cmp.Or(err, stopErr, file.Err(), out.close()); err != nil {
		return err
	}
	fmt.Fprintf(r.Stderr, "Wrote %d packets to %s\n", file.Packets(), logging.Printable(path))
	return nil
}

func (r *recorder) startLive(file *record.File) (stop func() error, err error) {
	var ports []uint16
	for _, port := range r.ports {
		if port < 0 || port > math.MaxUint16 {
			return nil, fmt.Errorf("--port %d: expected 0 to 65535", port)
		}
		ports = append(ports, uint16(port))
	}
	what := fmt.Sprint("ports ", strings.Trim(fmt.Sprint(ports), "[]"))
	if slices.Contains(ports, 0) {
		ports, what = nil, "all TCP"
	}
	stopLive, err := record.Live(file, r.device, ports)
	if err != nil {
		return nil, err
	}
	fmt.Fprintf(r.Stderr, "Recording %s on %s. Ctrl-C stops it.\n", what, logging.Printable(r.device))
	return func() error {
		dropped, err := stopLive()
		if dropped > 0 {
			fmt.Fprintf(r.Stderr, "The kernel dropped %d packets: write to a faster disk, or capture fewer ports.\n", dropped)
		}
		return err
	}, nil
}

func (r *recorder) startRelay(file *record.File) (stop func() error, err error) {
	host, portText, err := net.SplitHostPort(r.listen)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil {
		return nil, fmt.Errorf("--listen %q: expected host:port", r.listen)
	}
	log, err := r.Logger()
	if err != nil {
		return nil, err
	}
	relay := record.NewRelay(file, host, log)
	var addrs []string
	for nameServer := range strings.SplitSeq(strings.Trim(r.nameServers, "; "), ";") {
		addr, err := relay.NameServer(int(port), strings.TrimSpace(nameServer))
		if err != nil {
			relay.Close()
			return nil, err
		}
		addrs, port = append(addrs, addr), 0
	}
	fmt.Fprintf(r.Stderr, "Recording. Ctrl-C stops it. Give clients this name server: %s\n", strings.Join(addrs, ";"))
	return func() error { relay.Close(); return nil }, nil
}

// A recording is a capture's way to its file.
type recording struct {
	to     io.Writer
	buffer *bufio.Writer
	packer *gzip.Writer // nil unless it is compressed
	file   *os.File     // nil for standard output
}

// create never replaces a file. A capture holds messages, so only its owner may read it.
func (r *recorder) create(path string) (out *recording, err error) {
	out = &recording{buffer: bufio.NewWriterSize(r.Stdout, 256<<10)}
	if path == "-" && isTerminal(r.Stdout) {
		return nil, errors.New("a capture is not text: name a file, or pipe it on")
	} else if path != "-" {
		if out.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
			return nil, err
		}
		out.buffer.Reset(out.file)
	}
	if out.to = out.buffer; strings.HasSuffix(path, ".gz") {
		out.packer, _ = gzip.NewWriterLevel(out.buffer, gzip.BestSpeed)
		out.to = out.packer
	}
	return out, nil
}

func (o *recording) flush() error {
	if o.packer != nil {
		return nil // It is whole only at its end.
	}
	return o.buffer.Flush()
}

func (o *recording) close() (err error) {
	if o.packer != nil {
		err = o.packer.Close()
	}
	if err = cmp.Or(err, o.buffer.Flush()); o.file != nil {
		err = cmp.Or(err, o.file.Close())
	}
	return err
}

func (o *recording) discard() error {
	if o.file == nil {
		return nil
	}
	return errors.Join(o.file.Close(), os.Remove(o.file.Name()))
}
