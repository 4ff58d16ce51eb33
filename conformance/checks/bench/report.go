package main

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const ours = "goddard"

// A row is one figure, and Goddard's target for it, if it has one.
type row struct {
	name  string
	more  bool    // is better
	ratio float64 // times better than the better Java
	share float64 // percent of the floor's figure
	limit float64 // the worst that will do
	exact bool    // only limit will do, even if that is 0
}

// results holds each server's values, one for each round.
type results map[*row]map[string][]float64

func (all results) add(r *row, server string, value float64) {
	if all[r] == nil {
		all[r] = map[string][]float64{}
	}
	all[r][server] = append(all[r][server], value)
}

func median(values []float64) float64 {
	v := slices.Sorted(slices.Values(values))
	return (v[(len(v)-1)/2] + v[len(v)/2]) / 2
}

// advantage returns how many times Goddard's median beats the better Java's, or 0 if either is missing.
func (all results) advantage(r *row) (least float64) {
	for server, values := range all[r] {
		if strings.HasPrefix(server, "java") && all[r][ours] != nil {
			times := median(values) / median(all[r][ours])
			if r.more {
				times = 1 / times
			}
			if least == 0 || times < least {
				least = times
			}
		}
	}
	return least
}

// ofFloor returns Goddard's median as a percentage of the floor's, or 0 if either is missing.
func (all results) ofFloor(r *row) float64 {
	theirs := all[r][floor{}.Name()]
	if theirs == nil || all[r][ours] == nil {
		return 0
	}
	return 100 * median(all[r][ours]) / median(theirs)
}

func (all results) verdict(r *row) (target string, missed bool) {
	switch times, share := all.advantage(r), all.ofFloor(r); {
	case r.share > 0:
		target = fmt.Sprintf("%v%% of the floor", r.share)
		if r.ratio > 0 {
			target = fmt.Sprintf("%v× and %s", r.ratio, target)
		}
		return target, times > 0 && times < r.ratio || share > 0 && share < r.share
	case r.ratio > 0:
		return fmt.Sprintf("%v×", r.ratio), times > 0 && times < r.ratio
	case r.exact:
		return fmt.Sprint(r.limit), slices.ContainsFunc(all[r][ours], func(v float64) bool { return v != r.limit })
	case r.limit == 0:
		return "", false
	case r.more:
		return fmt.Sprint("≥ ", r.limit), median(all[r][ours]) < r.limit
	}
	return fmt.Sprint("≤ ", r.limit), median(all[r][ours]) > r.limit
}

// number gives three digits, or all those before the point.
func number(v float64) string {
	if math.Abs(v) < 100 {
		return strconv.FormatFloat(v, 'g', 3, 64)
	}
	text := strconv.FormatFloat(v, 'f', 0, 64)
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

func cell(values []float64) string {
	switch len(values) {
	case 0:
		return ""
	case 1:
		return number(values[0])
	}
	return fmt.Sprintf("%s (%s–%s)", number(median(values)), number(slices.Min(values)), number(slices.Max(values)))
}

// comparison is the cell that says how Goddard stands to the others.
func (all results) comparison(r *row) string {
	var parts []string
	if times := all.advantage(r); times > 0 {
		parts = append(parts, fmt.Sprintf("%.1f×", times))
	}
	if share := all.ofFloor(r); share > 0 && r.share > 0 {
		parts = append(parts, fmt.Sprintf("%.0f%% of the floor", math.Floor(share)))
	}
	return strings.Join(parts, ", ")
}

// table returns Markdown, and the rows whose targets are missed.
func (all results) table(rows []*row) (text string, missed []string) {
	others := map[string]bool{}
	for _, servers := range all {
		for server := range servers {
			others[server] = true
		}
	}
	delete(others, ours)
	servers := append([]string{ours}, slices.Sorted(maps.Keys(others))...)
	heads := slices.Concat([]string{"Case"}, servers, []string{"Better by", "Target"})
	if len(others) == 0 {
		heads = slices.Delete(heads, 2, 3)
	}
	text = "| " + strings.Join(heads, " | ") + " |\n|---|" + strings.Repeat("--:|", len(heads)-1) + "\n"
	for _, r := range rows {
		if all[r][ours] == nil {
			continue
		}
		line := []string{r.name}
		for _, server := range servers {
			line = append(line, cell(all[r][server]))
		}
		if len(others) > 0 {
			line = append(line, all.comparison(r))
		}
		target, isMissed := all.verdict(r)
		if isMissed {
			target, missed = target+", **missed**", append(missed, r.name)
		}
		text += "| " + strings.Join(append(line, target), " | ") + " |\n"
	}
	return text, missed
}

func (p *plan) publish(all results, rows []*row) error {
	text, missed := all.table(rows)
	fmt.Print("\n", text)
	files := map[string]string{"scale.md": text}
	if !p.scale {
		files = map[string]string{"performance.md": text, "performance.svg": all.chart(rows)}
	}
	err := os.MkdirAll(p.out, 0o755)
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(p.out, name), []byte(content), 0o644))
	}
	return errors.Join(err, missedError(missed))
}

func missedError(missed []string) error {
	if missed == nil {
		return nil
	}
	return errors.New("missed: " + strings.Join(missed, "; "))
}
