//go:build !unix

package oracle

import (
	"context"
	"os/exec"
)

// startTied ties nothing here: a killed parent leaves its children running.
func startTied(cmd *exec.Cmd) (untie func(), err error) { return func() {}, cmd.Start() }

// lock locks nothing here. The loser of a race fails at its rename, and the
// cache stays whole.
func lock(context.Context, string) (unlock func(), err error) { return func() {}, nil }
