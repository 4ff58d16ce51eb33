// Package statefile keeps files that change atomically, such as Java's config/*.json, with
// the previous content beside them as NAME.bak. [Save] replaces one whole, and a [Pair] in part.
package statefile

import (
	"bytes"
	"errors"
	"fmt"
	iofs "io/fs"
	"log/slog"
	"path/filepath"

	"github.com/goddard-mq/goddard/store/vfs"
)

const backupSuffix = ".bak"

// Save replaces path with data durably, creating its directory if need be. A
// crash at any point leaves a good copy. Calls for one path must not overlap.
func Save(fs vfs.FS, path string, data []byte) error {
	if err := save(fs, path, data); err != nil {
		return fmt.Errorf("save %s: %w", path, err)
	}
	return nil
}

func save(fs vfs.FS, path string, data []byte) error {
	old, err := vfs.ReadFile(fs, path)
	if errors.Is(err, iofs.ErrNotExist) {
		err = vfs.MkdirAll(fs, filepath.Dir(path))
	}
	if err != nil {
		return err
	}
	// The file goes first, as the backup may be the only copy that Load accepts.
	if err := vfs.WriteFile(fs, path, data); err != nil {
		return err
	}
	if checkWritten(old) == nil && !cutOff(old) {
		_ = vfs.WriteFile(fs, path+backupSuffix, old) // data is saved, and an older backup stays whole
	}
	return nil
}

// Load passes the content of path to decode. If that file is missing, empty,
// NUL-filled, cut off or refused by decode, it warns and tries the backup, so
// decode must keep nothing from a call that fails. With neither file, found is
// false. With files but no good one, it returns an error.
func Load(fs vfs.FS, log *slog.Logger, path string, decode func([]byte) error) (found bool, err error) {
	mainErr := load(fs, path, decode)
	if mainErr == nil {
		return true, nil
	}
	// An unreadable file may well be good, and newer than its backup.
	var unreadable *iofs.PathError
	if errors.As(mainErr, &unreadable) && !errors.Is(mainErr, iofs.ErrNotExist) {
		return false, mainErr
	}
	backup := path + backupSuffix
	backupErr := load(fs, backup, decode)
	switch {
	case backupErr == nil:
		if log != nil {
			log.Warn("state file is unusable; starting from its backup", "file", path, "cause", mainErr, "backup", backup)
		}
		return true, nil
	case errors.Is(mainErr, iofs.ErrNotExist) && errors.Is(backupErr, iofs.ErrNotExist):
		return false, nil
	}
	return false, fmt.Errorf("no good copy of %s (%w; backup: %w): restore it, or remove it and its %s to start without it",
		path, mainErr, backupErr, backupSuffix)
}

func load(fs vfs.FS, path string, decode func([]byte) error) error {
	data, err := vfs.ReadFile(fs, path)
	if err != nil {
		return err
	}
	if err := checkWritten(data); err != nil {
		return err
	}
	if cutOff(data) {
		return errors.New("the file is cut off")
	}
	return decode(data)
}

// checkWritten finds what a power loss leaves of a text file that was never synced.
func checkWritten(data []byte) error {
	switch {
	case len(bytes.TrimSpace(data)) == 0:
		return errors.New("the file is empty")
	case bytes.IndexByte(data, 0) >= 0:
		return errors.New("the file holds NUL bytes")
	}
	return nil
}

// cutOff reports whether data opens a JSON object that it never closes. Java's
// dialect is not valid JSON, so only braces and strings are followed.
func cutOff(data []byte) bool {
	data = bytes.TrimSpace(data)
	if len(data) == 0 || data[0] != '{' {
		return false
	}
	depth, quoted := 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case quoted && c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case !quoted && c == '{':
			depth++
		case !quoted && c == '}':
			depth--
		}
	}
	return depth > 0
}
