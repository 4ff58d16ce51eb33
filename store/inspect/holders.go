package inspect

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/goddard-mq/goddard/store/vfs"
)

// Holders are those who use a store. Java recovers a store before it takes the
// lock, and writes to it after it has let go, so the lock does not tell all.
type Holders struct {
	Locked bool `json:"locked"`
	// Processes have the lock file open, or a file of the store mapped. They are
	// seen only on Linux, and only if this user may look at them.
	Processes []Process `json:"processes"`
}

// A Process is one other than this.
type Process struct {
	ID   int    `json:"id"`
	Name string `json:"name"`
}

// Any reports whether the store is in use.
func (h Holders) Any() bool { return h.Locked || len(h.Processes) > 0 }

func (h Holders) String() string {
	var names []string
	for _, p := range h.Processes {
		names = append(names, fmt.Sprintf("process %d (%s)", p.ID, p.Name))
	}
	switch {
	case names != nil:
		return strings.Join(names, ", ")
	case h.Locked:
		return "a process that has its lock"
	}
	return "no process"
}

// FindHolders looks at the store at root, on the real disk.
func FindHolders(root string) (h Holders, err error) {
	if h.Locked, err = vfs.IsLocked(filepath.Join(root, lockFile)); err != nil {
		return h, err
	}
	h.Processes = users(root)
	return h, nil
}

func users(root string) []Process {
	found := []Process{}
	root, err := filepath.Abs(root)
	if err == nil {
		root, err = filepath.EvalSymlinks(root)
	}
	if err != nil || runtime.GOOS != "linux" {
		return found
	}
	all, _ := os.ReadDir("/proc") // without it, the lock is all that can be known
	for _, e := range all {
		id, err := strconv.Atoi(e.Name())
		if dir := filepath.Join("/proc", e.Name()); err == nil && id != os.Getpid() && uses(dir, root) {
			name, _ := os.ReadFile(filepath.Join(dir, "comm"))
			found = append(found, Process{id, string(bytes.TrimSpace(name))})
		}
	}
	return found
}

// uses takes a process that has ended, or is another user's, for one that does not.
func uses(process, root string) bool {
	// In another container, the same path may be another store.
	ours, err := os.Stat(root)
	theirs, theirErr := os.Stat(filepath.Join(process, "root", root))
	if err != nil || theirErr != nil || !os.SameFile(ours, theirs) {
		return false
	}
	mapped, _ := os.ReadFile(filepath.Join(process, "maps"))
	for _, name := range []string{"checkpoint", "timerwheel", "commitlog/", queueDir + "/", indexDir + "/"} {
		if bytes.Contains(mapped, []byte(" "+root+"/"+name)) {
			return true
		}
	}
	files, _ := os.ReadDir(filepath.Join(process, "fd"))
	return slices.ContainsFunc(files, func(e os.DirEntry) bool {
		target, _ := os.Readlink(filepath.Join(process, "fd", e.Name()))
		return target == filepath.Join(root, lockFile)
	})
}
