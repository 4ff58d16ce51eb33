package conf

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
)

// ErrReadOnly marks a change that was not saved because its file is not to be written.
var ErrReadOnly = errors.New("the config file is read-only")

// Save writes the change into the file at path, and keeps every other line.
func (c Change) Save(path string) error {
	if len(c) == 0 {
		return nil
	}
	// Renaming over a link would cut it.
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	mode := fs.FileMode(0o644)
	var data []byte
	info, err := os.Stat(path)
	if err == nil {
		mode = info.Mode()
		if !writable(path, mode) {
			return fmt.Errorf("%w: %s", ErrReadOnly, path)
		}
		data, err = readFile(path)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, e := range c {
		if data, err = rewrite(data, e.key, e.value); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	// A file that is mounted into a container, or lies in another's directory,
	// can be written but not replaced.
	err = replaceFile(path, data, mode.Perm())
	switch {
	case !forbidden(err) && !errors.Is(err, syscall.EBUSY):
		return err
	case info == nil:
		return fmt.Errorf("%w: %w", ErrReadOnly, err)
	}
	return overwriteFile(path, data)
}

func forbidden(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS)
}

// writable heeds the mode even for root, and even where a rename would get round it.
func writable(path string, mode fs.FileMode) bool {
	if !mode.IsRegular() || mode&0o222 == 0 {
		return false
	}
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err == nil {
		err = f.Close()
	}
	return !forbidden(err)
}

// overwriteFile never leaves the file empty, as truncating it first could.
func overwriteFile(path string, data []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if _, err = f.Write(data); err == nil {
		err = errors.Join(f.Truncate(int64(len(data))), f.Sync())
	}
	return errors.Join(err, f.Close())
}

// rewrite sets name in a file, and keeps the encoding and the bytes of every other line.
func rewrite(data []byte, name, s string) ([]byte, error) {
	text, err := decode(data)
	if err != nil {
		return nil, err
	}
	entries, err := parseText(text)
	if err != nil {
		return nil, err
	}
	end := "\n"
	if bytes.Contains(text, []byte("\r\n")) {
		end = "\r\n"
	}
	lines, setting := splitLines(text), name+"="+escape(s, true)+end
	for _, e := range slices.Backward(entries) {
		if e.key != name {
			continue
		}
		if bytes.HasPrefix(lines[e.first-1], []byte(byteOrderMark)) {
			setting = byteOrderMark + setting
		}
		from := len(slices.Concat(lines[:e.first-1]...))
		to := len(slices.Concat(lines[:e.last]...))
		return splice(data, text, from, to, setting)
	}
	if len(lines) > 0 {
		last := lines[len(lines)-1]
		content := bytes.TrimRight(last, "\r\n")
		// A final backslash would swallow the new line. The blank line that stops it
		// ends in CRLF so that it can't pair with a CR before it.
		if bytes.HasSuffix(content, []byte(`\`)) {
			setting = "\r\n" + setting
		}
		if len(content) == len(last) {
			setting = end + setting
		}
	}
	return splice(data, text, len(text), len(text), setting)
}

// replaceFile leaves the old content or the new after a crash, never a mixture.
func replaceFile(path string, data []byte, mode fs.FileMode) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	f, err := os.CreateTemp(dir, filepath.Base(path)+".*.tmp")
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Chmod(mode), f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	if runtime.GOOS == "windows" { // which can't sync a directory
		return nil
	}
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}
