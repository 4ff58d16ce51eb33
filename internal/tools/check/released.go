package check

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/goddard-mq/goddard/store/inspect"
)

const (
	// patience is how long a broker may take over its reply.
	patience     = 15 * time.Second
	pollInterval = 100 * time.Millisecond
)

// AwaitRelease returns once no process holds the store at root, and whether the last
// one stopped cleanly. It tells waiting of the holders whenever they change.
func AwaitRelease(ctx context.Context, root string, waiting func(inspect.Holders)) (clean bool, err error) {
	// A wrong path must not pass for a store that is free.
	if _, err := os.Stat(filepath.Join(root, "lock")); err != nil {
		return false, fmt.Errorf("no broker has had a store at %s: %w", root, err)
	}
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for said := ""; ; {
		holders, err := inspect.FindHolders(root)
		if err != nil {
			return false, err
		}
		if !holders.Any() {
			_, err := os.Stat(filepath.Join(root, "abort"))
			return os.IsNotExist(err), nil
		}
		if said != holders.String() {
			said = holders.String()
			waiting(holders)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return false, fmt.Errorf("%s is still held by %s: %w", root, holders, ctx.Err())
		}
	}
}
