package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/goddard-mq/goddard/conformance/harness/containers"
	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
)

// checkTools names every missing tool at once.
func (o *options) checkTools() error {
	tools := []oracle.Tool{oracle.Go}
	if len(o.versions) > 0 || o.home != "" {
		tools = append(tools, oracle.JVM, oracle.Javac)
	}
	if slices.ContainsFunc(o.versions, func(version string) bool { return !oracle.Cached(version) }) {
		tools = append(tools, oracle.Maven)
	}
	if len(o.versions) > 0 && oracle.HasPythonClient {
		tools = append(tools, oracle.Python)
	}
	var missing []error
	for _, tool := range tools {
		_, err := tool.Path()
		missing = append(missing, err)
	}
	return errors.Join(missing...)
}

// enterCheckout moves to the top of the checkout that holds the working directory.
func enterCheckout() error {
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "conformance", "cmd", "conformance")); err == nil {
			return os.Chdir(dir)
		}
	}
	return errors.New("run this inside a checkout of Goddard: it compiles the servers and drivers from there")
}

// chooseServers fills in enough to list the scenarios. Nothing is compiled yet.
func (o *options) chooseServers(ctx context.Context, config *suite.Config, stdout io.Writer) error {
	var releases []oracle.Release
	for _, version := range o.versions {
		if !oracle.Cached(version) && !o.list {
			fmt.Fprintf(stdout, "Fetching RocketMQ %q with Maven, once.\n", version)
		}
		release, err := oracle.Resolve(ctx, version)
		if err != nil {
			return err
		}
		if !o.list && !o.prepare { // which start no server
			if err := oracle.Share(ctx, release); err != nil {
				fmt.Fprintln(stdout, "Java's servers will start more slowly:", err)
			}
		}
		releases = append(releases, release)
	}
	if o.home != "" {
		release, err := oracle.FromHome(o.home)
		if err != nil {
			return err
		}
		releases = append(releases, release)
	}
	var java []oracle.Java
	for _, release := range releases {
		if slices.ContainsFunc(java, func(j oracle.Java) bool { return j.Version == release.Version }) {
			return fmt.Errorf("RocketMQ %s is selected twice", release.Version)
		}
		java = append(java, oracle.Java{Release: release, Options: append(oracle.QuickStart(), oracle.IPv4Only)})
	}
	config.Drivers = driver.NewSet(java...)
	if len(o.versions) > 0 { // -home alone fetches nothing
		config.Drivers.AddOlderClients(java[0].Options)
	}
	if o.javaServers {
		config.Java = java
	}
	if o.goddardServers {
		config.Goddard = oracle.Goddard{}
	}
	return nil
}

// chooseRuntime prefers containers, and returns a note if it has to do without.
func (o *options) chooseRuntime(ctx context.Context, config *suite.Config, stderr io.Writer) (closeIt func(), note string, err error) {
	if o.containers == never {
		return func() {}, "", nil
	}
	engine, err := containers.Open(ctx)
	if errors.Is(err, containers.ErrUnavailable) && o.containers == auto {
		return func() {}, fmt.Sprintf("Local processes stand in for containers, and a cut-off node is paused instead.\n%v", err), nil
	}
	if err != nil {
		return nil, "", err
	}
	config.Runtime, config.Shared = engine, engine
	return func() {
		if err := engine.Close(); err != nil {
			fmt.Fprintln(stderr, "conformance: clean up Docker:", err)
		}
	}, "", nil
}

// build compiles Goddard and the drivers. remove stops and deletes them.
func build(ctx context.Context, config *suite.Config, stdout io.Writer) (remove func(), err error) {
	fmt.Fprintln(stdout, "Compiling the drivers and servers.")
	dir, err := os.MkdirTemp("", "goddard-programs-")
	if err != nil {
		return nil, err
	}
	drivers := config.Drivers
	remove = func() {
		drivers.Close()
		_ = os.RemoveAll(dir)
	}
	err = drivers.Build(ctx, filepath.Join(dir, "drivers"))
	if err == nil && config.Goddard != nil {
		config.Goddard, err = oracle.BuildGoddard(ctx, filepath.Join(dir, "bin"))
	}
	if err != nil {
		remove()
		return nil, err
	}
	return remove, nil
}
