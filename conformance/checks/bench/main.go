// Bench measures Goddard and both reference versions of Java in one run, or with -scale
// Goddard alone at its extremes, and fails if a target is missed. docs/performance.md
// gives the method.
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
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/apache/rocketmq-client-go/v2/rlog"

	"github.com/goddard-mq/goddard/conformance/harness/netns"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
)

// A plan is the same for every server.
type plan struct {
	warmup, count, backlog int64
	period, soak           time.Duration
	rounds                 int
	java, dir, out, page   string
	match                  *regexp.Regexp
	scale                  bool

	// paced is the rate at which delivery is timed: half of the first Java's top rate.
	paced float64
}

func main() {
	if len(os.Args) == 4 {
		if part := map[string]func(string, string) error{floorArgument: runFloor, readerArgument: runReader}[os.Args[1]]; part != nil {
			exit(part(os.Args[2], os.Args[3]))
		}
	}
	p := &plan{match: regexp.MustCompile("")}
	flag.Int64Var(&p.warmup, "warmup", 600_000, "messages to send to each broker before the base case")
	flag.Int64Var(&p.count, "count", 600_000, "messages in the base case")
	flag.DurationVar(&p.period, "period", 3*time.Second, "how long to measure each other case, after as long to warm up")
	flag.IntVar(&p.rounds, "rounds", 3, "times to measure each server")
	flag.StringVar(&p.java, "java", strings.Join(oracle.References(), ","), "RocketMQ `versions` to compare with; none for no comparison")
	flag.StringVar(&p.dir, "dir", cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"), "a folder on a disk, for one store at a time")
	flag.StringVar(&p.out, "out", "out/bench", "the folder for the table and the chart")
	flag.StringVar(&p.page, "page", "", "a Markdown `file` whose DLedger or gRPC figures are to be replaced, such as docs/performance.md")
	flag.BoolVar(&p.scale, "scale", false, "run the cases of scale, on Goddard alone")
	flag.Int64Var(&p.backlog, "backlog", 100_000_000, "with -scale, the messages in the backlog, if they fit")
	flag.DurationVar(&p.soak, "soak", 20*time.Minute, "with -scale, how long the soak lasts")
	flag.Func("run", "run only the cases that match this `regexp`; those of DLedger start with dledger, and those of gRPC with grpc", func(text string) (err error) {
		p.match, err = regexp.Compile(text)
		return err
	})
	flag.Parse()
	if p.warmup < 1 || p.count < 1 || p.rounds < 1 || p.backlog < 1000 || p.period <= 0 || p.soak <= 0 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "bench: it takes only flags, with counts and times above 0 and -backlog from 1000")
		os.Exit(2)
	}
	rlog.SetLogLevel("fatal")
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := p.run(ctx)
	stop()
	exit(err)
}

func exit(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func (p *plan) run(ctx context.Context) (err error) {
	if netns.Inside() {
		return p.runParts(ctx)
	}
	if err := p.checkMachine(); err != nil {
		return err
	}
	if err := p.checkPage(); err != nil {
		return err
	}
	if p.dir, err = filepath.Abs(p.dir); err != nil {
		return err
	}
	if p.dir, err = os.MkdirTemp(p.dir, "goddard-bench-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(p.dir)) }()
	caseGroups, rows := comparisons(), comparedRows
	if p.scale {
		caseGroups, rows, p.java, p.rounds = extremes(), scaleRows, "none", 1
	}
	hasUsual, hasParts := p.selects(caseGroups), len(p.parts()) > 0
	if !hasUsual && !hasParts {
		return fmt.Errorf("no case matches %q", p.match)
	}
	if _, err := oracle.BuildGoddard(ctx, p.bin()); err != nil {
		return err
	}
	servers, err := p.servers(ctx)
	if err != nil {
		return err
	}
	fmt.Println(describeMachine())
	var unmet error
	if hasUsual {
		all, err := p.measure(ctx, caseGroups, servers, p.rounds)
		if err != nil {
			return err
		}
		unmet = p.publish(all, rows)
	}
	if hasParts {
		unmet = errors.Join(unmet, p.startParts(ctx, servers))
	}
	return unmet
}

// selects reports whether the plan has any of these cases.
func (p *plan) selects(caseGroups []caseGroup) bool {
	return slices.ContainsFunc(caseGroups, func(g caseGroup) bool {
		return slices.ContainsFunc(g.cases, func(s step) bool { return p.match.MatchString(s.name) })
	})
}

func (p *plan) measure(ctx context.Context, caseGroups []caseGroup, servers []oracle.Server, rounds int) (results, error) {
	// The load gets one core at most, and no idle thread spins on the server's.
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(1000) // or its own collections would be most of the latency that it sees

	all := results{}
	for round := range rounds {
		if rounds > 1 {
			fmt.Println("Round", round+1)
		}
		for _, l := range caseGroups {
			for turn := range servers {
				// Each round starts with another server, so none always follows the same one.
				server := servers[(round+turn)%len(servers)]
				if err := p.runGroup(ctx, l, server, all); err != nil {
					return nil, fmt.Errorf("%s on %s: %w", l.name, server.Name(), err)
				}
			}
		}
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("no case that matches %q runs on these servers", p.match)
	}
	return all, nil
}

// bin is the folder in which Goddard is built.
func (p *plan) bin() string { return filepath.Join(p.dir, "bin") }

// servers returns each Java, then Goddard and the floor.
func (p *plan) servers(ctx context.Context) (servers []oracle.Server, err error) {
	for version := range strings.SplitSeq(p.java, ",") {
		if version == "none" {
			continue
		}
		if _, err := oracle.JVM.Path(); err != nil {
			return nil, err
		}
		release, err := oracle.Resolve(ctx, version)
		if err != nil {
			return nil, err
		}
		servers = append(servers, oracle.Java{Release: release, Options: oracle.FullSpeed()})
	}
	goddard := oracle.Goddard{Bin: p.bin()}
	if servers = append(servers, goddard); !p.scale {
		servers = append(servers, floor{goddard})
	}
	return servers, nil
}

// diskNeeded is a generous bound on one store of a comparison.
func (p *plan) diskNeeded() uint64 {
	if !p.scale && !p.selects(comparisons()) && !p.selects(dledgerCases()) { // only gRPC's cases
		return uint64(2*p.warmup+int64(p.rounds+1)*p.count)*1536 + 1<<30
	}
	return uint64(p.warmup+p.count)*1536 + 16<<30
}
