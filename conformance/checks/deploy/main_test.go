//go:build linux && conformance

package deploy

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/apache/rocketmq-client-go/v2/rlog"
	"golang.org/x/sync/errgroup"

	_ "github.com/goddard-mq/goddard/broker/standalone" // a change to the servers ends a cached pass
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
)

// These are set once, before any test. Naming a registry keeps Docker from looking for one.
var (
	prefix             = fmt.Sprint("goddard-deploy-", os.Getpid())
	repository         = "localhost/" + prefix
	bareBase, javaBase = repository + ":bare-base", repository + ":java-base"
	slim, full         = repository + ":test", repository + ":test-full"

	archive string
	tools   oracle.Release
)

func TestMain(m *testing.M) {
	rlog.SetLogLevel("fatal")
	dist, err := os.MkdirTemp("", prefix)
	code := 1
	if err == nil {
		if err = build(dist); err == nil {
			code = m.Run()
		}
		images, _ := run("docker", "images", "--format", "{{.Repository}}:{{.Tag}}", repository)
		_, _ = run("docker", append([]string{"rmi"}, strings.Fields(images)...)...)
		err = errors.Join(err, os.RemoveAll(dist))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// run runs a program at the top of the checkout.
func run(program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = filepath.Join("..", "..", "..")
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s %q: %w\n%s", program, args, err, out[max(0, len(out)-4000):])
	}
	return strings.TrimSpace(string(out)), err
}

func build(dist string) (err error) {
	if tools, err = oracle.ResolveTools(context.Background()); err != nil {
		return err
	}
	platform := "linux-" + runtime.GOARCH
	archive = filepath.Join(dist, "goddard-test-"+platform+".tar.gz")
	// Without -trimpath, what the other tests have compiled serves here too.
	makes := func(args ...string) []string {
		return append([]string{"make", "VERSION=test", "IMAGE=" + repository, "TRIMPATH=", "ARGS=--quiet --network none"}, args...)
	}
	var all errgroup.Group
	for _, steps := range [][][]string{
		{makes("dist", "PLATFORMS="+platform, "DIST="+dist), {".ci/base-image", bareBase, "prometheus"}, makes("image", "BASE="+bareBase)},
		{{".ci/base-image", javaBase, "java"}, makes("image-full", "JAVA_BASE="+javaBase, "JARS="+tools.Lib)},
	} {
		all.Go(func() error {
			for _, step := range steps {
				if _, err := run(step[0], step[1:]...); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return all.Wait()
}
