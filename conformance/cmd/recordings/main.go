// Command recordings makes the files in pcaps/ again, each in a network
// namespace of its own. Run it at the top of the checkout; pcaps/README.md
// describes it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/netns"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
)

// builtVariable tells the process inside a namespace where the compiled programs are.
const builtVariable = "GODDARD_RECORDINGS_BUILT"

func main() {
	pattern := flag.String("run", "", "make only the recordings whose path, such as 5.5.0/mqadmin or incidents/goddard/no-route, matches this `regexp`")
	out := flag.String("out", "pcaps", "the `folder` to write to, which must exist")
	parallel := flag.Int("parallel", 3, "how many recordings to make at once")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *pattern, *out, *parallel)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "recordings:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, pattern, out string, parallel int) error {
	match, err := regexp.Compile(pattern)
	if err != nil {
		return err
	}
	if parallel < 1 {
		return fmt.Errorf("-parallel must be at least 1, not %d", parallel)
	}
	if _, err := os.Stat(out); err != nil {
		return fmt.Errorf("run this at the top of the checkout, or give -out: %w", err)
	}
	todo := slices.DeleteFunc(jobs(), func(j job) bool { return !match.MatchString(j.path) })
	if len(todo) == 0 {
		return fmt.Errorf("no recording matches %q", pattern)
	}
	if netns.Inside() {
		if err := netns.SetUp(); err != nil {
			return err
		}
		return todo[0].make(ctx, os.Getenv(builtVariable), out)
	}

	built, err := os.MkdirTemp("", "goddard-recordings-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(built) }()
	if err := build(ctx, todo, built); err != nil {
		return err
	}
	failures := make([]error, len(todo))
	var running errgroup.Group
	running.SetLimit(parallel)
	for i, j := range todo {
		running.Go(func() error {
			if err := j.makeInside(ctx, built, out); err != nil {
				failures[i] = fmt.Errorf("%s: %w", j.path, err)
			}
			return ctx.Err()
		})
	}
	if err := running.Wait(); err != nil {
		return err
	}
	return errors.Join(failures...)
}

// build fetches and compiles what the jobs need. It comes first, since a namespace has no
// network, and since a compiler would slow down the servers of a recording.
func build(ctx context.Context, todo []job, dir string) error {
	var releases []oracle.Java
	for _, version := range oracle.References() {
		if !slices.ContainsFunc(todo, func(j job) bool { return j.javaVersion() == version }) {
			continue
		}
		java, err := resolve(ctx, version)
		if err != nil {
			return err
		}
		releases = append(releases, java)
	}
	if slices.ContainsFunc(todo, func(j job) bool { return j.server == goddard }) {
		if _, err := oracle.BuildGoddard(ctx, dir); err != nil {
			return err
		}
	}
	return driver.NewSet(releases...).Build(ctx, dir)
}

// makeInside runs this program again, in new namespaces, for the one job.
func (j job) makeInside(ctx context.Context, built, out string) error {
	cmd, err := netns.Command(ctx, "-out", out, "-run", "^"+regexp.QuoteMeta(j.path)+"$")
	if err != nil {
		return err
	}
	cmd.Env = append(cmd.Env, builtVariable+"="+built)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}
