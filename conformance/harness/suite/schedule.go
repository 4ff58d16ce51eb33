package suite

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/goddard-mq/goddard/conformance/harness/report"
)

// A chain is jobs that take one of a lane's places, and run in turn.
type chain []*job

// schedule orders the jobs so that the longest waits begin first.
func schedule(jobs []*job, clusters []*sharedCluster) (own, sharing []chain) {
	alone := make([]chain, len(clusters))
	together := make([][]chain, len(clusters))
	for _, j := range jobs {
		if j.On == OwnCluster {
			own = append(own, chain{j})
			continue
		}
		if i := slices.Index(clusters, j.shared[0]); j.Alone {
			// Apart, these would fill the lane with jobs that only wait.
			alone[i] = append(alone[i], j)
		} else {
			// Taking one cluster's jobs together keeps few JVMs up at a time.
			together[i] = append(together[i], chain{j})
		}
	}
	slices.SortStableFunc(own, func(a, b chain) int { return cmp.Compare(b[0].timeout(), a[0].timeout()) })
	slices.SortStableFunc(alone, func(a, b chain) int { return cmp.Compare(len(b), len(a)) })
	return own, append(alone, slices.Concat(together...)...)
}

// runAll returns the results in the order of jobs. Those that fail on Java's side run
// once more after all the others, on new clusters: a failure may have left a server
// dead, or the two halves of a pair in different states.
func (r *runner) runAll(ctx context.Context, jobs []*job) []report.Result {
	var again []*job
	latest, done := map[string]report.Result{}, 0
	finish := func(j *job, result report.Result) {
		latest[result.Name()] = result
		if result.FailedOnJava && j.firstRun == nil {
			second := *j
			second.shared, second.firstRun = nil, &result
			again = append(again, &second)
			return
		}
		done++
		if r.Progress != nil {
			r.Progress(done, len(jobs), result)
		}
	}
	r.runRound(ctx, jobs, finish)
	r.runRound(ctx, again, finish)

	var results []report.Result
	for _, j := range jobs {
		if result, ok := latest[j.id.Name()]; ok {
			results = append(results, result)
		}
	}
	return results
}

// runRound runs each job once, and calls finish with one result at a time.
func (r *runner) runRound(ctx context.Context, jobs []*job, finish func(*job, report.Result)) {
	var finishing sync.Mutex
	// A chain runs while it holds one of its lane's places.
	lane := func(chains []chain, places chan struct{}) {
		var running sync.WaitGroup
		for _, c := range chains {
			<-places
			running.Go(func() {
				defer func() { places <- struct{}{} }()
				for _, j := range c {
					if result, ok := r.runJob(ctx, j); ok {
						finishing.Lock()
						finish(j, result)
						finishing.Unlock()
					}
				}
			})
		}
		running.Wait()
	}
	open := func(places chan struct{}, count int) {
		for range count {
			places <- struct{}{}
		}
	}
	ownPlaces, sharedPlaces := make(chan struct{}, r.Parallel), make(chan struct{}, r.Parallel)
	half := max(1, r.Parallel/2)
	open(ownPlaces, half)
	open(sharedPlaces, r.Parallel)

	own, sharing := schedule(jobs, r.share(ctx, jobs))
	var lanes sync.WaitGroup
	lanes.Go(func() { lane(own, ownPlaces) })
	lane(sharing, sharedPlaces)
	// Scenarios on clusters of their own mostly wait for Java's timers, so they
	// can use the room that the shared clusters have left.
	open(ownPlaces, r.Parallel-half)
	lanes.Wait()
}
