package main

// The DLedger part of the benchmark. Java's DLedger port binds every interface and lets anyone
// append to the log, so this part runs in a network namespace that has only loopback.

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/goddard-mq/goddard/conformance/harness/netns"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
)

// dirVariable gives the process in the namespace the run's folder, in which Goddard has been built.
const dirVariable = "GODDARD_BENCH_DIR"

// dledgerPart names this part's figures on the page.
const dledgerPart = "dledger"

// checkPage fails, before anything is measured, if the run could not replace the page's figures with a whole table.
func (p *plan) checkPage() error {
	if p.page == "" {
		return nil
	}
	isWhole := !p.scale && p.java == strings.Join(oracle.References(), ",")
	for _, group := range dledgerCases() {
		for _, s := range group.cases {
			isWhole = isWhole && p.match.MatchString(s.name)
		}
	}
	if !isWhole {
		return errors.New("-page needs every DLedger case and both Java releases: give -run dledger, and neither -java nor -scale")
	}
	_, _, err := splitPage(p.page, dledgerPart)
	return err
}

// startDLedger runs this program again in a namespace, where it calls runDLedger.
func (p *plan) startDLedger(ctx context.Context) error {
	cmd, err := netns.Command(ctx, os.Args[1:]...)
	if err != nil {
		return err
	}
	cmd.Env = append(cmd.Env, dirVariable+"="+p.dir)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("the DLedger cases need a network namespace, which takes root or user namespaces: %w", err)
	}
	if err := cmd.Wait(); err != nil {
		return fmt.Errorf("the DLedger cases: %w", err)
	}
	return nil
}

func (p *plan) runDLedger(ctx context.Context) error {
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
	all, err := p.measure(ctx, dledgerCases(), dledgerServers(servers), 1)
	if err != nil {
		return err
	}
	text, missed := all.table(dledgerRows)
	fmt.Print("\n", text)
	err = errors.Join(os.MkdirAll(p.out, 0o755), os.WriteFile(filepath.Join(p.out, "dledger.md"), []byte(text), 0o644))
	if p.page != "" {
		err = errors.Join(err, replaceFigures(p.page, dledgerPart, text))
	}
	return errors.Join(err, missedError(missed))
}
