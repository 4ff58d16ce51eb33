package suite

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/conformance/harness/report"
	"github.com/goddard-mq/goddard/conformance/harness/wire"
)

// grace is how long a scenario has to notice that its context has ended.
const grace = 15 * time.Second

// keptText limits each file of evidence. Hundreds of scenarios may fail at
// once, and each keeps a copy of the shared logs.
const keptText = 4 << 20

var errTimeout = errors.New("the scenario ran out of time")

func (j *job) timeout() time.Duration { return cmp.Or(j.Timeout, 4*Patience) }

// runJob reports false if the run was interrupted before the job's end.
func (r *runner) runJob(ctx context.Context, j *job) (report.Result, bool) {
	for _, c := range j.shared {
		defer c.release()
	}
	if ctx.Err() != nil {
		return report.Result{}, false
	}
	t := &T{jobState: &jobState{job: j, run: r, outer: ctx, result: j.id, tap: wire.NewTap()}, client: j.client, failures: &failures{}}
	defer t.tap.Close()
	t.hasGoddard.Store(j.needsGoddard())
	if j.On == OwnCluster {
		t.cluster = &Cluster{run: r, runtime: r.Runtime}
	}
	for _, c := range j.shared {
		t.beside, t.cluster = t.cluster, c.Cluster
		if err := c.start(); err != nil {
			t.reporterFor(err).Errorf("start the cluster: %v", err)
		}
		turn := c.turn.RLocker()
		if j.Alone {
			turn = &c.turn
		}
		turn.Lock()
		defer turn.Unlock()
	}
	if t.beside != nil {
		for _, n := range t.beside.all() {
			t.tap.SetApart(n.Addr())
		}
	}
	t.began = time.Now()
	if !t.Failed() {
		t.play()
	}
	seconds := time.Since(t.began).Seconds()

	var capture, evidence string
	if r.Captures != "" && ctx.Err() == nil {
		var err error
		if capture, err = t.keepCaptures(r.Captures); err != nil {
			t.Errorf("keep the capture: %v", err)
		}
	}
	if r.Out != "" && ctx.Err() == nil {
		evidence = r.clearEvidence(j)
	}
	if !t.Failed() {
		evidence = ""
	} else if evidence != "" {
		if err := t.keepEvidence(ctx, evidence); err != nil {
			t.Logf("some evidence is missing: %v", err)
		}
	}
	if j.On == OwnCluster {
		if err := t.cluster.close(); err != nil {
			t.Errorf("remove the cluster: %v", err)
		}
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	result := t.result
	result.Seconds, result.Failures, result.Evidence = seconds, t.failures.all(), evidence
	result.FailedOnJava, result.FirstRun, result.Capture = t.failedOnJava(), j.firstRun, capture
	result.OwnCluster = j.On == OwnCluster
	if !result.Passed() {
		result.Repeat = fmt.Sprintf("%s -run '^%s$'", r.Command, t.Name())
	}
	return result, ctx.Err() == nil
}

// clearEvidence removes what an earlier run of the suite kept of a job, which would
// mislead, and returns the folder for this run of the job.
func (r *runner) clearEvidence(j *job) string {
	first := filepath.Join(r.Out, filepath.FromSlash(j.id.Name()))
	second := first + "-again"
	_ = os.RemoveAll(second)
	if j.firstRun != nil {
		return second
	}
	_ = os.RemoveAll(first)
	return first
}

// play runs the scenario, waits for its goroutines, and cleans up.
func (t *T) play() {
	var cancel context.CancelCauseFunc
	t.ctx, cancel = context.WithCancelCause(t.outer)
	t.time = newTimeBudget(t.job.timeout(), func() { cancel(errTimeout) })
	select {
	case <-t.Go(func() { t.job.Run(t) }):
	case <-t.ctx.Done():
		t.Errorf("%v (%v)", context.Cause(t.ctx), t.job.timeout())
	}
	cancel(nil)
	t.time.pause()
	ended := make(chan struct{})
	go func() {
		t.others.Wait()
		close(ended)
	}()
	select {
	case <-ended:
	case <-time.After(grace):
		t.Errorf("the scenario still ran %v after its context ended", grace)
	}
	t.mu.Lock()
	cleanups := t.cleanups
	t.mu.Unlock()
	for _, f := range slices.Backward(cleanups) {
		<-t.Go(f)
	}
}

// keepEvidence saves the frames, and the log of every server and client.
func (t *T) keepEvidence(ctx context.Context, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	var errs []error
	save := func(name string, write func(io.Writer) error) {
		var all bytes.Buffer
		errs = append(errs, write(&all))
		text := all.Bytes()
		// A capture has its own limit, and is unreadable without its start.
		if len(text) > keptText && filepath.Ext(name) != ".pcap" {
			text = append([]byte("(the start was cut off)\n"), text[len(text)-keptText:]...)
		}
		errs = append(errs, os.WriteFile(filepath.Join(dir, name), text, 0o644))
	}
	save("frames.txt", t.tap.WriteText)
	save("frames.pcap", t.tap.WritePcap)
	if slices.ContainsFunc(t.capturedServers(), func(s capturedServer) bool { return s.javaSide }) {
		save("frames-java.pcap", t.tap.WriteApartPcap)
	}
	for _, c := range []*Cluster{t.beside, t.cluster} {
		if c == nil {
			continue
		}
		for i, n := range c.all() {
			if server := n.Server(); server != nil {
				name := fmt.Sprintf("%s-%s-%d.log", server.Name(), n.Role, i+1)
				save(name, func(w io.Writer) error { return n.host.CopyLog(ctx, w) })
			}
		}
	}
	t.mu.Lock()
	drivers := slices.Clone(t.drivers)
	t.mu.Unlock()
	for _, d := range drivers {
		save("client-"+d.Name()+".log", d.CopyLog)
	}
	return errors.Join(errs...)
}
