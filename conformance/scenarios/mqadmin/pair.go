// Package mqadmin runs each sub-command of a release's mqadmin on that release's
// servers and on Goddard's, and compares what it prints. It also tries
// `goddard admin` on every server.
package mqadmin

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
)

// settling is how long Java may take to show the effect of a change.
const settling = suite.Patience / 4

// A side is one cluster, and the values that are its own. A command names one as
// $name, and in its output each is replaced by that name.
type side struct {
	*suite.T
	values map[string]string
	last   string // what the last command printed
}

// A pair is Java's side and then Goddard's.
type pair struct {
	t     *suite.T
	sides [2]*side
}

func newPair(t *suite.T) *pair {
	// mqadmin leaves threads behind, and its capture of output takes the whole JVM's.
	t = t.As(driver.Kind{Java: t.Version(), Apart: "-mqadmin"})
	t.Cleanup(t.EndDriver)
	p := &pair{t: t}
	java, goddard := t.Pair()
	for i, cluster := range []*suite.Cluster{java, goddard} {
		dir, err := os.MkdirTemp("", "goddard-mqadmin-")
		if err != nil {
			t.Fatalf("%v", err)
		}
		t.Cleanup(func() { _ = os.RemoveAll(dir) })
		p.sides[i] = &side{T: t.On(cluster), values: map[string]string{
			"broker": t.AddrOf(cluster.Broker()), "namesrv": t.AddrOf(cluster.NameServer()), "dir": dir,
			"brokerItself": cluster.Broker().Addr(), "namesrvItself": cluster.NameServer().Addr(),
		}}
	}
	return p
}

func (p *pair) each(do func(*side)) {
	for _, s := range p.sides {
		do(s)
	}
}

// run returns a command's output, in the form in which it is compared.
func (s *side) run(command string) []string {
	args := strings.Fields(command)
	for i := range args {
		args[i] = os.Expand(args[i], func(name string) string { return s.values[name] })
	}
	// A failure is in the output too.
	s.last, _ = s.TryAdminFor(endless[args[0]], args...)
	text := s.last + s.filesIn(s.last)
	names := slices.SortedFunc(maps.Keys(s.values), func(a, b string) int { return cmp.Compare(len(s.values[b]), len(s.values[a])) })
	for _, name := range names {
		text = regexp.MustCompile(regexp.QuoteMeta(s.values[name])+`\b`).ReplaceAllLiteralString(text, "$"+name)
	}
	return normalise(args[0], s.Version(), text)
}

// endless holds the lines after which a command that never ends is interrupted.
var endless = map[string]int{"clusterRT": 2}

var writtenFile = regexp.MustCompile(`Message Body Path: +(\S+)|export (\S+) success`)

// filesIn returns the content of the files that a command says it wrote, and removes them.
func (s *side) filesIn(output string) (text string) {
	for _, match := range writtenFile.FindAllStringSubmatch(output, -1) {
		content, err := os.ReadFile(match[1] + match[2])
		if err != nil {
			continue // it was named twice
		}
		_ = os.Remove(match[1] + match[2])
		text += "\n" + flatten(content)
	}
	return text
}

// try returns how the outputs of a command differ. Both must match shows, so that
// two equal failures are not taken for agreement.
func (p *pair) try(command, shows string) error {
	name := strings.Fields(command)[0]
	java, ours := p.sides[0].run(command), p.sides[1].run(command)
	if slices.Contains(keyed, name) {
		java, ours = commonKeys(java, ours), commonKeys(ours, java)
	}
	if err := judge(java, ours, shows); err != nil {
		return fmt.Errorf("mqadmin %s %w", command, err)
	}
	p.t.ComparedCommand(name)
	return nil
}

// errJavaAlone means that a command worked on Goddard and not on Java.
var errJavaAlone = errors.New("failed on Java alone")

func judge(java, ours []string, shows string) error {
	expected := regexp.MustCompile("(?ms)" + shows)
	javaText, ourText := strings.Join(java, "\n"), strings.Join(ours, "\n")
	switch difference := differ(java, ours); {
	case expected.MatchString(ourText) && !expected.MatchString(javaText):
		return fmt.Errorf("%w, where it does not show %s:\n%s", errJavaAlone, shows, javaText)
	case difference != "":
		return fmt.Errorf("prints otherwise (- Java, + Goddard):\n%s", difference)
	case !expected.MatchString(ourText):
		return fmt.Errorf("agrees, but does not show %s:\n%s", shows, ourText)
	}
	return nil
}

// report ends the scenario at a failure on Java alone, since the sides differ from then on.
func (p *pair) report(err error) {
	if errors.Is(err, errJavaAlone) {
		p.t.JavaSide().Fatalf("%v", err)
	}
	if err != nil {
		p.t.Errorf("%v", err)
	}
}

// once compares a command that changes something.
func (p *pair) once(command, shows string) { p.report(p.try(command, shows)) }

// reads compares a command that may be repeated until Java has caught up.
func (p *pair) reads(command, shows string) {
	err := p.try(command, shows)
	patience := settling
	if p.t.Failed() { // waiting out each later difference would only hide the last ones
		patience = time.Millisecond
	}
	for deadline := time.Now().Add(patience); err != nil && time.Now().Before(deadline); err = p.try(command, shows) {
		time.Sleep(500 * time.Millisecond)
	}
	p.report(err)
}

// learn names a value in what the last command printed.
func (p *pair) learn(name, pattern string) {
	p.each(func(s *side) {
		match := regexp.MustCompile(pattern).FindStringSubmatch(s.last)
		if match == nil {
			s.Fatalf("mqadmin did not print %s:\n%s", pattern, s.last)
		}
		s.values[name] = match[1]
	})
}

func differ(java, ours []string) string {
	if slices.Equal(java, ours) {
		return ""
	}
	only := func(mark string, lines, others []string) (found []string) {
		others = slices.Clone(others)
		for _, line := range lines {
			if i := slices.Index(others, line); i >= 0 {
				others = slices.Delete(others, i, i+1)
			} else {
				found = append(found, mark+line)
			}
		}
		return found
	}
	return cmp.Or(strings.Join(append(only("- ", java, ours), only("+ ", ours, java)...), "\n"), "the same lines in another order")
}
