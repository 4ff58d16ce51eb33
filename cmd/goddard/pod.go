package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/container"
	"github.com/goddard-mq/goddard/internal/launch"
)

// metadataPatience is about as long as Java takes to come to those files.
const metadataPatience = "10s"

// podCommand is what an image runs when it is given no arguments for a server.
func podCommand(process launch.Process) *cobra.Command {
	return &cobra.Command{
		Use: "pod [ROLE]", Hidden: true, Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			role := cmp.Or(append(args, container.Role(process.Getenv))...)
			script, known := map[string]string{container.NameServer: "mqnamesrv", container.Broker: "mqbroker", container.Controller: "mqcontroller"}[role]
			if !known {
				return fmt.Errorf("the role %q is none of nameserver, broker and controller", role)
			}
			text, err := container.Config(role, process.Getenv)
			if err != nil {
				return err
			}
			f, err := os.CreateTemp("", "goddard-"+role+"-*.conf")
			if err != nil {
				return err
			}
			_, err = f.Write(text)
			if err = errors.Join(err, f.Close()); err != nil {
				return err
			}
			if role == container.Broker && container.UnderOperator(process.Getenv) {
				patience, err := time.ParseDuration(cmp.Or(process.Getenv("GODDARD_METADATA_WAIT"), metadataPatience))
				if err != nil {
					return fmt.Errorf("GODDARD_METADATA_WAIT: %w", err)
				}
				// The broker says what is wrong with settings that don't load.
				if cfg, _, err := conf.LoadBroker(conf.Sources{File: f.Name(), Getenv: process.Getenv}); err == nil && container.IsNew(cfg.StorePathRootDir) {
					fmt.Fprintf(process.Stderr, "The store is new: waiting up to %v for the operator to copy in topics and groups.\n", patience)
					container.AwaitMetadata(command.Context(), cfg.StorePathRootDir, patience)
				}
			}
			if command.Context().Err() != nil {
				return &exitError{status: 128 + int(syscall.SIGTERM)}
			}
			return become("sh", filepath.Join(process.Getenv("GODDARD_HOME"), "bin", script), "-c", f.Name())
		},
	}
}

// become replaces this process, and returns only if it can't.
func become(args ...string) error {
	program, err := exec.LookPath(args[0])
	if err != nil {
		return err
	}
	return syscall.Exec(program, args, os.Environ())
}
