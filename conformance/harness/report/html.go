package report

import (
	_ "embed" // for the page's template
	"html/template"
	"io"
	"slices"
	"strings"
	"time"
)

//go:embed page.html
var pageTemplate string

type page struct {
	*Run
	Passed, Failed int
	Took           time.Duration
	Tables         []table
	Failures       []Result
	Differences    []difference
}

// A table is one group's scenarios against the targets that they ran on.
type table struct {
	Group   string
	Targets []string
	Rows    []row
}

type row struct {
	Scenario string
	// Cells has, for each target, a result for each client.
	Cells [][]Result
}

type difference struct {
	Name, Reason string
	Versions     []string
}

// WriteHTML writes a page that needs no other file, and no scripts.
func (r *Run) WriteHTML(w io.Writer) error {
	t, err := template.New("page").Funcs(template.FuncMap{
		"join":  strings.Join,
		"short": strings.NewReplacer("java-", "", "-binary", " bin").Replace,
		"words": strings.NewReplacer("-", " ", "java", "Java", "goddard", "Goddard").Replace,
	}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	p := page{Run: r, Took: time.Duration(r.Seconds) * time.Second}
	p.Passed, p.Failed = r.Count()
	for _, group := range split(r.Results, Result.Group) {
		p.Tables = append(p.Tables, newTable(group))
	}
	for _, result := range r.Results {
		if !result.Passed() {
			p.Failures = append(p.Failures, result)
		}
		for _, d := range result.Differences {
			p.addDifference(d)
		}
	}
	return t.Execute(w, p)
}

func newTable(results []Result) table {
	t := table{Group: results[0].Group()}
	for _, part := range split(results, Result.column) {
		t.Targets = append(t.Targets, part[0].column())
	}
	for _, part := range split(results, func(r Result) string { return r.Scenario }) {
		r := row{Scenario: strings.TrimPrefix(part[0].Scenario, t.Group+"/"), Cells: make([][]Result, len(t.Targets))}
		for _, result := range part {
			i := slices.Index(t.Targets, result.column())
			r.Cells[i] = append(r.Cells[i], result)
		}
		t.Rows = append(t.Rows, r)
	}
	return t
}

func (p *page) addDifference(d Difference) {
	i := slices.IndexFunc(p.Differences, func(known difference) bool { return known.Name == d.Name })
	if i < 0 {
		i, p.Differences = len(p.Differences), append(p.Differences, difference{Name: d.Name, Reason: d.Reason})
	}
	if known := &p.Differences[i]; !slices.Contains(known.Versions, d.Java) {
		known.Versions = append(known.Versions, d.Java)
		slices.Sort(known.Versions)
	}
}
