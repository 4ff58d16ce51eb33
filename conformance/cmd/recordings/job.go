package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"

	"github.com/goddard-mq/goddard/conformance/cmd/recordings/scenes"
	"github.com/goddard-mq/goddard/conformance/cmd/recordings/stage"
	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
)

// goddard stands beside Java's versions, as the name of a server and of its folders.
const goddard = "goddard"

// evidenceDir is where a recording that fails leaves its logs.
const evidenceDir = "out/recordings"

// A job makes one recording of one server.
type job struct {
	// path is that of the files under pcaps/, without their endings.
	path string
	// server is goddard or a version of Java.
	server string
	record func(context.Context, stage.Config) (stage.Recording, error)
}

func jobs() (all []job) {
	for _, version := range oracle.References() {
		for _, r := range recordings() {
			if r.java.Has(version) {
				all = append(all, job{path.Join(version, r.name), version, r.record})
			}
		}
	}
	for _, server := range append([]string{goddard}, oracle.References()...) {
		for _, scene := range scenes.Healthy() {
			all = append(all, job{path.Join(server, scene.Name), server, scene.Record})
		}
		for _, scene := range scenes.Incidents() {
			all = append(all, job{path.Join("incidents", server, scene.Name), server, scene.Record})
		}
	}
	return all
}

// javaVersion is the version of the job's Java client, and of its servers if they are Java's.
func (j job) javaVersion() string {
	if j.server == goddard {
		return oracle.Reference5
	}
	return j.server
}

func resolve(ctx context.Context, version string) (oracle.Java, error) {
	release, err := oracle.Resolve(ctx, version)
	return oracle.Java{Release: release, Options: oracle.QuickStart()}, err
}

// make replaces the recording's files under out, unless the recording fails.
func (j job) make(ctx context.Context, built, out string) error {
	java, err := resolve(ctx, j.javaVersion())
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "goddard-recordings-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	cfg := stage.Config{Server: java, Java: java, Drivers: driver.NewSet(java), Dir: dir, Evidence: filepath.Join(evidenceDir, j.path)}
	if j.server == goddard {
		cfg.Server = oracle.Goddard{Bin: built}
	}
	cfg.Drivers.Reuse(built, dir)
	defer cfg.Drivers.Close()

	made, err := j.record(ctx, cfg)
	if err != nil {
		return fmt.Errorf("%s: %w", j.path, err)
	}
	return write(filepath.Join(out, j.path), made)
}

func write(base string, r stage.Recording) error {
	if err := os.MkdirAll(filepath.Dir(base), 0o755); err != nil {
		return err
	}
	files := map[string][]byte{
		".pcap.gz": r.Packets,
		".conf":    []byte("# The brokers' settings, apart from names, addresses and paths.\n" + r.Broker.String()),
	}
	if len(r.NameServer) > 0 {
		files[".namesrv.conf"] = []byte("# The name server's settings.\n" + r.NameServer.String())
	}
	var errs []error
	for ending, content := range files {
		errs = append(errs, os.WriteFile(base+ending, content, 0o644))
	}
	fmt.Printf("%s.pcap.gz: %d KiB\n", base, len(r.Packets)>>10)
	return errors.Join(errs...)
}
