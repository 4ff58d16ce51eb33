package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
)

const command = "go run ./conformance/cmd/conformance"

// The values of -containers.
const (
	auto   = "auto"
	always = "always"
	never  = "never"
)

type options struct {
	versions                    []string
	home, out, containers       string
	javaServers, goddardServers bool
	match                       *regexp.Regexp
	parallel                    int
	full, list, prepare, update bool
	replayAll                   bool
	// repeat is the command line without what a repeated failure must not keep.
	repeat string
}

// errUsage means that the flag package has said what is wrong.
var errUsage = errors.New("bad usage")

func parse(args []string, stderr io.Writer) (*options, error) {
	o := &options{}
	flags := flag.NewFlagSet("conformance", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Usage = func() {
		fmt.Fprintf(stderr, "Runs one set of scenarios on Apache RocketMQ and on Goddard.\n\nUsage: %s [options]\n\n", command)
		flags.PrintDefaults()
	}
	java := flags.String("java", "", "RocketMQ `versions` for Java's servers and clients, with commas, or none\n(default "+
		strings.Join(oracle.References(), ",")+", or none with -home)")
	flags.StringVar(&o.home, "home", "", "use the RocketMQ that is installed in this `ROCKETMQ_HOME`")
	servers := flags.String("servers", "java,goddard", "the `servers` to run on: java, goddard or both")
	flags.BoolVar(&o.full, "full", false, "run every scenario with every client and version, and not only the default set")
	run := flags.String("run", "", "run only what matches this `regexp`, of the names that -full -list prints")
	flags.BoolVar(&o.replayAll, "replay-all", false, "also replay the captures of the scenarios that build their own clusters")
	flags.BoolVar(&o.list, "list", false, "print the names of the selected scenarios, and run nothing")
	flags.StringVar(&o.containers, "containers", auto, "`when` servers run in containers: auto, always or never")
	flags.BoolVar(&o.prepare, "prepare", false, "fetch and compile all that an offline run needs, and run nothing")
	flags.BoolVar(&o.update, "update", false, "rewrite docs/compatibility.md from the results")
	flags.IntVar(&o.parallel, "parallel", 0, "run `N` scenarios at once (default 4 for each CPU, up to 16)")
	flags.StringVar(&o.out, "out", "", "the `folder` for reports, captures and failures (default out/conformance)")
	if err := flags.Parse(args); err != nil {
		return nil, errors.Join(errUsage, err)
	}

	switch {
	case flags.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q: select scenarios with -run", flags.Arg(0))
	case !slices.Contains([]string{auto, always, never}, o.containers):
		return nil, fmt.Errorf("-containers is auto, always or never, not %q", o.containers)
	case o.parallel < 0:
		return nil, fmt.Errorf("-parallel is %d, and cannot be negative", o.parallel)
	case *java == "" && o.home == "":
		o.versions = oracle.References()
	case *java != "" && *java != "none":
		o.versions = strings.Split(*java, ",")
	}
	for server := range strings.SplitSeq(*servers, ",") {
		switch server {
		case "java":
			o.javaServers = true
		case "goddard":
			o.goddardServers = true
		default:
			return nil, fmt.Errorf("-servers takes java and goddard, not %q; -java chooses versions", server)
		}
	}
	var err error
	if o.match, err = regexp.Compile(*run); err != nil {
		return nil, fmt.Errorf("-run: %w", err)
	}
	o.full = o.full || *run != ""
	// The run moves to the top of the checkout.
	for _, path := range []*string{&o.home, &o.out} {
		if *path != "" {
			if *path, err = filepath.Abs(*path); err != nil {
				return nil, err
			}
		}
	}
	o.repeat = command
	flags.Visit(func(f *flag.Flag) {
		if f.Name != "run" && f.Name != "update" {
			o.repeat += " " + shellWord("-"+f.Name+"="+f.Value.String())
		}
	})
	return o, nil
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_=,./-]+$`)

func shellWord(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
