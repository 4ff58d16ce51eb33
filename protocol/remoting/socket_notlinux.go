//go:build !linux

package remoting

import (
	"errors"
	"syscall"
)

const canGather = false

type vectors struct{}

func (*vectors) writeSome(uintptr, [][]byte) (int, error) { return 0, errors.ErrUnsupported }

func unacknowledged(syscall.RawConn) int { return 0 }
