package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/goddard-mq/goddard/internal/inflate"
	"github.com/goddard-mq/goddard/internal/launch"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/inspect"
)

var errEnough = errors.New("enough records")

type dumper struct {
	storeTool
	topics         []string
	queue          int32
	key            string
	from, to       int64
	since, until   time.Time
	limit          int64
	bodies, queues bool

	// entry is that of the record at hand, or nil unless it is read from a ledger.
	entry *dumpedEntry

	out      *bufio.Writer
	inflater inflate.Inflater
	printed  int64
	damaged  bool
}

func dumpCommand(process launch.Process) *cobra.Command {
	d := &dumper{storeTool: storeTool{Process: process}}
	command := withStatuses(&cobra.Command{
		Use:   "dump [DIR | FILE...]",
		Short: "Print the records of a store, or of files",
		Long: `Print the records of a store in the order of its log. A FILE is a segment, or holds
what was cut from the log by a failover, a recovery or a repair. It only reads, so a
broker may be running.

The exit status is 0, or 1 if damage was passed over, and 2 for an error.`,
		Example: `  goddard store dump -c conf/broker.conf --topic orders --key order-4 --body
  goddard store dump ~/store/goddard/cut-* --json`,
	}, cobra.ArbitraryArgs, func(command *cobra.Command, args []string) error { return d.run(command.Context(), args) })
	d.addFlags(command)
	flags, formats := command.Flags(), []string{time.RFC3339Nano}
	flags.StringSliceVarP(&d.topics, "topic", "t", nil, "only records of this `topic`, or that wait to go there; may be repeated")
	flags.Int32VarP(&d.queue, "queue", "q", -1, "only records of the queue with this `id`")
	flags.StringVarP(&d.key, "key", "k", "", "only records with this `key`, unique id or offset id")
	flags.Int64Var(&d.from, "from", 0, "begin at this log `offset`")
	flags.Int64Var(&d.to, "to", 0, "stop before this log `offset`")
	flags.TimeVar(&d.since, "since", time.Time{}, formats, "only records stored at or after this RFC 3339 `time`")
	flags.TimeVar(&d.until, "until", time.Time{}, formats, "only records stored before this `time`")
	flags.Int64Var(&d.limit, "limit", 0, "stop after this `number` of records")
	flags.BoolVar(&d.bodies, "body", false, "print bodies too, which JSON always has")
	flags.BoolVar(&d.queues, "queues", false, "print each queue's offsets, and no records")
	return command
}

func (d *dumper) run(ctx context.Context, args []string) error {
	if min(d.from, d.to, d.limit) < 0 {
		return errors.New("--from, --to and --limit cannot be negative")
	}
	cfg, err := d.config(args, false)
	if err != nil {
		return err
	}
	d.out = bufio.NewWriter(d.Stdout)
	if info, statErr := os.Stat(cfg.Root); len(args) > 1 || len(args) == 1 && statErr == nil && !info.IsDir() {
		err = d.dumpFiles(ctx, args)
	} else {
		err = d.dumpStore(ctx, cfg)
	}
	if errors.Is(err, errEnough) {
		err = nil
	}
	if flushErr := d.out.Flush(); err == nil {
		err = flushErr
	}
	if errors.Is(err, syscall.EPIPE) {
		return nil // as after "| head"
	}
	if err == nil && d.damaged {
		return errFound
	}
	return err
}

func (d *dumper) dumpFiles(ctx context.Context, paths []string) error {
	if d.queues {
		return errors.New("--queues needs a store, not a file")
	}
	for _, path := range paths {
		// --to ends only one file, since the next may begin at a lower offset.
		err := d.dumpFile(ctx, path)
		if err != nil && (!errors.Is(err, errEnough) || d.limit > 0 && d.printed == d.limit) {
			return err
		}
	}
	return nil
}

func (d *dumper) dumpFile(ctx context.Context, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close() //nolint:errcheck // only read
	found := false
	err = inspect.Records(f, func(v message.View) error {
		found = true
		return errors.Join(ctx.Err(), d.print(v))
	})
	if err == nil && !found {
		say(d.Stderr, "%s holds no whole record", path)
	}
	return err
}

func (d *dumper) dumpStore(ctx context.Context, cfg store.Config) error {
	meter, stop := showMeter(d.Stderr)
	defer stop()
	s, err := inspect.Open(ctx, cfg, meter)
	if err != nil {
		return err
	}
	defer s.Close() //nolint:errcheck // only read
	if d.queues {
		return d.printQueues(s)
	}
	_, err = s.Walk(d.from, func(v message.View) error {
		if e := s.Entry(); e != nil {
			d.entry = &dumpedEntry{e.Index(), e.Term(), s.Ledger != nil && e.Index() <= s.Ledger.Committed}
		}
		return d.print(v)
	}, func(g inspect.Gap) error {
		if d.to > 0 && g.From >= d.to {
			return errEnough
		}
		d.damaged = true
		say(d.Stderr, "damage: %s", g)
		return nil
	})
	return err
}

