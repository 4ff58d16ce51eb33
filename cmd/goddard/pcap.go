package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/goddard-mq/goddard/internal/launch"
)

func pcapCommand(process launch.Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "pcap",
		Short: "Decode, replay, record and report on packet captures",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(
		decodeCommand(process),
		replayCommand(process),
		recordCommand(process),
		reportCommand(process),
	)
	return command
}

// An exitError ends the program with a chosen status, where any other error
// gives 1. Its cause is printed, if it has one.
type exitError struct {
	status int
	cause  error
}

func (e *exitError) Error() string {
	if e.cause == nil {
		return fmt.Sprintf("exit status %d", e.status)
	}
	return e.cause.Error()
}

func (e *exitError) Unwrap() error { return e.cause }
