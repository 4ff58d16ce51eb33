package compatibility

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/report"
	"github.com/goddard-mq/goddard/conformance/scenarios/mqadmin"
)

// commands sorts the sub-commands that one release's mqadmin lists.
type commands struct{ compared, excepted, neither []string }

func commandsOf(run *report.Run, version string) (c commands) {
	listed, compared := map[string]bool{}, map[string]bool{}
	for _, result := range run.Results {
		for _, command := range result.Commands {
			if command.Java == version && command.Compared {
				compared[command.Name] = true
			} else if command.Java == version {
				listed[command.Name] = true
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(listed)) {
		switch {
		case slices.ContainsFunc(mqadmin.Exceptions(), func(e mqadmin.Exception) bool { return slices.Contains(e.Commands(), name) }):
			c.excepted = append(c.excepted, name)
		case compared[name]:
			c.compared = append(c.compared, name)
		default:
			c.neither = append(c.neither, name)
		}
	}
	return c
}

func everyCommandIsCompared(run *report.Run) (err error) {
	var excepted []string
	for _, version := range oracle.References() {
		c := commandsOf(run, version)
		if excepted = append(excepted, c.excepted...); len(c.neither) > 0 || len(c.compared) == 0 {
			err = errors.Join(err, fmt.Errorf("of mqadmin %s, %d sub-commands were compared with Java, and these are neither compared nor exceptions: %q; "+
				"add them to conformance/scenarios/mqadmin", version, len(c.compared), c.neither))
		}
	}
	for _, e := range mqadmin.Exceptions() {
		for _, name := range e.Commands() {
			if !slices.Contains(excepted, name) {
				err = errors.Join(err, fmt.Errorf("the exception %s is a sub-command of no release", name))
			}
		}
	}
	return err
}

func inCode(names []string) string { return "`" + strings.Join(names, "`, `") + "`" }

func (w *writer) mqadmin(run *report.Run) {
	w.text("## mqadmin")
	w.text("The suite runs each release's mqadmin against that release's servers and against Goddard, and compares the output. " +
		"It fails if mqadmin has a sub-command that is neither compared nor listed as an exception.")
	var totals, exceptions, rules [][]string
	for _, version := range oracle.References() {
		c := commandsOf(run, version)
		totals = append(totals, []string{version, fmt.Sprint(len(c.compared) + len(c.excepted) + len(c.neither)), fmt.Sprint(len(c.compared)), fmt.Sprint(len(c.excepted))})
	}
	w.table("Release,Sub-commands,Same output,Exceptions", totals)
	for _, e := range mqadmin.Exceptions() {
		exceptions = append(exceptions, []string{inCode(e.Commands()), e.Reason})
	}
	w.text("The exceptions are these sub-commands, which do not work on Goddard:")
	w.table("Sub-commands,Reason", exceptions)
	w.text("### How mqadmin's output is compared")
	w.text("%s", mqadmin.Method())
	w.text("These parts of the output are not compared:")
	for _, rule := range mqadmin.Rules() {
		where, releases := "Every command", slices.DeleteFunc(oracle.References(), func(version string) bool { return !rule.Java.Has(version) })
		if rule.Commands != "" {
			where = inCode(strings.Fields(rule.Commands))
		}
		rules = append(rules, []string{where, versions(releases), rule.Hides})
	}
	w.table("Sub-commands,Release,Not compared", rules)
}
