package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/launch"
	"github.com/goddard-mq/goddard/internal/logging"
	"github.com/goddard-mq/goddard/namesrv/controller"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

const (
	exportTimeout = time.Minute
	maxExportSize = 256 << 20 // over that of a controller at all its limits
)

func controllerCommand(process launch.Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "controller",
		Short: "Carry broker ids, epochs and in-sync sets over to a new quorum of controllers",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(controllerExportCommand(process), controllerImportCommand(process))
	return command
}

// controllerSettings reads the file of a controller, or of a name server with one inside.
func controllerSettings(process launch.Process, file string) (*conf.Controller, error) {
	cfg, _, err := conf.LoadController(conf.Sources{Getenv: process.Getenv, File: file})
	return cfg, err
}

type controllerExport struct {
	launch.Process
	file, leader, namesrv string
	groups                []string
	live                  bool
}

func controllerExportCommand(process launch.Process) *cobra.Command {
	e := &controllerExport{Process: process}
	command := &cobra.Command{
		Use:   "export (-c FILE | --leader ADDRESS)",
		Short: "Print a controller's state as JSON",
		Long: `Print a controller's state as JSON, for "goddard controller import".

With -c it reads the store of a stopped member: Java's on DLedger, or Goddard's.
With --leader it asks a running quorum, which is the way for JRaft. A controller
can't list its groups, so -n or --group must. docs/guides/replacing-controllers.md has the steps.`,
		Example: "  goddard controller export -c controller.conf > n0.json",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return e.run(command.Context()) },
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVarP(&e.file, "config", "c", "", "the config `file` that the stopped controller, or its name server, ran on")
	flags.StringVar(&e.leader, "leader", "", "the `address` of a running quorum's leader")
	flags.StringVarP(&e.namesrv, "namesrv", "n", "", "with --leader: export the groups that the name server at this `address` knows")
	flags.StringArrayVar(&e.groups, "group", nil, "with --leader: export this `cluster/brokerName` too; may be repeated")
	flags.BoolVar(&e.live, "live", false, "with --leader: export although brokers can still change the state")
	command.MarkFlagsOneRequired("config", "leader")
	for _, other := range []string{"leader", "namesrv", "group", "live"} {
		command.MarkFlagsMutuallyExclusive("config", other)
	}
	return command
}

func (e *controllerExport) run(ctx context.Context) (err error) {
	var text []byte
	if e.leader != "" {
		text, err = e.fromLeader(ctx)
	} else {
		var cfg *conf.Controller
		if cfg, err = controllerSettings(e.Process, e.file); err == nil {
			text, err = controller.ExportStore(cfg)
		}
	}
	if err == nil {
		_, err = e.Stdout.Write(text)
	}
	return err
}

func (e *controllerExport) fromLeader(ctx context.Context) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, exportTimeout)
	defer cancel()
	var wire remoting.Config
	secure, on, err := conf.LoadTLS(e.Getenv)
	if err == nil && on {
		wire.ClientTLS, err = secure.ForClient(nil)
	}
	if err != nil {
		return nil, err
	}
	client := remoting.NewClient(wire, nil)
	defer client.Close() //nolint:errcheck // it cannot fail
	clusters := map[string]string{}
	for _, group := range e.groups {
		cluster, name, _ := strings.Cut(group, "/")
		if cluster == "" || name == "" {
			return nil, fmt.Errorf("--group %q: expected cluster/brokerName", group)
		}
		clusters[name] = cluster
	}
	if e.namesrv != "" {
		var info body.ClusterInfo
		resp, err := client.Call(ctx, e.namesrv, protocol.NewRequest(protocol.GetBrokerClusterInfo, nil, nil))
		if err == nil {
			err = resp.Err()
		}
		if err == nil {
			err = fastjson.Unmarshal(resp.Body, &info)
		}
		if err != nil {
			return nil, fmt.Errorf("ask the name server at %s: %w", e.namesrv, err)
		}
		for name, group := range info.Brokers {
			clusters[name] = group.Cluster
		}
	}
	if len(clusters) == 0 {
		return nil, errors.New("no group is named: give --group, or -n with a name server that has brokers")
	}
	text, err := controller.ExportLeader(ctx, client, e.leader, clusters)
	switch {
	case !errors.Is(err, controller.ErrBrokersAlive):
		return text, err
	case e.live:
		return text, nil
	}
	return nil, fmt.Errorf("%w\nmove it to ports that they don't know and wait for their heartbeats to expire, or give --live", err)
}

func controllerImportCommand(process launch.Process) *cobra.Command {
	var file string
	var minority bool
	command := &cobra.Command{
		Use:   "import -c FILE EXPORT...",
		Short: "Create a new controller's store from exports",
		Long: `Create the store of a new controller from the exports of a majority of the old
quorum, or from that of its leader. Run it for every new member, with the same
exports, before any of them starts. It overwrites nothing.`,
		Example: "  goddard controller import -c controller.conf n0.json n1.json n2.json",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, paths []string) error {
			cfg, err := controllerSettings(process, file)
			if err != nil {
				return err
			}
			exports := map[string][]byte{}
			for _, path := range paths {
				if exports[path], err = readExport(path); err != nil {
					return err
				}
			}
			summary, err := controller.Import(cfg, exports, minority)
			if errors.Is(err, controller.ErrMinority) {
				return fmt.Errorf("%w\nif the other stores are lost, give --minority", err)
			}
			for line := range strings.Lines(summary) {
				fmt.Fprintln(process.Stdout, logging.Printable(strings.TrimSuffix(line, "\n")))
			}
			return err
		},
	}
	command.Flags().StringVarP(&file, "config", "c", "", "the config `file` of the new controller, or of its name server")
	command.Flags().BoolVar(&minority, "minority", false, "accept too few exports, at the risk of an outdated master or in-sync set")
	_ = command.MarkFlagRequired("config") // it exists
	return command
}

func readExport(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close() //nolint:errcheck // only read
	text, err := io.ReadAll(io.LimitReader(f, maxExportSize+1))
	if len(text) > maxExportSize {
		return nil, fmt.Errorf("%s is over %d bytes, too large for an export", path, maxExportSize)
	}
	return text, err
}
