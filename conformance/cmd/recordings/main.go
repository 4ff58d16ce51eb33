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
	"syscall"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/netns"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
)

func main() {
	pattern := flag.String("run", "", "make only the recordings whose VERSION/NAME matches this `regexp`")
	out := flag.String("out", "pcaps", "the `folder` to write to, which must exist")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *pattern, *out)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "recordings:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, pattern, out string) error {
	match, err := regexp.Compile(pattern)
	if err != nil {
		return err
	}
	if _, err := os.Stat(out); err != nil {
		return fmt.Errorf("run this at the top of the checkout, or give -out: %w", err)
	}
	var todo []versionedRecording
	for _, version := range oracle.References() {
		for _, r := range recordings() {
			if t := (versionedRecording{r, version, out}); r.java.Has(version) && match.MatchString(t.String()) {
				todo = append(todo, t)
			}
		}
	}
	if len(todo) == 0 {
		return fmt.Errorf("no recording matches %q", pattern)
	}
	if netns.Inside() {
		if err := netns.SetUp(); err != nil {
			return err
		}
		return todo[0].make(ctx)
	}
	if err := fetchModules(ctx); err != nil {
		return err
	}
	var failures []error
	for _, t := range todo {
		if err := t.makeInside(ctx); ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", t, err))
		}
	}
	return errors.Join(failures...)
}

// fetchModules builds the Go driver once while there is a network.
func fetchModules(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "goddard-recordings-")
	if err != nil {
		return err
	}
	return errors.Join(driver.NewSet().Build(ctx, dir), os.RemoveAll(dir))
}

func (t versionedRecording) makeInside(ctx context.Context) error {
	if _, err := oracle.Resolve(ctx, t.version); err != nil {
		return err
	}
	cmd, err := netns.Command(ctx, "-out", t.out, "-run", "^"+regexp.QuoteMeta(t.String())+"$")
	if err != nil {
		return err
	}
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}
