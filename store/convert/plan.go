package convert

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/inspect"
	"github.com/goddard-mq/goddard/store/internal/queue"
	"github.com/goddard-mq/goddard/store/vfs"
)

// A Plan is what a conversion is about to do.
type Plan struct {
	Root   string            `json:"root"`
	Ledger store.LedgerState `json:"ledger"`
	// Grounds says why the member is taken to have every acknowledged message.
	Grounds  string   `json:"grounds"`
	Warnings []string `json:"warnings"`

	Records  int64 `json:"records"`
	Queues   int   `json:"queues"`
	LogStart int64 `json:"logStart"`
	LogEnd   int64 `json:"logEnd"`
	// NewLogStart is the offset of the ordinary log's first record.
	NewLogStart int64  `json:"newLogStart"`
	Needs       []Need `json:"needs"`

	// derived is the boundary up to which the queues' files are right.
	derived int64
}

// A Need is about how much a conversion writes to a directory.
type Need struct {
	Dir   string `json:"dir"`
	Bytes int64  `json:"bytes"`
	Free  int64  `json:"free"` // -1 if it is not known
}

func refuse(format string, args ...any) error {
	return fmt.Errorf(format+"; %w", append(args, ErrRefused)...)
}

func (p *Plan) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

// plan reads the whole store, unless it can refuse sooner.
func (c *converter) plan(view *inspect.Store) (*Plan, error) {
	switch {
	case !view.Exists:
		return nil, fmt.Errorf("there is no store at %s", c.Store.Root)
	case view.StartError() != nil:
		return nil, refuse("a broker would not start on this store: %w", view.StartError())
	case view.Ledger.Last < 0 && view.Ledger.OrdinaryBytes == 0:
		return nil, refuse("the ledger is empty: convert another member, or start this one with an empty store")
	case c.exists(c.path(originalDir)):
		return nil, refuse("%s is in the way: move it out of the store", c.path(originalDir))
	}
	p := &Plan{Root: c.Store.Root, Ledger: *view.Ledger, Warnings: []string{}}
	if err := c.judge(view, p); err != nil {
		return nil, err
	}
	report, err := view.Verify()
	if err != nil {
		return nil, err
	}
	for _, problem := range report.Problems {
		if problem.Remedy != "" && problem.Remedy != inspect.Rebuild {
			return nil, refuse("the store is damaged (%s: %s): see goddard store verify, or convert another member", problem.File, problem.Text)
		}
	}
	size := view.Config.SegmentSize
	p.Records, p.Queues, p.LogStart, p.LogEnd = report.Records, report.Queues, report.LogStart, view.End
	p.NewLogStart, p.derived = view.End-view.End%size+size, max(view.Derived, report.LogStart)
	if report.Needs(inspect.Rebuild) {
		p.derived = report.LogStart
		p.warn("a consume queue or an index is damaged, so the new store's queues are derived from the log")
	}
	if uncommitted := p.Ledger.Last - max(p.Ledger.Committed, p.Ledger.First-1); uncommitted > 0 {
		p.warn("the last %d entries are not known to be committed; they are kept, so a send that was reported as failed may be delivered", uncommitted)
	}
	return p, c.measure(view, p)
}

// measure takes a directory under the root to be on the root's disk.
func (c *converter) measure(view *inspect.Store, p *Plan) error {
	const keyBytes, keysEach, crowded = 20, 3, 75
	cfg := view.Config
	derived := p.Records * (positionSize + queue.EntrySize)
	if cfg.Index {
		derived += p.Records*keysEach*keyBytes + (p.Records*keysEach/int64(cfg.IndexEntries)+1)*4*int64(cfg.IndexSlots)
	}
	timers, err := c.list(c.path(timerDir))
	for _, e := range timers {
		derived += e.Size
	}
	p.Needs = []Need{{Dir: cfg.Root, Bytes: derived}}
	dirs := ordinary(cfg).LogDirs().Writable
	for _, dir := range dirs {
		share := (p.LogEnd - p.LogStart) / int64(len(dirs))
		if strings.HasPrefix(dir, filepath.Clean(cfg.Root)+string(filepath.Separator)) {
			p.Needs[0].Bytes += share
		} else {
			p.Needs = append(p.Needs, Need{Dir: dir, Bytes: share})
		}
	}
	for i := range p.Needs {
		need := &p.Needs[i]
		space, known := c.space(need.Dir)
		need.Free = space.Free
		switch after := (vfs.Space{Used: space.Used + need.Bytes, Free: space.Free - need.Bytes}); {
		case !known:
			need.Free = -1
		case after.Free < 0 && !c.exists(c.path(draftDir)): // an earlier draft makes room
			err = cmp.Or(err, refuse("the conversion needs about %d MB in %s, which has %d MB free", need.Bytes/1e6+1, need.Dir, need.Free/1e6))
		case after.Percent() > crowded:
			p.warn("the disk of %s will be about %d%% full while it has both stores, and a broker deletes files early or refuses sends on a crowded disk: "+
				"move or remove the original before you start it", need.Dir, min(100, after.Percent()))
		}
	}
	return err
}

// space takes a directory that is still to be made for its nearest parent.
func (c *converter) space(dir string) (_ vfs.Space, known bool) {
	stat, ok := c.fs.(vfs.StatFS)
	if !ok {
		return vfs.Space{}, false
	}
	space, err := stat.Space(dir)
	if errors.Is(err, fs.ErrNotExist) && dir != filepath.Dir(dir) {
		return c.space(filepath.Dir(dir))
	}
	return space, err == nil
}

// ordinary returns the settings of the converted store.
func ordinary(cfg store.Config) *store.Config {
	cfg.Ledger = nil
	return &cfg
}
