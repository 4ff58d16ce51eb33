package suite

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/report"
)

// A Config says what a run is made of.
type Config struct {
	// Java and Goddard are the servers. Goddard is nil to leave it out.
	Java    []oracle.Java
	Goddard oracle.Server
	// Drivers are the clients.
	Drivers *driver.Set
	// Runtime runs the clusters that scenarios build, and Shared the others.
	// The default of each is [Processes].
	Runtime, Shared Runtime

	// DefaultSet leaves out the jobs that are not in the default set. See [Part].
	DefaultSet bool
	// Match, if set, selects jobs by [report.Result.Name].
	Match *regexp.Regexp
	// Parallel is how many scenarios run at once on shared clusters. Half as
	// many run on their own beside them, and as many after them. The default is 4 for each CPU, up to 16.
	Parallel int
	// Update is passed to each [Check].
	Update bool

	// Out, if set, is the folder under which a failure keeps its logs and frames.
	Out string
	// Captures, if set, is the folder under which every scenario keeps its traffic.
	Captures string
	// Command is the shell command that a failure adds -run to.
	Command string
	// Progress, if set, is given each result, one at a time.
	Progress func(done, total int, result report.Result)
}

type runner struct {
	Config
	scratch string
	names   atomic.Int64
	// boots keeps starting JVMs from starving the running ones.
	boots *semaphore.Weighted
}

// Names lists the jobs that [Run] would run.
func (c Config) Names(scenarios []Scenario) ([]string, error) {
	jobs, _, err := c.selected(scenarios)
	names := make([]string, len(jobs))
	for i, j := range jobs {
		names[i] = j.id.Name()
	}
	return names, err
}

// NeedsRuntime reports whether a selected scenario builds its own cluster.
func (c Config) NeedsRuntime(scenarios []Scenario) bool {
	jobs, _, _ := c.selected(scenarios)
	return slices.ContainsFunc(jobs, func(j *job) bool { return j.On == OwnCluster })
}

// selected also returns the groups that Match cut into.
func (c Config) selected(scenarios []Scenario) (jobs []*job, cut []string, err error) {
	all, err := c.plan(scenarios)
	if err != nil {
		return nil, nil, err
	}
	if c.DefaultSet {
		all = defaultSet(all)
	}
	for _, j := range all {
		if c.Match == nil || c.Match.MatchString(j.id.Name()) {
			jobs = append(jobs, j)
		} else {
			cut = append(cut, j.id.Group())
		}
	}
	if len(jobs) == 0 {
		return nil, nil, fmt.Errorf("none of the %d scenarios for these servers is selected", len(all))
	}
	return jobs, cut, nil
}

// Run runs the scenarios and then the checks. If ctx ends, it stops all that
// it started, and returns the results so far with ctx's error.
func Run(ctx context.Context, c Config, scenarios []Scenario, checks ...Check) (*report.Run, error) {
	jobs, cut, err := c.selected(scenarios)
	if err != nil {
		return nil, err
	}
	c.Runtime, c.Shared = cmp.Or[Runtime](c.Runtime, Processes{}), cmp.Or[Runtime](c.Shared, Processes{})
	c.Parallel = cmp.Or(c.Parallel, min(4*runtime.NumCPU(), 16))
	r := &runner{Config: c, boots: semaphore.NewWeighted(int64(runtime.NumCPU()))}
	if r.scratch, err = os.MkdirTemp("", "goddard-conformance-"); err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(r.scratch) }()

	run := &report.Run{Started: time.Now(), Servers: c.serverNames(), DefaultSet: c.DefaultSet}
	if c.DefaultSet {
		all, _ := c.plan(scenarios) // selected has met any error.
		run.Notes = append(run.Notes, fmt.Sprintf("This was the default set, %d of %d scenarios. -full runs them all.", len(jobs), len(all)))
	}
	if c.NeedsRuntime(scenarios) {
		run.Runtime = c.Runtime.Name()
	}
	run.Results = r.runAll(ctx, jobs)
	if ctx.Err() != nil {
		run.Notes = append(run.Notes, fmt.Sprintf("Interrupted: %d scenarios did not finish.", len(jobs)-len(run.Results)))
	} else {
		r.check(run, checks, cut)
	}
	run.Seconds = time.Since(run.Started).Seconds()
	return run, ctx.Err()
}

func (c Config) serverNames() []string {
	var names []string
	for _, java := range c.Java {
		names = append(names, java.Name())
	}
	if c.Goddard != nil {
		names = append(names, c.Goddard.Name())
	}
	return names
}

func (r *runner) check(run *report.Run, checks []Check, cut []string) {
	var versions []string
	for _, java := range r.Java {
		versions = append(versions, java.Version)
	}
	slices.Sort(versions)
	onReferences := r.Goddard != nil && slices.Equal(versions, oracle.References())
	var results []report.Result
	for _, check := range checks {
		needed := func(group string) bool { return len(check.Groups) == 0 || slices.Contains(check.Groups, group) }
		if check.OnAnyRun && r.Goddard == nil {
			continue
		}
		if !check.OnAnyRun && (!onReferences || slices.ContainsFunc(cut, needed)) {
			run.Notes = append(run.Notes, fmt.Sprintf("%s was left out: it needs all its scenarios, on Goddard and on Java %s.",
				check.Name, strings.Join(oracle.References(), " and ")))
			continue
		}
		result := report.Result{Scenario: check.Name}
		if err := check.Run(run, r.Update); err != nil {
			result.Failures, result.Repeat = []string{err.Error()}, r.Command
		}
		results = append(results, result)
	}
	run.Results = append(run.Results, results...)
}
