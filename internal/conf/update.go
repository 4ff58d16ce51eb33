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
	"strings"
)

// ErrForbidden marks an update that names a key which may not be changed remotely.
var ErrForbidden = errors.New("cannot be changed remotely")

// maxUpdateSize is several times a text that sets every key.
const maxUpdateSize = 16 << 10

// Update returns a copy of n changed by properties, once the change is safely in
// the file at ConfigStorePath. It takes all of the text or none. n is not
// changed, and callers must make one update at a time.
func (n *Namesrv) Update(properties []byte) (*Namesrv, error) {
	if len(properties) > maxUpdateSize {
		return nil, fmt.Errorf("the update is over %d bytes", maxUpdateSize)
	}
	entries, err := parseSaved(properties)
	if err != nil {
		return nil, err
	}
	next := *n
	keys := next.keys()
	for _, e := range entries {
		if k := keys.find(e.key); k == nil || !k.remote || slices.Contains(n.ConfigBlackList, e.key) {
			return nil, fmt.Errorf("%s %w", shown(e.key), ErrForbidden)
		}
	}
	for i, e := range entries {
		k := keys.find(e.key)
		if strings.ContainsAny(e.value, "\r\n") || !k.set(k.clean(e.value)) {
			return nil, k.describeBad(k.name, e.value)
		}
		// The file gets our spelling of the value, never the peer's text.
		entries[i].value = k.get()
	}
	if len(entries) > 0 {
		if err := save(n.ConfigStorePath, entries); err != nil {
			return nil, fmt.Errorf("save the change: %w", err)
		}
	}
	return &next, nil
}

func save(path string, changes []entry) error {
	if path == "" {
		return errors.New("configStorePath is not set")
	}
	// Renaming over a link would cut it.
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	data, err := readFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, change := range changes {
		if data, err = rewrite(data, change.key, change.value); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return replaceFile(path, data)
}

// rewrite sets name in a file's text, and keeps the encoding and every other line.
func rewrite(data []byte, name, s string) ([]byte, error) {
	entries, err := parseSaved(data)
	if err != nil {
		return nil, err
	}
	text, order := fromUTF16(data)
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
		lines = slices.Replace(lines, e.first-1, e.last, []byte(setting))
		return toUTF16(bytes.Join(lines, nil), order), nil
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
	return toUTF16(slices.Concat(text, []byte(setting)), order), nil
}

// replaceFile leaves the old content or the new after a crash, never a mixture.
func replaceFile(path string, data []byte) error {
	dir, mode := filepath.Dir(path), fs.FileMode(0o644)
	if info, err := os.Stat(path); err == nil {
		if !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a regular file", path)
		}
		mode = info.Mode().Perm()
	}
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
