package main

// The parts of the benchmark that run in a network namespace which has only loopback. Java's DLedger
// port and its proxy bind every interface, and let anyone append to the log.

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/conformance/harness/netns"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
)

// dirVariable gives the process in the namespace the run's folder, in which Goddard has been built.
const dirVariable = "GODDARD_BENCH_DIR"

// A part has a table of its own, and takes its rounds on one start of the servers.
type part struct {
	name    string // of its figures on the page, and the start of its cases' names
	cases   []caseGroup
	rows    []*row
	servers func(context.Context, []oracle.Server) ([]oracle.Server, error) // from the plan's
}

// parts returns those of which the plan has any case.
func (p *plan) parts() []part {
	all := []part{
		{dledgerPart, dledgerCases(), dledgerRows, func(_ context.Context, servers []oracle.Server) ([]oracle.Server, error) {
			return dledgerServers(servers), nil
		}},
		{grpcPart, grpcCases(), grpcRows, grpcServers},
	}
	return slices.DeleteFunc(all, func(t part) bool { return p.scale || !p.selects(t.cases) })
}

// checkPage fails, before anything is measured, if the run could not replace the page's figures with whole tables.
func (p *plan) checkPage() error {
	if p.page == "" {
		return nil
	}
	if len(p.parts()) == 0 || p.java != strings.Join(oracle.References(), ",") {
		return errors.New("-page needs a whole part and the default Java releases: give -run dledger or -run grpc, and neither -java nor -scale")
	}
	for _, t := range p.parts() {
		for _, group := range t.cases {
			if slices.ContainsFunc(group.cases, func(s step) bool { return !p.match.MatchString(s.name) }) {
				return fmt.Errorf("-page needs every %s case or none: give -run %[1]s", t.name)
			}
		}
		if _, _, err := splitPage(p.page, t.name); err != nil {
			return err
		}
	}
	return nil
}

// startParts runs this program again in a namespace, where it calls runParts.
func (p *plan) startParts(ctx context.Context, servers []oracle.Server) error {
	for _, t := range p.parts() {
		if _, err := t.servers(ctx, servers); err != nil { // no jar can be fetched in there
			return err
		}
	}
	cmd, err := netns.Command(ctx, os.Args[1:]...)
	if err != nil {
		return err
	}
	cmd.Env = append(cmd.Env, dirVariable+"="+p.dir)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("the DLedger and gRPC cases need a network namespace, which takes root or user namespaces: %w", err)
	}
	if err := cmd.Wait(); err != nil {
		return fmt.Errorf("the cases in the network namespace: %w", err)
	}
	return nil
}

func (p *plan) runParts(ctx context.Context) (err error) {
	if err := netns.SetUp(); err != nil {
		return err
	}
	if p.dir = os.Getenv(dirVariable); p.dir == "" {
		return errors.New(dirVariable + " is not set")
	}
	servers, err := p.servers(ctx)
	if err != nil {
		return err
	}
	for _, t := range p.parts() {
		err = errors.Join(err, p.runPart(ctx, t, servers))
	}
	return err
}

func (p *plan) runPart(ctx context.Context, t part, servers []oracle.Server) error {
	servers, err := t.servers(ctx, servers)
	if err != nil {
		return err
	}
	all, err := p.measure(ctx, t.cases, servers, 1)
	if err != nil {
		return err
	}
	text, missed := all.table(t.rows)
	fmt.Print("\n", text)
	err = errors.Join(os.MkdirAll(p.out, 0o755), os.WriteFile(filepath.Join(p.out, t.name+".md"), []byte(text), 0o644))
	if p.page != "" {
		err = errors.Join(err, replaceFigures(p.page, t.name, text))
	}
	return errors.Join(err, missedError(missed))
}
