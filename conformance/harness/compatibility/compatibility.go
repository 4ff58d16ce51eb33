// Package compatibility holds a run of the suite to what Goddard claims, and
// writes docs/compatibility.md from it.
package compatibility

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/goddard-mq/goddard/broker/standalone"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/report"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/internal/tools/compare"
	"github.com/goddard-mq/goddard/protocol"
)

const pagePath = "docs/compatibility.md"

// Checks returns the checks that end a run.
func Checks() []suite.Check {
	raw := []string{"raw"}
	return []suite.Check{
		{Name: "compatibility/codes", Groups: raw, Run: func(run *report.Run, _ bool) error { return everyCodeIsCompared(run) }},
		{Name: "compatibility/differences", Groups: raw, Run: func(run *report.Run, _ bool) error { return everyDifferenceShows(run) }},
		{Name: "compatibility/mqadmin", Run: func(run *report.Run, _ bool) error { return everyCommandIsCompared(run) }},
		// Any scenario may mark a difference, so the page needs every group.
		{Name: "compatibility/page", Run: func(run *report.Run, update bool) error {
			return checkPage(pagePath, run, update)
		}},
	}
}

// A row is what is known of one request code.
type row struct {
	role report.Role
	code protocol.Code
	// java lists the references that serve it.
	java   []string
	served bool
	// success and failure tell which outcomes both servers were seen to give.
	success, failure bool
}

func rows(run *report.Run, role report.Role) []*row {
	byCode := map[protocol.Code]*row{}
	var all []*row
	get := func(code protocol.Code) *row {
		if byCode[code] == nil {
			byCode[code] = &row{role: role, code: code}
			all = append(all, byCode[code])
		}
		return byCode[code]
	}
	for _, version := range oracle.References() {
		for _, code := range JavaCodes(role, version) {
			get(code).java = append(get(code).java, version)
		}
	}
	served := standalone.NamesrvCodes()
	switch role {
	case report.Broker:
		served = standalone.BrokerCodes()
	case report.Controller:
		served = standalone.ControllerCodes()
	}
	for _, code := range served {
		get(code).served = true
	}
	for _, result := range run.Results {
		for _, seen := range result.Codes {
			if r := byCode[seen.Request]; r != nil && seen.Role == role {
				r.success, r.failure = r.success || !seen.Error, r.failure || seen.Error
			}
		}
	}
	slices.SortFunc(all, func(a, b *row) int { return cmp.Compare(a.code, b.code) })
	return all
}

func everyCodeIsCompared(run *report.Run) error {
	var errs []error
	for _, r := range slices.Concat(rows(run, report.NameServer), rows(run, report.Broker), rows(run, report.Controller)) {
		lacks := func(outcome string) {
			errs = append(errs, fmt.Errorf("the %s serves %s (%d), but no %s of it was compared with Java: add a case to conformance/scenarios/raw",
				r.role, r.code.RequestName(), r.code, outcome))
		}
		if r.served && !r.success {
			lacks("success")
		}
		if r.served && !r.failure && !slices.Contains(infallible(r.role), r.code) {
			lacks("error")
		}
	}
	return errors.Join(errs...)
}

// A sighting is a difference, and the versions of Java that showed it.
type sighting struct {
	name, reason string
	java         []string
}

func sightings(run *report.Run) map[string]*sighting {
	seen := map[string]*sighting{}
	for _, result := range run.Results {
		for _, d := range result.Differences {
			if seen[d.Name] == nil {
				seen[d.Name] = &sighting{name: d.Name, reason: d.Reason}
			}
			if s := seen[d.Name]; !slices.Contains(s.java, d.Java) {
				s.java = append(s.java, d.Java)
				slices.Sort(s.java)
			}
		}
	}
	return seen
}

func everyDifferenceShows(run *report.Run) error {
	var errs []error
	seen := sightings(run)
	for _, k := range compare.KnownDifferences() {
		if k.Class != compare.Release && seen[k.Name] == nil {
			errs = append(errs, fmt.Errorf("no case shows the listed difference %q: remove it from internal/tools/compare, or add a case", k.Name))
		}
	}
	return errors.Join(errs...)
}

func checkPage(path string, run *report.Run, update bool) error {
	old, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if run.DefaultSet {
		run = withUnseen(run, old)
	}
	text := page(run)
	if update {
		return os.WriteFile(path, text, 0o644)
	}
	if bytes.Equal(old, text) {
		return nil
	}
	oldLines := bytes.Split(old, []byte("\n"))
	first := ""
	for i, line := range bytes.Split(text, []byte("\n")) {
		if i >= len(oldLines) || !bytes.Equal(line, oldLines[i]) {
			first = fmt.Sprintf(" Line %d should be: %s", i+1, line)
			break
		}
	}
	return fmt.Errorf("%s is stale: run again with -update.%s", path, first)
}
