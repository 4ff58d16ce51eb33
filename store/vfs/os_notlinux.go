//go:build !linux

package vfs

import "errors"

func linkSized(string, int64) bool { return false }

func syncAll(string) error { return errors.ErrUnsupported }

func (f osFile) ReadCached(p []byte, off int64) error {
	_, err := f.ReadAt(p, off)
	return err
}

func (osFile) StartWriteback(_, _ int64) {}

func (osFile) Reserve(_, _ int64) {}
