package suite

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/report"
	"github.com/goddard-mq/goddard/conformance/harness/wire"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/acl"
)

// Patience is how long a scenario waits for what should come at once. Only a
// failure pays for it, so it allows for a very busy machine.
const Patience = time.Minute

// A T is a scenario's handle on its servers, clients and result, in the manner
// of [testing.T]. Any goroutine may use it, but a method that can fail ends
// the goroutine that called it, so start others with [T.Go].
type T struct {
	*jobState
	cluster  *Cluster
	client   driver.Kind
	signer   *acl.Credentials // nil for the scenario's
	failures *failures
	javaSide bool // what is reported to this T is Java's failure
}

// A jobState is the state of one job while it runs.
type jobState struct {
	job    *job
	run    *runner
	ctx    context.Context
	outer  context.Context // the run's, which outlives ctx
	began  time.Time
	time   *timeBudget
	beside *Cluster // Java's, in a SideBySide scenario
	tap    *wire.Tap
	others sync.WaitGroup
	// hasGoddard is set before anything of Goddard takes part.
	hasGoddard atomic.Bool

	mu       sync.Mutex
	result   report.Result
	cleanups []func()
	drivers  []*driver.Client
	launched []capturedServer
}

// Name is the scenario's name with its target and client.
func (t *T) Name() string { return t.job.id.Name() }

// Context ends when Run returns, at the scenario's timeout, and at Ctrl-C.
func (t *T) Context() context.Context { return t.ctx }

// Helper does nothing. Libraries written for [testing.T] call it.
func (*T) Helper() {}

// Logf adds a line to the result's log.
func (t *T) Logf(format string, args ...any) {
	line := fmt.Sprintf("%.1fs ", time.Since(t.began).Seconds()) + fmt.Sprintf(format, args...)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.result.Log = append(t.result.Log, line)
}

// Errorf fails the scenario and lets it go on.
func (t *T) Errorf(format string, args ...any) {
	t.failures.add(strings.TrimSpace(fmt.Sprintf(format, args...)), t.javaSide)
}

// Fatalf fails the scenario and ends the calling goroutine.
func (t *T) Fatalf(format string, args ...any) {
	t.Errorf(format, args...)
	runtime.Goexit()
}

// FailNow is Fatalf for a failure that has been described already.
func (t *T) FailNow() {
	if !t.Failed() {
		t.Errorf("failed")
	}
	runtime.Goexit()
}

// Failed reports whether the scenario has failed so far.
func (t *T) Failed() bool { return len(t.failures.all()) > 0 }

func (t *T) must(err error, format string, args ...any) {
	if err != nil {
		t.reporterFor(err).Fatalf("%s: %v", fmt.Sprintf(format, args...), err)
	}
}

// Cleanup has f called once the scenario has ended, the last added first.
func (t *T) Cleanup(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cleanups = append(t.cleanups, f)
}

// Go runs f beside the scenario, and returns a channel that closes when f has
// ended. f must end once [T.Context] has.
func (t *T) Go(f func()) <-chan struct{} {
	done := make(chan struct{})
	t.others.Go(func() {
		defer close(done)
		defer func() {
			if cause := recover(); cause != nil {
				t.Errorf("panic: %v\n%s", cause, debug.Stack())
			}
		}()
		f()
	})
	return done
}

// Together runs f(0) to f(count-1) side by side, and ends the calling goroutine if the
// scenario has failed by their end.
func (t *T) Together(count int, f func(i int)) {
	var all []<-chan struct{}
	for i := range count {
		all = append(all, t.Go(func() { f(i) }))
	}
	for _, done := range all {
		<-done
	}
	if t.Failed() {
		t.FailNow()
	}
}

// Eventually calls try until it returns nil, and fails after [Patience].
// what completes "waiting for ...".
func (t *T) Eventually(what string, try func() error) { t.Within(Patience, what, try) }

// Within is Eventually with another limit.
func (t *T) Within(limit time.Duration, what string, try func() error) {
	deadline := time.Now().Add(limit)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 400*time.Millisecond) {
		err := try()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up after %v of waiting for %s: %v", limit, what, err)
		}
		select {
		case <-time.After(pause):
		case <-t.ctx.Done():
			t.Fatalf("%v while waiting for %s: %v", context.Cause(t.ctx), what, err)
		}
	}
}

// Unique returns a name for a topic or a group that nothing else in the run
// has. It is prefix, an underscore and six digits.
func (t *T) Unique(prefix string) string {
	return fmt.Sprintf("%s_%06d", prefix, t.run.names.Add(1))
}

// Version is the version of the target's Java servers, or "" if it has none.
func (t *T) Version() string { return t.job.target.java.Version }

// Java is the target's Java implementation.
func (t *T) Java() oracle.Java {
	if t.Version() == "" {
		t.Fatalf("the target %s has no Java", t.job.id.Target)
	}
	return t.job.target.java
}

// Goddard is Goddard's implementation. From this call on, a failure counts as Goddard's
// unless it is known to be Java's.
func (t *T) Goddard() oracle.Server {
	t.hasGoddard.Store(true)
	return t.run.Goddard
}

// Cluster is the one that topics are made on and clients use. In a
// [SideBySide] scenario it is Goddard's.
func (t *T) Cluster() *Cluster { return t.cluster }

// Pair returns the two clusters of a [SideBySide] scenario.
func (t *T) Pair() (java, goddard *Cluster) {
	if t.beside == nil {
		t.Fatalf("only a SideBySide scenario has a pair of clusters")
	}
	return t.beside, t.cluster
}

// Wire holds the frames of the scenario's clients, which a failure keeps. A
// scenario that dials a server itself adds its own with [wire.Tap.Record].
func (t *T) Wire() *wire.Tap { return t.tap }

// Compared records that a request went to both servers of a pair, and that
// the outcomes, both errors or both successes, were compared.
func (t *T) Compared(role report.Role, request protocol.Code, isError bool) {
	code := report.Code{Role: role, Request: request, Java: t.Version(), Error: isError}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !slices.Contains(t.result.Codes, code) {
		t.result.Codes = append(t.result.Codes, code)
	}
}

// SawDifference records that the target's Java differed from Goddard as d
// says. The caller must fail if a difference that it expects is gone.
func (t *T) SawDifference(d Difference) {
	if d.Name == "" || d.Reason == "" {
		t.Errorf("a deliberate difference needs a name and a reason: %+v", d)
	}
	seen := report.Difference{Name: d.Name, Reason: d.Reason, Java: t.Version()}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !slices.Contains(t.result.Differences, seen) {
		t.result.Differences = append(t.result.Differences, seen)
	}
}

// Differs marks assertions that hold for Goddard and, by design, not for the
// Java versions of d. There they must fail, and elsewhere pass. Only failures
// reported to the function's own T count, so keep all else outside it.
func (t *T) Differs(d Difference, assertions func(t *T)) {
	if t.Version() == "" || !d.Java.Has(t.Version()) {
		assertions(t)
		return
	}
	inner := *t
	inner.failures = &failures{}
	<-t.Go(func() { assertions(&inner) })
	if !inner.Failed() {
		t.Errorf("Java %s no longer differs in %q: narrow or remove the mark", t.Version(), d.Name)
		return
	}
	t.Logf("Java differs on purpose in %q: %s", d.Name, inner.failures.all()[0])
	t.SawDifference(d)
}
