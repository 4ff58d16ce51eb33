package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/goddard-mq/goddard/internal/launch"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/convert"
	"github.com/goddard-mq/goddard/store/inspect"
)

type converter struct {
	storeTool
	convert.Options
	from           string
	peers          []string
	removeOriginal bool
}

func convertCommand(process launch.Process) *cobra.Command {
	c := &converter{storeTool: storeTool{Process: process}}
	command := withStatuses(&cobra.Command{
		Use:   "convert --from dledger [DIR]",
		Short: "Turn a DLedger member's store into an ordinary store",
		Long: `Turn the store of a DLedger group's last leader into an ordinary store, which a master
in any other mode can serve. Stop the followers and then the leader, and give the
config file that the leader ran with. The other brokers then start empty.

Queue offsets, group offsets and pending work carry over. Offset message ids change.
The original is kept in before-convert under the store's root. If a conversion is
interrupted, run it again. DIR serves only for --dry-run and --remove-original.

The exit status is 0 if it is done, 1 if the store is refused and 2 for an error.`,
		Example: `  goddard store convert --from dledger -c conf/broker.conf --peer n1=7:52011 --dry-run
  goddard store convert --from dledger -c conf/broker.conf --peer n1=7:52011
  goddard store convert --from dledger -c conf/broker.conf --remove-original`,
	}, cobra.MaximumNArgs(1), func(command *cobra.Command, args []string) error { return c.run(command.Context(), args) })
	flags := command.Flags()
	flags.StringVar(&c.from, "from", "", "the `kind` of store, which must be dledger")
	c.addFlags(command)
	flags.StringArrayVar(&c.peers, "peer", nil, "another member's `position`, as goddard store info prints it, or its store's directory; may be repeated")
	flags.BoolVar(&c.DryRun, "dry-run", false, "only say what would change")
	flags.BoolVar(&c.Force, "force", false, "convert a member that may be behind, or was not stopped cleanly")
	flags.BoolVar(&c.removeOriginal, "remove-original", false, "only delete the original that a conversion has kept")
	return command
}

func (c *converter) run(ctx context.Context, args []string) (err error) {
	switch {
	case c.from != "dledger":
		return errors.New("give --from dledger, which is the only kind of store that can be converted")
	case c.removeOriginal && (c.DryRun || c.Force || c.peers != nil):
		return errors.New("--remove-original converts nothing, so it cannot go with --dry-run, --force or --peer")
	}
	c.Store, err = c.config(args, !c.DryRun && !c.removeOriginal)
	if err != nil {
		return err
	}
	if c.removeOriginal {
		return c.remove()
	}
	if err := c.describeGroup(ctx); err != nil {
		return err
	}
	// The JSON comes at the end, and what changes must be said beforehand.
	text := c.Stdout
	if c.asJSON {
		text = c.Stderr
	}
	c.Planned = func(p *convert.Plan) { writePlan(text, p) }
	var stop func()
	c.Meter, stop = showMeter(c.Stderr)
	outcome, err := convert.Run(ctx, c.Options)
	stop()
	switch {
	case errors.Is(err, convert.ErrRefused):
		return &exitError{1, err}
	case err != nil:
		return err
	case c.asJSON:
		return writeJSON(c.Stdout, outcome)
	}
	writeConversion(c.Stdout, outcome)
	return nil
}

func (c *converter) describeGroup(ctx context.Context) error {
	if b := c.settings; b != nil {
		c.Members = b.DLedger.IDs()
		if ip, err := netip.ParseAddr(b.BrokerIP1); err == nil {
			c.Host = netip.AddrPortFrom(ip.Unmap(), uint16(b.ListenPort))
		}
	}
	for _, text := range c.peers {
		position, err := positionOf(ctx, text)
		if err != nil {
			return fmt.Errorf("--peer: %w", err)
		}
		c.Peers = append(c.Peers, position)
	}
	return nil
}

// positionOf reads a position, or a store.
func positionOf(ctx context.Context, text string) (convert.Position, error) {
	if info, err := os.Stat(text); err != nil || !info.IsDir() {
		return convert.ParsePosition(text)
	}
	s, err := inspect.Open(ctx, inspect.Sizes(store.Config{Root: text}), nil)
	if err != nil {
		return convert.Position{}, err
	}
	defer s.Close() //nolint:errcheck // only read
	return convert.PositionOf(s)
}

func (c *converter) remove() error {
	dirs, err := convert.RemoveOriginal(c.Store)
	switch {
	case err != nil:
		return err
	case c.asJSON:
		return writeJSON(c.Stdout, map[string][]string{"removed": dirs})
	}
	say(c.Stdout, "The original is deleted from %s.", strings.Join(dirs, ", "))
	return nil
}

func writePlan(w io.Writer, p *convert.Plan) {
	say(w, "%s: records %d, queues %d", p.Root, p.Records, p.Queues)
	say(w, "DLedger: %s", &p.Ledger)
	say(w, "Grounds for taking this member to be up to date: %s.", p.Grounds)
	say(w, "Queue offsets, group offsets, keys, unique ids, recall handles and pending work stay as they are.")
	say(w, "Every offset message id changes: the log at offsets %d to %d is written again from offset %d, and an old id finds nothing.",
		p.LogStart, p.LogEnd, p.NewLogStart)
	for _, need := range p.Needs {
		free := ""
		if need.Free >= 0 {
			free = fmt.Sprintf(", which has %d MB free", need.Free/1e6)
		}
		say(w, "It needs about %d MB in %s%s.", need.Bytes/1e6+1, need.Dir, free)
	}
	for _, text := range p.Warnings {
		say(w, "warning: %s", text)
	}
}

func writeConversion(w io.Writer, o *convert.Outcome) {
	switch {
	case !o.Converted:
		say(w, "Nothing was changed.")
		return
	case o.Earlier:
		say(w, "The store has been converted already.")
	default:
		say(w, "The store is converted.")
	}
	say(w, "Set enableDLegerCommitLog=false, start this broker first so that it becomes the master, and start the others with empty stores.")
	say(w, "The original stays in %s until you run this command with --remove-original.", strings.Join(o.Original, ", "))
}
