// Package stage runs servers and the official clients for one recording, and
// captures a chosen part of their traffic.
//
// It differs from the conformance suite in what reaches the wire. The suite's clients talk
// through relays, which hide a client's own failed dials and closes. Here they dial the
// servers themselves. And a scene says when its capture begins and ends, so that neither
// the wait for a server nor the tear-down is in it:
//
//	orders := s.StartBroker(nil).Topic("orders", 4)
//	s.BeginCapture()
//	sent := s.GoClient().Producer("shop").Send(orders, 3)
//	s.GoClient().Consumer("billing-1", "billing", orders).Await(sent)
//	s.EndCapture()
//
// The servers take the usual ports, so a stage needs a network namespace of its own.
package stage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/internal/tools/pcap/record"
)

const (
	// patience is how long a scene waits for a condition. It allows for two of a
	// client's 30 s timers, and for a broker's first look at its disk after a minute.
	patience = 90 * time.Second
	// sceneTimeout bounds a whole scene.
	sceneTimeout = 5 * time.Minute
	// settling is long enough for the requests that follow a delivery to be answered.
	settling = 500 * time.Millisecond
)

// Config is what a recording is made with.
type Config struct {
	Server oracle.Server
	// Java is the release of the Java client, which Drivers must have.
	Java    oracle.Java
	Drivers *driver.Set
	// Dir is the absolute path of the folder that the processes, Drivers' included, write to.
	Dir string
	// Evidence is the folder in which a failure leaves the logs and the capture.
	Evidence string
}

// A Scene is what happens in one recording.
type Scene struct {
	Name string
	// Play must call [Stage.BeginCapture] and [Stage.EndCapture], and assert that what the
	// name says has happened.
	Play func(*Stage)
}

// A Stage is a scene's handle on its servers, its clients and its capture. It works with
// testify's assert and require. A method that fails ends the goroutine that called it,
// and the scene with it.
type Stage struct {
	cfg    Config
	ctx    context.Context
	cancel context.CancelFunc
	others sync.WaitGroup

	// Only the scene's own goroutine uses these.
	nameServer *oracle.Process
	brokers    []*Broker
	programs   int
	capture    *Capture
	recording  Recording

	mu       sync.Mutex
	failures []error
}

// Record plays the scene, and returns its recording unless it fails.
func (scene Scene) Record(ctx context.Context, cfg Config) (Recording, error) {
	s := &Stage{cfg: cfg}
	s.ctx, s.cancel = context.WithTimeout(ctx, sceneTimeout)
	<-s.Go(func() {
		s.startNameServer()
		scene.Play(s)
		require.NotEmpty(s, s.recording.Packets, "the scene ended no capture")
	})
	s.cancel()
	s.others.Wait()
	if s.capture != nil {
		s.recording.Packets, _ = s.capture.Stop() // The scene has failed already.
	}
	s.killServers()
	if err := errors.Join(s.failures...); err != nil {
		return Recording{}, errors.Join(err, s.keepEvidence())
	}
	return s.recording, nil
}

// keepEvidence copies the capture and the log of every process.
func (s *Stage) keepEvidence() error {
	if err := errors.Join(os.RemoveAll(s.cfg.Evidence), os.MkdirAll(s.cfg.Evidence, 0o755)); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(s.cfg.Evidence, "frames.pcap.gz"), s.recording.Packets, 0o644); err != nil {
		return err
	}
	dir := os.DirFS(s.cfg.Dir)
	return fs.WalkDir(dir, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(name) != ".log" {
			return err
		}
		text, err := fs.ReadFile(dir, name)
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(s.cfg.Evidence, strings.ReplaceAll(name, "/", "-")), text, 0o644)
	})
}

// Errorf fails the scene and lets it go on.
func (s *Stage) Errorf(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures = append(s.failures, fmt.Errorf(format, args...))
}

// FailNow ends a scene that has failed, and the calling goroutine.
func (s *Stage) FailNow() {
	s.cancel()
	runtime.Goexit()
}

// Context ends when the scene does.
func (s *Stage) Context() context.Context { return s.ctx }

// Version is that of the Java servers, or "" if the servers are Goddard's.
func (s *Stage) Version() string {
	java, _ := s.cfg.Server.(oracle.Java)
	return java.Version
}

// Go runs f beside the scene, and returns a channel that closes when f has ended.
func (s *Stage) Go(f func()) <-chan struct{} {
	done := make(chan struct{})
	s.others.Go(func() {
		defer close(done)
		f()
	})
	return done
}

// Sleep lets time pass.
func (s *Stage) Sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-s.ctx.Done():
		s.Errorf("the scene was cut short: %w", s.ctx.Err())
		s.FailNow()
	}
}

// Eventually calls try until it returns nil. what completes "waiting for ...".
func (s *Stage) Eventually(what string, try func() error) {
	deadline := time.Now().Add(patience)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			s.Errorf("gave up after %v of waiting for %s: %w", patience, what, err)
			s.FailNow()
		}
		s.Sleep(100 * time.Millisecond)
	}
}

// BeginCapture starts to capture the ports of the name server and of the brokers so far.
func (s *Stage) BeginCapture() {
	ports := []uint16{NameServerPort}
	for _, b := range s.brokers {
		port := uint16(b.node.Port)
		ports = append(ports, port-record.VIPBelow, port, port+1)
	}
	s.Sleep(settling)
	capture, err := StartCapture(ports)
	require.NoError(s, err)
	s.capture = capture
}

// EndCapture stops the capture. What the scene asks of the servers afterwards is not recorded.
func (s *Stage) EndCapture() {
	s.Sleep(settling)
	packets, err := s.capture.Stop()
	s.capture, s.recording.Packets = nil, packets
	require.NoError(s, err)
}