func (d *dumper) printQueues(s *inspect.Store) error {
	contents, err := s.Contents(func(string) bool { return false })
	if err != nil {
		return err
	}
	for _, q := range contents.Queues() {
		switch {
		case (d.topics != nil && !slices.Contains(d.topics, q.Topic)) || (d.queue >= 0 && d.queue != q.ID):
		case d.asJSON:
			if err := json.NewEncoder(d.out).Encode(q); err != nil {
				return err
			}
		default:
			say(d.out, "%s queue=%d minOffset=%d maxOffset=%d", q.Topic, q.ID, q.Min, q.Max)
		}
	}
	return nil
}

func (d *dumper) wants(v message.View) bool {
	p, stored := v.Properties(), time.UnixMilli(v.StoreTime())
	switch {
	case v.LogOffset() < d.from, d.queue >= 0 && v.Queue() != d.queue,
		!d.since.IsZero() && stored.Before(d.since), !d.until.IsZero() && !stored.Before(d.until),
		d.topics != nil && !slices.Contains(d.topics, string(v.Topic())) && !slices.Contains(d.topics, string(p.Get(message.PropRealTopic))):
		return false
	case d.key == "" || d.key == string(p.Get(message.PropUniqKey)):
		return true
	}
	return slices.Contains(strings.Split(string(p.Get(message.PropKeys)), " "), d.key) || strings.EqualFold(d.key, offsetID(v))
}

func offsetID(v message.View) string {
	return message.OffsetID{Host: v.StoreHost(), LogOffset: v.LogOffset()}.String()
}

// A dumped is a record in JSON. Its times are Unix milliseconds, as they are stored.
type dumped struct {
	LogOffset      int64             `json:"logOffset"`
	Size           int               `json:"size"`
	OffsetID       string            `json:"offsetId"`
	Topic          string            `json:"topic"`
	Queue          int32             `json:"queue"`
	QueueOffset    int64             `json:"queueOffset"`
	Flag           int32             `json:"flag"`
	SysFlag        message.SysFlag   `json:"sysFlag"`
	BornTime       int64             `json:"bornTime"`
	BornHost       string            `json:"bornHost"`
	StoreTime      int64             `json:"storeTime"`
	StoreHost      string            `json:"storeHost"`
	ReconsumeTimes int32             `json:"reconsumeTimes"`
	PreparedOffset int64             `json:"preparedOffset"`
	Properties     map[string]string `json:"properties"`
	// Compression is set if the body is still compressed, as it could not be inflated.
	Compression string `json:"compression,omitempty"`
	BodyFormat  string `json:"bodyFormat"`
	Body        any    `json:"body"`

	Entry *dumpedEntry `json:"entry,omitempty"`
}

// A dumpedEntry is a record's place in a DLedger ledger.
type dumpedEntry struct {
	Index     int64 `json:"index"`
	Term      int64 `json:"term"`
	Committed bool  `json:"committed"`
}

func (d *dumper) print(v message.View) (err error) {
	switch {
	case d.to > 0 && v.LogOffset() >= d.to:
		return errEnough
	case !d.wants(v):
		return nil
	case d.asJSON:
		err = json.NewEncoder(d.out).Encode(d.describe(v))
	default:
		err = d.printLine(v)
	}
	if d.printed++; err == nil && d.printed == d.limit {
		return errEnough
	}
	return err
}

// bodyOf returns a body as its producer wrote it, or else as it is, with the name of its codec.
func (d *dumper) bodyOf(v message.View) (body []byte, codec string) {
	const most = 64 << 20
	if codec = inflate.Codec(v.SysFlag()); codec != "" {
		if plain, err := d.inflater.Inflate(codec, v.Body(), most); err == nil {
			return plain, ""
		}
	}
	return v.Body(), codec
}

func (d *dumper) describe(v message.View) dumped {
	r := v.Record()
	body, compression := d.bodyOf(v)
	out := dumped{
		r.LogOffset, len(v), offsetID(v), r.Topic, r.Queue, r.QueueOffset, r.Flag, r.SysFlag, r.BornTime, r.BornHost.String(),
		r.StoreTime, r.StoreHost.String(), r.ReconsumeTimes, r.PreparedOffset, map[string]string{}, compression, "base64", body, d.entry,
	}
	if utf8.Valid(body) && !bytes.Contains(body, []byte{0}) {
		out.BodyFormat, out.Body = "text", string(body)
	}
	for name, value := range r.Properties.All() {
		out.Properties[string(name)] = string(value)
	}
	return out
}

func (d *dumper) printLine(v message.View) error {
	var line strings.Builder
	fmt.Fprintf(&line, "%d %s %s queue=%d offset=%d bytes=%d", v.LogOffset(), time.UnixMilli(v.StoreTime()).UTC().Format("2006-01-02T15:04:05.000Z"),
		v.Topic(), v.Queue(), v.QueueOffset(), len(v.Body()))
	if d.entry != nil {
		fmt.Fprintf(&line, " entry=%d term=%d", d.entry.Index, d.entry.Term)
	}
	for name, value := range v.Properties().All() {
		if bytes.ContainsAny(value, ` "`) {
			value = fmt.Appendf(nil, "%q", value)
		}
		fmt.Fprintf(&line, " %s=%s", name, value)
	}
	if d.bodies {
		body, _ := d.bodyOf(v)
		fmt.Fprintf(&line, " body=%q", body)
	}
	say(d.out, "%s", line.String())
	_, err := io.WriteString(d.out, "") // which returns an earlier failure
	return err
}
