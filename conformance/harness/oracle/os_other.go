//go:build !unix

package oracle

import (
	"context"
	"errors"
	"os/exec"
)

// startTied ties nothing here: a killed parent leaves its children running.
func startTied(cmd *exec.Cmd) (untie func(), err error) { return func() {}, cmd.Start() }

// lock locks nothing here. The loser of a race fails at its rename, and the
// cache stays whole.
func lock(context.Context, string) (unlock func(), err error) { return func() {}, nil }

// Pause needs Unix's signals.
func (*Process) Pause() error { return errors.ErrUnsupported }

// Resume needs Unix's signals.
func (*Process) Resume() error { return errors.ErrUnsupported }
