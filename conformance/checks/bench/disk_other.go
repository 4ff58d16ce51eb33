//go:build !linux

package main

import "errors"

func (*plan) checkMachine() error {
	return errors.New("it needs Linux to read a server's CPU and memory; `goddard bench` measures rate and latency anywhere")
}

func syncDisk(string) error { return errors.ErrUnsupported }

func evict(string) error { return errors.ErrUnsupported }

func freeDisk(string) (uint64, error) { return 0, errors.ErrUnsupported }

func touchMemory(int) error { return errors.ErrUnsupported }
