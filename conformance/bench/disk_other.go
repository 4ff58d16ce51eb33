//go:build !linux

package main

import "errors"

func (plan) checkMachine() error {
	return errors.New("it needs Linux to read a server's CPU and memory; `goddard bench` measures rate and latency anywhere")
}

func syncDisk(string) error { return errors.ErrUnsupported }
