package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/launch"
	"github.com/goddard-mq/goddard/internal/logging"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/inspect"
)

func storeCommand(process launch.Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "store",
		Short: "Describe, verify, dump, repair and convert a store, Java's or Goddard's",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(infoCommand(process), verifyCommand(process), dumpCommand(process), repairCommand(process), convertCommand(process))
	return command
}

// A storeTool has what the commands share.
type storeTool struct {
	launch.Process
	file   string
	asJSON bool
	// settings are those that config has read, or nil for a bare directory.
	settings *conf.Broker
}

func (t *storeTool) addFlags(command *cobra.Command) {
	command.Flags().StringVarP(&t.file, "config", "c", "", "the broker's config `file`")
	command.Flags().BoolVar(&t.asJSON, "json", false, "print JSON")
}

// config describes the store in a directory, or else the one that mqbroker would open.
// Mistakes in the settings stop only a tool that writes.
func (t *storeTool) config(args []string, writes bool) (store.Config, error) {
	if len(args) > 0 && t.file != "" {
		return store.Config{}, errors.New("give -c or a path, not both")
	}
	if len(args) > 0 && writes {
		return store.Config{}, errors.New("a directory does not tell the delay levels or the shape of the key index, so a command that writes needs -c with the broker's config file")
	}
	if len(args) > 0 {
		return inspect.Sizes(store.Config{Root: args[0]}), nil
	}
	review := conf.ReviewBroker(conf.Sources{File: t.file, Getenv: t.Getenv})
	err := errors.Join(errors.Join(review.Errors...), review.CheckJavaStore(review.Broker, store.LastOpenedByGoddard))
	if err != nil && !writes && review.Unreadable() == nil {
		for line := range strings.Lines(err.Error()) {
			say(t.Stderr, "warning: %s", strings.TrimSpace(line))
		}
		err = nil
	}
	t.settings = review.Broker
	return review.Broker.StoreConfig(), err
}

func (t *storeTool) verify(ctx context.Context, cfg store.Config) (*inspect.Report, error) {
	meter, stop := showMeter(t.Stderr)
	defer stop()
	s, err := inspect.Open(ctx, cfg, meter)
	if err != nil {
		return nil, err
	}
	defer s.Close() //nolint:errcheck // only read
	return s.Verify()
}

func verifyCommand(process launch.Process) *cobra.Command {
	t := &storeTool{Process: process}
	command := withStatuses(&cobra.Command{
		Use:   "verify [DIR]",
		Short: "Read the whole store, and report any damage",
		Long: `Read every record of the log, and check the queues, the key index and the JSON
files. It only reads, so a broker may be running.

The exit status is 0 for a sound store, 1 for a damaged one and 2 for an error.`,
		Example: "  goddard store verify -c conf/broker.conf",
	}, cobra.MaximumNArgs(1), func(command *cobra.Command, args []string) error {
		cfg, err := t.config(args, false)
		if err != nil {
			return err
		}
		report, err := t.verify(command.Context(), cfg)
		switch {
		case err != nil:
		case t.asJSON:
			err = writeJSON(t.Stdout, report)
		default:
			writeReport(t.Stdout, report)
			writeRemedies(t.Stdout, report)
		}
		if err == nil && report.Damaged() {
			return errFound
		}
		return err
	})
	t.addFlags(command)
	return command
}

func say(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, logging.Printable(fmt.Sprintf(format, args...)))
}

func writeReport(w io.Writer, r *inspect.Report) {
	say(w, "%s: %s; log offsets %d to %d; records %d, queues %d, index files %d", r.Root, r.State, r.LogStart, r.LogEnd, r.Records, r.Queues, r.IndexFiles)
	if r.Ledger != nil {
		say(w, "DLedger: %s", r.Ledger)
	}
	for _, p := range r.Problems {
		level := "damage"
		if p.Remedy == "" {
			level = "warning"
		}
		say(w, "%s: %s", level, strings.TrimPrefix(p.File+": "+p.Text, ": "))
	}
	if r.Unlisted > 0 {
		say(w, "and %d more problems", r.Unlisted)
	}
	unlisted := r.LostMessages
	for _, l := range r.Lost {
		say(w, "lost: topic %s, queue %d, offsets %d to %d", l.Topic, l.Queue, l.From, l.To-1)
		unlisted -= l.To - l.From
	}
	if unlisted > 0 {
		say(w, "lost: %d more messages", unlisted)
	}
}

