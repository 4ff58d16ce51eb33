//go:build !linux

package record

import "errors"

// Live starts a capture. Only Linux has one.
func Live(*File, string, []uint16) (stop func() (dropped int, err error), err error) {
	return nil, errors.New("live capture needs Linux: use the relay, or tcpdump")
}
