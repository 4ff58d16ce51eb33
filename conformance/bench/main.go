// Bench measures Goddard and both reference versions of Java in one run, and
// fails if Goddard misses a target. docs/performance.md gives the method.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/goddard-mq/goddard/conformance/oracle"
)

// A plan is the same for every server.
type plan struct {
	warmup, count int64
	rounds        int
	java          string
	dir           string
}

func main() {
	var p plan
	flag.Int64Var(&p.warmup, "warmup", 1_000_000, "messages to send to each broker before measuring")
	flag.Int64Var(&p.count, "count", 2_000_000, "messages to measure")
	flag.IntVar(&p.rounds, "rounds", 3, "times to measure each server")
	flag.StringVar(&p.java, "java", strings.Join(oracle.References(), ","), "RocketMQ `versions` to compare with; none for no comparison")
	flag.StringVar(&p.dir, "dir", cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"), "a folder on a disk, for one store at a time")
	flag.Parse()
	if p.warmup < 0 || p.count < 1 || p.rounds < 1 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "bench: it takes only flags, with -count and -rounds above 0 and -warmup not below")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := p.run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (p plan) run(ctx context.Context) (err error) {
	if err := p.checkMachine(); err != nil {
		return err
	}
	if p.dir, err = filepath.Abs(p.dir); err != nil {
		return err
	}
	if p.dir, err = os.MkdirTemp(p.dir, "goddard-bench-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(p.dir)) }()
	servers, err := p.servers(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("%s\n%d rounds of %d messages, each after %d to warm up\n", describeMachine(), p.rounds, p.count, p.warmup)
	// The load gets one core at most, and no idle thread spins on the server's.
	runtime.GOMAXPROCS(1)

	all := make([]series, len(servers))
	for round := range p.rounds {
		for turn := range servers {
			// Each round starts with another server, so none always follows the same one.
			i := (round + turn) % len(servers)
			all[i].name = servers[i].Name()
			fmt.Printf("round %d, %s: ", round+1, all[i].name)
			s, err := p.measure(ctx, servers[i])
			if err != nil {
				fmt.Println("failed")
				return fmt.Errorf("%s: %w", all[i].name, err)
			}
			fmt.Printf("%.0f sends a second\n", s.Rate)
			all[i].samples = append(all[i].samples, s)
		}
	}
	return report(os.Stdout, all[0], all[1:])
}

// servers returns Goddard, then each Java.
func (p plan) servers(ctx context.Context) ([]oracle.Server, error) {
	goddard, err := oracle.BuildGoddard(ctx, filepath.Join(p.dir, "bin"))
	if err != nil {
		return nil, err
	}
	servers := []oracle.Server{goddard}
	if p.java == "none" {
		return servers, nil
	}
	if _, err := oracle.JVM.Path(); err != nil {
		return nil, err
	}
	for version := range strings.SplitSeq(p.java, ",") {
		release, err := oracle.Resolve(ctx, version)
		if err != nil {
			return nil, err
		}
		servers = append(servers, oracle.Java{Release: release, Options: oracle.FullSpeed()})
	}
	return servers, nil
}

// diskNeeded is a generous bound on one store: 1.5 KiB for a record and its
// entries, and the files that Java makes ahead of need.
func (p plan) diskNeeded() uint64 { return uint64(p.warmup+p.count)*1536 + 3<<30 }
