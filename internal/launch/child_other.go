//go:build !linux

package launch

import "syscall"

func diesWithParent() *syscall.SysProcAttr { return nil }
