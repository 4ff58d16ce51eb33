// Command conformance runs one set of scenarios on Apache RocketMQ and on
// Goddard, and reports on them. docs/conformance.md describes it.
//
// It exits with 0 if everything passed, 1 if something failed, 2 if it could
// not run, and 130 if it was interrupted.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/report"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// A second Ctrl-C ends this process at once, and its children with it.
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

var errFailed = errors.New("a scenario failed")

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	o, err := parse(args, stderr)
	if err == nil {
		err = o.run(ctx, stdout, stderr)
	}
	switch {
	case err == nil || errors.Is(err, flag.ErrHelp):
		return 0
	case ctx.Err() != nil:
		return 130
	case errors.Is(err, errFailed):
		return 1
	case !errors.Is(err, errUsage):
		fmt.Fprintln(stderr, "conformance:", err)
	}
	return 2
}

func (o *options) run(ctx context.Context, stdout, stderr io.Writer) error {
	if err := enterCheckout(); err != nil {
		return err
	}
	// A list needs no tools, unless a release has to be fetched for it.
	if !o.list {
		if err := o.checkTools(); err != nil {
			return err
		}
	}
	config := suite.Config{
		DefaultSet: !o.full, Match: o.match, Parallel: o.parallel, Update: o.update, Command: o.repeat,
		Progress: func(done, total int, result report.Result) {
			fmt.Fprintf(stdout, "[%*d/%d] %s\n", len(fmt.Sprint(total)), done, total, result.Line())
		},
	}
	if err := o.chooseServers(ctx, &config, stdout); err != nil {
		return err
	}
	names, err := config.Names(scenarios())
	if err != nil {
		return fmt.Errorf("%w; -full -list prints their names", err)
	}
	if o.list {
		fmt.Fprintln(stdout, strings.Join(names, "\n"))
		return nil
	}
	var notes []string
	if !o.prepare {
		closeRuntime, note, err := o.chooseRuntime(ctx, &config, stderr)
		if err != nil {
			return err
		}
		defer closeRuntime()
		if note != "" {
			fmt.Fprintln(stdout, note)
			notes = append(notes, note)
		}
	}
	remove, err := build(ctx, &config, stdout)
	if err != nil {
		return err
	}
	defer remove()
	if o.prepare {
		if slices.Contains(o.versions, oracle.Reference5) { // for the tests in checks/
			if _, err := oracle.ResolveSpring(ctx); err != nil {
				return err
			}
			if _, err := oracle.ResolveTools(ctx); err != nil {
				return err
			}
			if err := oracle.ResolveSDKs(ctx); err != nil {
				return err
			}
			if o.full {
				if _, err := driver.BuildRustSDK(ctx); err != nil {
					return err
				}
			}
		}
		fmt.Fprintln(stdout, "Ready to run offline.")
		return nil
	}
	out := cmp.Or(o.out, filepath.Join("out", "conformance"))
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	config.Out, config.Captures = filepath.Join(out, "failures"), filepath.Join(out, "captures")
	results, err := suite.Run(ctx, config, scenarios(), checks(ctx, o.replayAll)...)
	if results == nil {
		return err
	}
	results.Notes = append(notes, results.Notes...)
	return errors.Join(err, publish(results, out, stdout))
}

func publish(results *report.Run, out string, stdout io.Writer) error {
	page, data := filepath.Join(out, "report.html"), filepath.Join(out, "report.json")
	err := errors.Join(writeFile(page, results.WriteHTML), writeFile(data, results.WriteJSON))
	if err == nil {
		fmt.Fprintf(stdout, "\nThe report is in %s and %s. The run took %.0f s.\n", page, data, results.Seconds)
	}
	fmt.Fprint(stdout, "\n", results.Summary())
	if _, failed := results.Count(); err == nil && failed > 0 {
		return errFailed
	}
	return err
}

func writeFile(path string, write func(io.Writer) error) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(write(f), f.Close())
}
