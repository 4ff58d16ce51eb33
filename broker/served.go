package broker

import (
	"os"
	"path/filepath"

	"github.com/goddard-mq/goddard/internal/statefile"
	"github.com/goddard-mq/goddard/store/vfs"
)

// The marker is written at every start, after the store's lock file. Java
// rewrites that file when it starts, which makes the marker the older one.
const servedMarker = "{\"format\":1}\n"

func servedPath(root string) string { return filepath.Join(root, "goddard", "served") }

func markServed(fs vfs.FS, root string) error {
	return statefile.Save(fs, servedPath(root), []byte(servedMarker))
}

// Served reports whether Goddard was the last to serve the store at root.
func Served(root string) bool {
	marker, err := os.Stat(servedPath(root))
	if err != nil {
		return false
	}
	lock, err := os.Stat(filepath.Join(root, "lock"))
	return err != nil || !lock.ModTime().After(marker.ModTime())
}
