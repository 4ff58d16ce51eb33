package history

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
)

// LogEnd returns the offset at which a broker's commit log ends.
func (g *Group) LogEnd(ctx context.Context, broker string) (int64, error) {
	var figures body.KVTable
	if err := g.callJSON(ctx, broker, protocol.GetBrokerRuntimeInfo, nil, nil, &figures); err != nil {
		return 0, err
	}
	return strconv.ParseInt(figures.Table["commitLogMaxOffset"], 10, 64)
}

// EqualLogs returns an error unless every broker's commit log ends at the same offset,
// and holds the same bytes as the first one's from wherever both have begun. stores are
// their folders, in the same order. A member of a DLedger group gives its commit point as the end.
func (g *Group) EqualLogs(ctx context.Context, stores []string) (end int64, err error) {
	var first []byte
	for i, broker := range g.Brokers {
		own, err := g.LogEnd(ctx, broker)
		if err != nil {
			return 0, err
		}
		if i > 0 && own != end {
			return 0, fmt.Errorf("the log of %s ends at %d, and that of %s at %d", g.Brokers[0], end, broker, own)
		}
		end = own
		log, err := readLog(logDir(stores[i]), end)
		if err != nil {
			return 0, err
		}
		if i == 0 {
			first = log
		}
		for back := min(len(first), len(log)); back > 0; back-- {
			if first[len(first)-back] != log[len(log)-back] {
				return 0, fmt.Errorf("the logs of %s and %s differ from byte %d of %d", g.Brokers[0], broker, end-int64(back), end)
			}
		}
	}
	return end, nil
}

// logDir returns the folder of a store's ledger if it has one, and otherwise that of its commit log.
func logDir(store string) string {
	entries, _ := os.ReadDir(store) // readLog reports a store that is missing
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "dledger-") {
			return filepath.Join(store, entry.Name(), "data")
		}
	}
	return filepath.Join(store, "commitlog")
}

// readLog returns the bytes from a log's first segment up to end, of which there must be some.
func readLog(dir string, end int64) (log []byte, err error) {
	segments, err := os.ReadDir(dir)
	if err != nil || len(segments) == 0 {
		return nil, errors.Join(err, fmt.Errorf("%s has no segment", dir))
	}
	start, err := strconv.ParseInt(segments[0].Name(), 10, 64)
	if err != nil {
		return nil, err
	}
	for _, segment := range segments {
		f, err := os.Open(filepath.Join(dir, segment.Name()))
		if err != nil {
			return nil, err
		}
		data, err := io.ReadAll(io.LimitReader(f, end-start-int64(len(log))))
		if err = errors.Join(err, f.Close()); err != nil {
			return nil, err
		}
		log = append(log, data...)
	}
	if len(log) == 0 || start+int64(len(log)) != end {
		return nil, fmt.Errorf("%s holds %d bytes from offset %d, and should end at %d", dir, len(log), start, end)
	}
	return log, nil
}

// Verify returns an error unless the logs are equal, and every replica shows all that
// clients saw. A slave may need a moment for that.
func (g *Group) Verify(ctx context.Context, seen History, stores []string) (end int64, err error) {
	if end, err = g.EqualLogs(ctx, stores); err != nil {
		return 0, err
	}
	replicas, err := g.Read(ctx)
	if violations := seen.Check(replicas); err == nil && len(violations) > 0 {
		err = fmt.Errorf("\n%v", violations)
	}
	return end, err
}