func writeRemedies(w io.Writer, r *inspect.Report) {
	switch {
	case !r.Damaged():
		say(w, "No damage was found.")
	case r.Ledger != nil && (len(r.Gaps) > 0 || r.Needs(inspect.Cut)):
		say(w, "Stop this member. Copy the damaged files from another member, or start it with an empty store and let the leader refill it.")
		if r.Needs(inspect.Cut) && !r.Needs(inspect.ByHand) {
			say(w, "Or keep the entries before the damage, so that the leader sends only the rest:")
			say(w, "  goddard store repair --cut")
		}
	case len(r.Gaps) > 0:
		say(w, "Restore the damaged segments from a replica or a backup. Without one, stop the broker and choose:")
		say(w, "  goddard store repair --patch  keeps every whole record in service, and puts marked stand-ins in the place of %d lost messages", r.LostMessages)
		say(w, "  goddard store repair --cut    ends the log at offset %d, and moves the %d whole records after that aside", r.Gaps[0].From, r.RecordsAfterDamage)
	case r.Needs(inspect.Cut) || r.Needs(inspect.Patch):
		say(w, "Restore the end of the log from a replica or a backup. Without one, stop the broker and accept the loss:")
		say(w, "  goddard store repair --cut")
	case r.Needs(inspect.Rebuild):
		say(w, "The log is whole, so no message is lost. Stop the broker and run:")
		say(w, "  goddard store repair --rebuild")
	}
}

type repairer struct {
	storeTool
	rebuild, patch, cut bool
}

func repairCommand(process launch.Process) *cobra.Command {
	r := &repairer{storeTool: storeTool{Process: process}}
	command := withStatuses(&cobra.Command{
		Use:   "repair [DIR]",
		Short: "Repair a damaged store, and keep what is taken out of it",
		Long: `Verify a store and repair it. With none of --rebuild, --patch and --cut, it only says
what each would do. The broker must be stopped. Every byte of the log that is
changed is first kept in goddard/repair-N under the store's root. A DLedger
member's ledger can be cut, and cannot be patched. DIR serves only without those flags.

The exit status is 0 if the store is sound now, 1 if it is not and 2 for an error.`,
		Example: "  goddard store repair -c conf/broker.conf --patch",
	}, cobra.MaximumNArgs(1), func(command *cobra.Command, args []string) error { return r.run(command.Context(), args) })
	r.addFlags(command)
	command.Flags().BoolVar(&r.rebuild, "rebuild", false, "derive the queues, and a damaged key index, from the log again")
	command.Flags().BoolVar(&r.patch, "patch", false, "put marked stand-ins in the place of damaged records, and keep the rest")
	command.Flags().BoolVar(&r.cut, "cut", false, "end the log at its first damage, and move all that follows aside")
	return command
}

func (r *repairer) run(ctx context.Context, args []string) error {
	var remedy inspect.Remedy
	for option, chosen := range map[inspect.Remedy]bool{inspect.Rebuild: r.rebuild, inspect.Patch: r.patch, inspect.Cut: r.cut} {
		if chosen && remedy != "" {
			return errors.New("choose one of --rebuild, --patch and --cut")
		} else if chosen {
			remedy = option
		}
	}
	cfg, err := r.config(args, remedy != "")
	if err != nil {
		return err
	}
	outcome := &inspect.Outcome{Actions: []string{}}
	if remedy == "" {
		outcome.Found, err = r.verify(ctx, cfg)
	} else {
		meter, stop := showMeter(r.Stderr)
		outcome, err = inspect.Repair(ctx, cfg, remedy, meter)
		stop()
	}
	if outcome == nil || outcome.Found == nil {
		return err
	}
	if r.asJSON {
		err = errors.Join(err, writeJSON(r.Stdout, outcome))
	} else {
		r.write(outcome, err)
	}
	switch found := outcome.Found; {
	case errors.Is(err, inspect.ErrWrongRemedy):
		return &exitError{1, err}
	case err == nil && (found.Needs(inspect.ByHand) || (remedy == "" && found.Damaged())):
		return errFound
	}
	return err
}

func (r *repairer) write(outcome *inspect.Outcome, err error) {
	writeReport(r.Stdout, outcome.Found)
	for _, action := range outcome.Actions {
		say(r.Stdout, "done: %s", action)
	}
	switch {
	case outcome.Kept != "":
		say(r.Stdout, "The report, and all that was taken out of the log, are in %s.", outcome.Kept)
		if found := outcome.Found; err == nil && len(outcome.CutFiles) > 0 && found.RecordsAfterDamage > 0 {
			say(r.Stdout, "The %d messages after log offset %d are no longer served. This prints them:", found.RecordsAfterDamage, found.Gaps[0].From)
			say(r.Stdout, "  %s", store.DumpCommand(outcome.CutFiles...))
		}
	case err == nil:
		writeRemedies(r.Stdout, outcome.Found)
		say(r.Stdout, "Nothing was changed.")
	}
}
