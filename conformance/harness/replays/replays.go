// Package replays is the suite's check of `goddard pcap replay`: every capture that a
// scenario made of Goddard's servers must replay on a fresh Goddard with no difference.
package replays

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/goddard-mq/goddard/conformance/harness/report"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/inspect"
	"github.com/goddard-mq/goddard/internal/tools/pcap/replay"
)

// atOnce is how many captures are replayed together. Most of a replay is waiting for a broker's timers.
const atOnce = 16

// shownLines is how much of a replay's findings a failure shows.
const shownLines = 40

// Check returns the check, which stops when ctx ends. It leaves its counts in the run's notes.
//
// Unless all is set, it leaves out the scenarios that build their own clusters. Their
// replays wait minutes for timers, and each run catches their servers dying at another moment.
func Check(ctx context.Context, all bool) suite.Check {
	return suite.Check{Name: "replay/captures", OnAnyRun: true, Run: func(run *report.Run, _ bool) error { return check(ctx, run, all) }}
}

// A tally counts what came of the captures.
type tally struct {
	mu       sync.Mutex
	captures int
	// empty names the captures with no reply to compare.
	empty    []string
	verdicts map[replay.Verdict]int
	causes   map[replay.Cause]int
	failures []string
}

func check(ctx context.Context, run *report.Run, all bool) error {
	// A scenario that failed has been reported, and its capture may well show why.
	results := slices.DeleteFunc(slices.Clone(run.Results), func(r report.Result) bool { return r.Capture == "" || !r.Passed() })
	if every := len(results); !all {
		results = slices.DeleteFunc(results, func(r report.Result) bool { return r.OwnCluster })
		if left := every - len(results); left > 0 {
			run.Notes = append(run.Notes, fmt.Sprintf("%d captures of scenarios with their own clusters were not replayed. -replay-all replays them too.", left))
		}
	}
	slices.SortStableFunc(results, func(a, b report.Result) int { return cmp.Compare(b.Seconds, a.Seconds) })
	t := &tally{verdicts: map[replay.Verdict]int{}, causes: map[replay.Cause]int{}}
	var running errgroup.Group
	running.SetLimit(atOnce)
	for _, r := range results {
		running.Go(func() error {
			result, err := replayOne(ctx, r.Capture)
			t.add(r, result, err)
			return ctx.Err()
		})
	}
	if err := running.Wait(); err != nil {
		return err
	}
	run.Notes = append(run.Notes, t.notes()...)
	slices.Sort(t.failures)
	if len(t.failures) > 0 {
		return errors.New(strings.Join(t.failures, "\n"))
	}
	return nil
}

func options(path string) replay.Options {
	base := strings.TrimSuffix(path, report.CaptureSuffix)
	return replay.Options{BrokerConfig: base + report.BrokerConfigSuffix, NamesrvConfig: base + report.NamesrvConfigSuffix}
}

func replayOne(ctx context.Context, path string) (*replay.Result, error) {
	reader, err := capture.Open(nil, path)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	return replay.Run(ctx, reader.All(), options(path))
}

func (t *tally) add(r report.Result, result *replay.Result, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.captures++
	if errors.Is(err, capture.ErrNoTraffic) || errors.Is(err, replay.ErrNothingComparable) {
		t.empty, err = append(t.empty, r.Name()), nil
	}
	if result != nil {
		for _, o := range result.Outcomes {
			t.verdicts[o.Verdict]++
			if o.Verdict == replay.NotComparable {
				t.causes[o.Cause]++
			}
		}
	}
	if err == nil && result != nil && result.Count(replay.Different) > 0 {
		err = differences(result, strings.TrimSuffix(r.Capture, report.CaptureSuffix)+".replay.txt")
	}
	if err != nil {
		opts := options(r.Capture)
		t.failures = append(t.failures, fmt.Sprintf("%s: %v\n  goddard pcap replay %s -c %s --namesrv-config %s",
			r.Name(), err, r.Capture, opts.BrokerConfig, opts.NamesrvConfig))
	}
}

// differences keeps all of a replay's findings in a file, since another replay may go otherwise.
// Its error shows the first of them too, for a reader who has only the run's output.
func differences(result *replay.Result, kept string) error {
	var brief, all bytes.Buffer
	err := errors.Join(result.WriteText(&brief, &inspect.Printer{}, false), result.WriteText(&all, &inspect.Printer{}, true))
	lines := slices.Collect(strings.Lines(brief.String()))
	shown := strings.TrimSpace(strings.Join(lines[:min(len(lines), shownLines)], "  "))
	return errors.Join(
		fmt.Errorf("%d different, listed in %s\n  %s", result.Count(replay.Different), kept, shown),
		err, os.WriteFile(kept, all.Bytes(), 0o644),
	)
}

func (t *tally) notes() (notes []string) {
	v := t.verdicts
	judged := v[replay.Same] + v[replay.Explained] + v[replay.Different] + v[replay.NotComparable]
	note := fmt.Sprintf("%d captures of Goddard were replayed: %d same, %d explained, %d different and %d not comparable (%.1f%%), beside %d sent and %d skipped.",
		t.captures, v[replay.Same], v[replay.Explained], v[replay.Different], v[replay.NotComparable],
		100*float64(v[replay.NotComparable])/float64(max(judged, 1)), v[replay.Sent], v[replay.Skipped])
	notes = append(notes, note)
	var causes []string
	for _, cause := range slices.Sorted(maps.Keys(t.causes)) {
		causes = append(causes, fmt.Sprintf("%s %d", cause, t.causes[cause]))
	}
	if len(causes) > 0 {
		notes = append(notes, "Not comparable, by cause: "+strings.Join(causes, ", ")+".")
	}
	if len(t.empty) > 0 {
		notes = append(notes, "These captures had no reply to compare: "+strings.Join(slices.Sorted(slices.Values(t.empty)), ", ")+".")
	}
	return notes
}
