//go:build !linux

package netns

import (
	"context"
	"errors"
	"os/exec"
)

var errNoNamespaces = errors.New("network namespaces need Linux")

// Command needs Linux.
func Command(context.Context, ...string) (*exec.Cmd, error) { return nil, errNoNamespaces }

// SetUp needs Linux.
func SetUp() error { return errNoNamespaces }

// AddBridge needs Linux.
func AddBridge(context.Context) error { return errNoNamespaces }

// MountDisk needs Linux.
func MountDisk(int64) error { return errNoNamespaces }

// FillDisk needs Linux.
func FillDisk(int) error { return errNoNamespaces }
