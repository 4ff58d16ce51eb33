package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/goddard-mq/goddard/internal/launch"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/convert"
	"github.com/goddard-mq/goddard/store/inspect"
)

type storeInfo struct {
	Root     string             `json:"root"`
	State    string             `json:"state"`
	ServedBy string             `json:"servedBy"`
	LogEnd   int64              `json:"logEnd"`
	Ledger   *store.LedgerState `json:"ledger,omitempty"`
	// Position is what another member's conversion takes as --peer.
	Position string `json:"position,omitempty"`
}

func infoCommand(process launch.Process) *cobra.Command {
	t := &storeTool{Process: process}
	command := withStatuses(&cobra.Command{
		Use:   "info [DIR]",
		Short: "Say where a store's log ends, and where a DLedger member stands",
		Long: `Say who served a store last and where its log ends. For a DLedger member, add its
term, its vote and its entries. It reads only what a start would, so a broker may be
running.

The exit status is 0, or 2 for an error and for a store that a broker would refuse.`,
		Example: "  goddard store info -c conf/broker.conf",
	}, cobra.MaximumNArgs(1), func(command *cobra.Command, args []string) error { return t.info(command.Context(), args) })
	t.addFlags(command)
	return command
}

func (t *storeTool) info(ctx context.Context, args []string) error {
	cfg, err := t.config(args, false)
	if err != nil {
		return err
	}
	meter, stop := showMeter(t.Stderr)
	s, err := inspect.Open(ctx, cfg, meter)
	stop()
	if err != nil {
		return err
	}
	defer s.Close() //nolint:errcheck // only read
	if !s.Exists || s.StartError() != nil {
		return cmp.Or(s.StartError(), fmt.Errorf("there is no store at %s", cfg.Root))
	}
	info := storeInfo{Root: cfg.Root, State: s.State(), ServedBy: s.ServedBy(), LogEnd: s.End, Ledger: s.Ledger}
	position, unsure := convert.PositionOf(s)
	if unsure == nil {
		info.Position = position.String()
	}
	if t.asJSON {
		return writeJSON(t.Stdout, info)
	}
	say(t.Stdout, "%s: %s, last opened by %s; the log ends at offset %d", info.Root, info.State, info.ServedBy, info.LogEnd)
	if s.Ledger != nil {
		say(t.Stdout, "DLedger: %s", s.Ledger)
		say(t.Stdout, "position: %s", cmp.Or(info.Position, fmt.Sprint("none, since ", unsure)))
	}
	return nil
}
