//go:build !linux

package containers

func tie(_, _ string) (untie func(), err error) { return nil, ErrUnavailable }
