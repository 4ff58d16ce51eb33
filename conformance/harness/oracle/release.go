// Package oracle finds releases of Apache RocketMQ and runs them, and
// Goddard's own programs, for tests and benchmarks to measure against.
//
// A [Release] is a folder of jars. A [Server] turns a [Node] into a
// [Command], which is plain data that a container can run as well as [Start].
package oracle

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// The releases that Goddard is measured against.
const (
	Reference4 = "4.9.7"
	Reference5 = "5.5.0"
)

// References lists the reference versions, oldest first.
func References() []string { return []string{Reference4, Reference5} }

// CacheEnv names the environment variable that moves the cache of jars.
const CacheEnv = "GODDARD_CACHE"

// A Release is one version of Apache RocketMQ.
type Release struct {
	Version string
	// Lib is the folder that holds its jars, as the JVM will see it.
	Lib string
}

// ClassPath names every jar of the release.
func (r Release) ClassPath() string { return r.Lib + "/*" }

// A version becomes a path and a piece of XML, so it is held to this form.
var versionForm = regexp.MustCompile(`^[0-9]+\.[0-9]+\.[0-9]+[A-Za-z0-9.-]*$`)

// FromHome returns the release that is installed in a ROCKETMQ_HOME. Only
// its jars are used: its configuration names other people's addresses.
func FromHome(home string) (Release, error) {
	lib, err := filepath.Abs(filepath.Join(home, "lib"))
	if err != nil {
		return Release{}, err
	}
	jars, err := os.ReadDir(lib)
	if err != nil {
		return Release{}, fmt.Errorf("%q is not a ROCKETMQ_HOME: %w", home, err)
	}
	for _, jar := range jars {
		rest, ok := strings.CutPrefix(jar.Name(), "rocketmq-broker-")
		if version, isJar := strings.CutSuffix(rest, ".jar"); ok && isJar && versionForm.MatchString(version) {
			return Release{Version: version, Lib: lib}, nil
		}
	}
	return Release{}, fmt.Errorf("%q is not a ROCKETMQ_HOME: it has no lib/rocketmq-broker-VERSION.jar", home)
}

// Resolve returns a published release, which Maven fetches on first use.
// Afterwards it needs neither Maven nor a network. Any number of processes
// may call it at once.
func Resolve(ctx context.Context, version string) (Release, error) {
	if !versionForm.MatchString(version) {
		return Release{}, fmt.Errorf("%q is not a RocketMQ version such as %s", version, Reference5)
	}
	cache, err := cacheDir()
	if err != nil {
		return Release{}, err
	}
	home := homeIn(cache, version)
	if _, err := os.Stat(home); err != nil {
		if err := fetch(ctx, home, version, "client", "namesrv", "broker", "tools"); err != nil {
			return Release{}, fmt.Errorf("resolve RocketMQ %s: %w", version, err)
		}
	}
	return FromHome(home)
}

// Cached reports whether [Resolve] would find a version without Maven.
func Cached(version string) bool {
	cache, err := cacheDir()
	if err != nil || !versionForm.MatchString(version) {
		return false
	}
	_, err = os.Stat(homeIn(cache, version))
	return err == nil
}

func homeIn(cache, version string) string { return filepath.Join(cache, "rocketmq-"+version) }

func cacheDir() (string, error) {
	if dir := os.Getenv(CacheEnv); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("no folder for RocketMQ's jars, so set %s: %w", CacheEnv, err)
	}
	return filepath.Join(dir, "goddard"), nil
}

// fetch fills a private folder and renames it to home, so home is either
// absent or complete.
func fetch(ctx context.Context, home, version string, parts ...string) error {
	mvn, err := Maven.Path()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(home), 0o755); err != nil {
		return err
	}
	// Maven 3.8 does not guard its own repository against a second Maven.
	unlock, err := lock(ctx, filepath.Join(filepath.Dir(home), "lock"))
	if err != nil {
		return err
	}
	defer unlock()
	if _, err := os.Stat(home); err == nil {
		return nil
	}
	scratch, err := os.MkdirTemp(filepath.Dir(home), "resolving-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	if err := os.WriteFile(filepath.Join(scratch, "pom.xml"), []byte(pom(version, parts)), 0o644); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, mvn, "--batch-mode", "--quiet",
		"dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=home/lib")
	cmd.Dir = scratch
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("mvn: %w\n%s", err, lastLines(string(out), 15))
	}
	return os.Rename(filepath.Join(scratch, "home"), home)
}

func pom(version string, parts []string) string {
	var b strings.Builder
	b.WriteString(`<project xmlns="http://maven.apache.org/POM/4.0.0"><modelVersion>4.0.0</modelVersion>` +
		`<groupId>goddard</groupId><artifactId>oracle</artifactId><version>1</version><dependencies>`)
	for _, part := range parts {
		fmt.Fprintf(&b, `<dependency><groupId>org.apache.rocketmq</groupId>`+
			`<artifactId>rocketmq-%s</artifactId><version>%s</version></dependency>`, part, version)
	}
	b.WriteString("</dependencies></project>\n")
	return b.String()
}

func lastLines(text string, n int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}
