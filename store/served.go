package store

import (
	"path/filepath"
	"strings"

	"github.com/goddard-mq/goddard/store/vfs"
)

// Served reports whether Goddard, not Java, was the last to open the store at
// root. Call it before Open: on some systems reading the lock file would release
// this process's lock.
func Served(root string) bool {
	token, err := vfs.ReadFile(vfs.OS(), filepath.Join(root, lockFile))
	return err == nil && strings.HasPrefix(string(token), lockToken)
}
