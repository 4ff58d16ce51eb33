package driver

import (
	"context"
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
)

//go:embed java/*.java
var javaSources embed.FS

// Build compiles the Go driver, and the Java driver against each release, into
// dir, where they will also keep their logs. It fetches the older clients on
// first use. The working directory must be inside the checkout.
func (s *Set) Build(ctx context.Context, dir string) (err error) {
	if s.dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	s.built = s.dir
	versions := s.JavaVersions()
	builds, ctx := errgroup.WithContext(ctx)
	builds.Go(func() error {
		return compile(ctx, oracle.Go, "build", "-o", s.goProgram(), "github.com/goddard-mq/goddard/conformance/harness/driver/goclient")
	})
	for i := range s.java {
		builds.Go(func() error { return s.buildJava(ctx, &s.java[i]) })
	}
	if s.oldJava != nil && !slices.Contains(versions, s.oldJava.Version) {
		builds.Go(func() (err error) {
			if s.oldJava.Release, err = oracle.ResolveOldJavaClient(ctx); err != nil {
				return err
			}
			return s.buildJava(ctx, s.oldJava)
		})
	}
	if s.python {
		builds.Go(func() error { return s.buildPython(ctx) })
	}
	return builds.Wait()
}

// Reuse takes the place of [Set.Build] for a set without the older clients. It runs the
// programs that another set has compiled into built, and keeps their logs in dir. Both
// paths must be absolute.
func (s *Set) Reuse(built, dir string) {
	s.built, s.dir = built, dir
	for i := range s.java {
		java := &s.java[i]
		java.Classes = append(slices.Clone(java.Classes), s.classesOf(java))
	}
}

func (s *Set) classesOf(java *oracle.Java) string { return filepath.Join(s.built, java.Name()) }

// The suffix is for Windows, and harms nothing elsewhere.
func (s *Set) goProgram() string { return filepath.Join(s.built, "goclient.exe") }

func (s *Set) buildJava(ctx context.Context, java *oracle.Java) error {
	dir := s.classesOf(java)
	if err := os.CopyFS(dir, javaSources); err != nil {
		return err
	}
	sources, err := javaSources.ReadDir("java")
	if err != nil {
		return err
	}
	args := []string{"-J-XX:TieredStopAtLevel=1", "-encoding", "UTF-8", "-proc:none", "-nowarn", "-cp", java.ClassPath(), "-d", dir}
	for _, source := range sources {
		if source.Name() != "Poller.java" || java.Version != oracle.OldJavaClientVersion {
			args = append(args, filepath.Join(dir, "java", source.Name()))
		}
	}
	java.Classes = append(slices.Clone(java.Classes), dir)
	if err := compile(ctx, oracle.Javac, args...); err != nil {
		return fmt.Errorf("RocketMQ %s: %w", java.Version, err)
	}
	return nil
}

func compile(ctx context.Context, tool oracle.Tool, args ...string) error {
	compiler, err := tool.Path()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, compiler, args...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("compile a driver with %s: %w\n%s", tool, err, out)
	}
	return nil
}
