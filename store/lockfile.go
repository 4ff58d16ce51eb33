package store

import (
	"path/filepath"
	"strings"

	"github.com/goddard-mq/goddard/store/vfs"
)

// lockToken in the lock file says that our state is current. Java writes "lock" over it.
const lockToken = "gdrd"

// LastRun is what Open found of the process that served the store before.
type LastRun struct {
	// Ours says that it was Goddard, so that the state in goddard/ is current.
	Ours bool
	// Clean says that it stopped and did not crash.
	Clean bool
}

// LastRun returns what Open found.
func (s *Store) LastRun() LastRun { return s.lastRun }

// LastOpenedByGoddard reports whether Goddard, not Java, was the last to open the store at
// root. Call it before Open: on some systems reading the lock file would release
// this process's lock.
func LastOpenedByGoddard(root string) bool {
	token, err := vfs.ReadFile(vfs.OS(), filepath.Join(root, lockFile))
	return err == nil && strings.HasPrefix(string(token), lockToken)
}
