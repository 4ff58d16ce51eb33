package cli

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/spf13/cobra"

	"github.com/goddard-mq/goddard/internal/tools/admin"
)

func (s *session) clusterCommand() *cobra.Command {
	return s.command("cluster", "Show each broker, its traffic and its disk, and the state of DLedger groups", 0, 0, func(ctx context.Context, c *admin.Client, _ []string) error {
		statuses, err := c.Status(ctx)
		return show(s, statuses, err, func(p *page) {
			p.table("CLUSTER,BROKER,ID,ADDRESS,STATE,VERSION,IN/S,OUT/S,DISK,STARTED", rowsOf(statuses, brokerRow))
			members := slices.DeleteFunc(slices.Clone(statuses), func(b admin.Status) bool { return b.DLedger == nil })
			if len(members) > 0 {
				p.table("BROKER,MEMBER,DLEDGER-ADDRESS,ROLE,TERM,LEADER,LAG-ENTRIES,LAG-BYTES", rowsOf(members, memberRow))
			}
		})
	})
}

func brokerRow(b admin.Status) []any {
	if b.Error != "" {
		return []any{b.Cluster, b.Name, b.ID, b.Addr, "failed", "", "", "", "", ""}
	}
	return []any{b.Cluster, b.Name, b.ID, b.Addr, "up", b.Version, b.InPerSecond, b.OutPerSecond, fmt.Sprintf("%.0f%%", 100*b.DiskUsed), b.Started}
}

func memberRow(b admin.Status) []any {
	m, role := b.DLedger, b.DLedger.Role
	if m.Refilling {
		role += ",refilling"
	}
	return []any{b.Name, m.ID, m.Addr, role, m.Term, m.Leader, m.LagEntries, m.LagBytes}
}

func (s *session) settingsCommand() *cobra.Command {
	get := s.command("get [KEY...]", "Show settings", 0, math.MaxInt, func(ctx context.Context, c *admin.Client, keys []string) error {
		return s.settings(c.Settings(ctx, keys))
	})
	set := s.command("set KEY=VALUE...", "Change settings, and read them back", 1, math.MaxInt, func(ctx context.Context, c *admin.Client, args []string) error {
		changes, err := pairs(args)
		if err != nil {
			return err
		}
		if c.Cluster == "" && c.Broker == "" {
			return misuse("say which brokers to change, with --cluster or --broker")
		}
		return s.settings(c.ChangeSettings(ctx, changes))
	})
	set.Example = "  goddard admin settings set --broker broker-a brokerPermission=4"
	return family("settings", "Show or change brokers' settings", get, set)
}

func (s *session) settings(found []admin.Setting, failure error) error {
	heads, columns := "BROKER,ID,KEY,VALUE", 4
	if slices.ContainsFunc(found, func(v admin.Setting) bool { return v.Note != "" }) {
		heads, columns = heads+",NOTE", 5
	}
	return list(s, found, failure, heads, func(v admin.Setting) []any { return []any{v.Name, v.ID, v.Key, v.Value, v.Note}[:columns] })
}
