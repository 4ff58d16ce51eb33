//go:build !linux

package remoting

import "syscall"

const hasDirectIO = false

type vectors struct{}

func (*vectors) writeSome(uintptr, [][]byte) (int, syscall.Errno) { return 0, syscall.ENOSYS }

func readSome(uintptr, []byte) (int, syscall.Errno) { return 0, syscall.ENOSYS }

func unacknowledged(syscall.RawConn) int { return 0 }
